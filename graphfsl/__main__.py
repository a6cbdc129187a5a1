from graphfsl.cli import main

main()

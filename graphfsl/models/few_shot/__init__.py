"""Few-shot methods on graphs. A file `NAME_*.py` is a part of the method NAME."""

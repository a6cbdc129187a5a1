"""Zero-shot methods. A file `NAME_*.py` is a part of the method NAME."""

"""Testing runs and methods."""

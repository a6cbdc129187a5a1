"""Few-shot methods that use class means or fixed graphs, to compare with."""

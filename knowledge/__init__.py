"""Category graphs, and the plumbing that every level shares. Never imports torch."""

"""A fitted model: encoder, method, graph and base classes. And its files."""

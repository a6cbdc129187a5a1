"""Category graphs from ConceptNet, WordNet, attributes and tables. Never imports torch.

Users import the public names through `graphfsl`.
"""

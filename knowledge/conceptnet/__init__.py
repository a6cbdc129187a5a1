"""ConceptNet, offline: its readers, its cached index and the walk around the classes."""

from knowledge.conceptnet.index import ConceptNet
from knowledge.conceptnet.readers import DOWNLOAD
from knowledge.conceptnet.walk import Walk

__all__ = ["DOWNLOAD", "ConceptNet", "Walk"]

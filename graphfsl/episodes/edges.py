"""The types of an episode's edges, and the storage that keeps their fields aligned."""

from typing import Any

import torch
import torch.nn.functional as F
from torch_geometric.data.storage import EdgeStorage

NEAR = ("instance", "near", "instance")
LABELLED = ("instance", "labelled", "category")
DESCRIBES = ("category", "describes", "instance")
RELATED = ("category", "related", "category")
LINKED, REV_LINKED = ("category", "linked", "concept"), ("concept", "linked", "category")
RELATION, REV_RELATION = ("concept", "relation", "concept"), ("concept", "inverse", "concept")

EDGE_TYPES = (NEAR, LABELLED, DESCRIBES, RELATED)
REVERSES = {LINKED: REV_LINKED, RELATION: REV_RELATION}
CONCEPT_EDGE_TYPES = (*REVERSES, *REVERSES.values())


class AlignedEdges(EdgeStorage):
    """When edges are added or removed, the others keep their fields, and new ones weigh 1.

    PyG's `AddSelfLoops` and its like update `edge_weight` alone.
    """

    def __setitem__(self, key: str, value: Any) -> None:
        old = self.get(key) if key == "edge_index" and value is not None else None
        if old is not None and old.shape != value.shape:
            known, order = (old[0] << 31 | old[1]).sort()
            place = torch.searchsorted(known, wanted := value[0] << 31 | value[1])
            is_old = F.pad(known, (0, 1), value=-1)[place] == wanted
            rows = torch.where(is_old, F.pad(order, (0, 1))[place], len(order))
            for name, fill in (("edge_attr", 1), ("edge_weight", 1), ("edge_type", 0)):
                if name in self and len(field := self[name]) == len(order):
                    self[name] = F.pad(field, (0, 0) * (field.ndim - 1) + (0, 1), value=fill)[rows]
        super().__setitem__(key, value)

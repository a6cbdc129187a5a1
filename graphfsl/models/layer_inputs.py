"""Calls any PyG layer on an episode's graph, with the arguments that its `forward` names."""

import inspect
from collections import defaultdict
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.nn import HeteroConv

from graphfsl.episodes import RELATED, Episode
from graphfsl.episodes.edges import EDGE_TYPES


class LayerInputs:
    """An episode's edges of some types, each with its attr, weight and type.

    Args:
        edge_dim: The width of `edge_attr`, for a layer that does not state its own.
        weighted: If not, edges are bare, and two categories have one for each source.
    """

    def __init__(self, episode: Episode, edge_types: list, edge_dim: int, weighted: bool) -> None:
        self.edge_dim, self.fields = edge_dim, defaultdict[str, dict](dict)
        self.batch = {target: episode.episode_of(target) for *_, target in edge_types}
        self.edge_index = {kind: episode[kind].edge_index for kind in edge_types}
        if RELATED in edge_types and not weighted:
            copies = episode[RELATED].edge_attr.nonzero()[:, 0]
            self.edge_index[RELATED] = self.edge_index[RELATED][:, copies]
        for number, kind in enumerate(edge_types if weighted else ()):
            store, fields = episode[kind], self.fields
            fields["edge_attr"][kind] = attr = store.edge_attr.mean(1, keepdim=True)
            # Cosines can be negative, and weights must not be.
            fields["edge_weight"][kind] = store.get("edge_weight", (1 + attr[:, 0]) / 2)
            own = torch.full_like(store.edge_index[0], number)
            fields["edge_type"][kind] = (
                store.edge_type + len(EDGE_TYPES) if "edge_type" in store else own
            )

    def apply(self, layer: nn.Module, x_dict: dict[str, Tensor]) -> dict[str, Tensor]:
        """The layer's output for each type of node that it updates."""
        if isinstance(layer, HeteroConv):
            named: dict[str, dict] = defaultdict(dict)
            for kind, conv in layer.convs.items():
                own = {name: by_type[kind] for name, by_type in self.fields.items()}
                for name, values in self._named(conv, own | {"batch": self.batch[kind[2]]}).items():
                    named[f"{name}_dict"][kind] = values
            return layer(x_dict, self.edge_index, **named)
        if _takes_dictionaries(layer):
            named = self._named(layer, self.fields | {"batch": self.batch})
            return {
                k: x for k, x in layer(x_dict, self.edge_index, **named).items() if x is not None
            }

        sizes = list(map(len, self.batch.values()))
        first = dict(zip(self.batch, accumulate(sizes, initial=0), strict=False))
        edges = self.edge_index.items()
        shifted = [torch.stack([i + first[a], j + first[b]]) for (a, _, b), (i, j) in edges]
        fields = self.fields | {"batch": self.batch}
        joined = {name: torch.cat(list(by_type.values())) for name, by_type in fields.items()}
        x = torch.cat([x_dict[kind] for kind in self.batch])
        out = layer(x, torch.cat(shifted, 1), **self._named(layer, joined))
        return dict(zip(self.batch, out.split(sizes), strict=True))

    def _named(self, layer: nn.Module, fields: Mapping[str, Any]) -> dict[str, Any]:
        named = {}
        for name, parameter in list(inspect.signature(layer.forward).parameters.items())[2:]:
            values = fields.get(name.removesuffix("_dict"))
            if name.startswith("edge_attr") and values is not None:
                stated: list = [m.edge_dim for m in layer.modules() if hasattr(m, "edge_dim")]
                width = [*stated, self.edge_dim][0] or int(parameter.default is parameter.empty)
                values = _repeated(values, abs(width)) if width else None  # -1 marks a lazy one
            if values is not None:
                named[name] = values
        return named


def _repeated(edge_attr: Any, width: int) -> Any:
    if isinstance(edge_attr, dict):
        return {kind: values.expand(-1, width) for kind, values in edge_attr.items()}
    return edge_attr.expand(-1, width)


def needs_whole_graph(layer: nn.Module) -> bool:
    return _takes_dictionaries(layer) or "edge_type" in inspect.signature(layer.forward).parameters


def _takes_dictionaries(layer: nn.Module) -> bool:
    """As `HeteroConv`, `HGTConv` and what `to_hetero` makes do."""
    names = inspect.signature(layer.forward).parameters
    return isinstance(layer, torch.fx.GraphModule) or any(name.endswith("_dict") for name in names)

"""Calls any PyG layer on an episode's graph, with the arguments that its `forward` names."""

import inspect
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch_geometric.nn import HeteroConv
from torch_geometric.typing import EdgeType

NodeFeatures = dict[str, Tensor]


class LayerInputs(NamedTuple):
    """`edges` holds the index, attr, weight and type of each type of edge.

    Args:
        edge_dim: The width of `edge_attr`, for a layer that does not state its own.
    """

    edges: dict[EdgeType, dict[str, Tensor]]
    batch: dict[str, Tensor]
    edge_dim: int

    def apply(self, layer: nn.Module, x_dict: NodeFeatures) -> NodeFeatures:
        """The layer's output for each type of node that it updates."""
        fields: dict[str, dict] = defaultdict(dict, batch=self.batch)
        for kind, edges in self.edges.items():
            for name, values in edges.items():
                fields[name][kind] = values
        edge_index = fields.pop("edge_index")
        if isinstance(layer, HeteroConv):
            named: dict[str, dict] = defaultdict(dict)
            for kind, conv in layer.convs.items():
                own = self.edges[kind] | {"batch": self.batch[kind[2]]}
                for name, values in self._named(conv, own).items():
                    named[f"{name}_dict"][kind] = values
            return layer(x_dict, edge_index, **named)
        if is_heterogeneous(layer):
            out = layer(x_dict, edge_index, **self._named(layer, fields))
            return {kind: x for kind, x in out.items() if x is not None}

        kinds = [kind for kind in x_dict if any(kind == target for *_, target in edge_index)]
        sizes = [len(x_dict[kind]) for kind in kinds]
        first = dict(zip(kinds, accumulate(sizes, initial=0), strict=False))
        shifted = [
            torch.stack([i + first[a], j + first[b]]) for (a, _, b), (i, j) in edge_index.items()
        ]
        fields["batch"] = {kind: self.batch[kind] for kind in kinds}
        joined = {name: torch.cat(list(values.values())) for name, values in fields.items()}
        x = torch.cat([x_dict[kind] for kind in kinds])
        out = layer(x, torch.cat(shifted, 1), **self._named(layer, joined))
        return dict(zip(kinds, out.split(sizes), strict=True))

    def _named(self, layer: nn.Module, fields: Mapping[str, Any]) -> dict[str, Any]:
        named = {}
        for name, parameter in list(inspect.signature(layer.forward).parameters.items())[2:]:
            values = fields.get(name.removesuffix("_dict"))
            if name.startswith("edge_attr") and values is not None:
                stated: Iterator[Any] = (
                    part.edge_dim for part in layer.modules() if hasattr(part, "edge_dim")
                )
                width = abs(
                    next(stated, self.edge_dim) or int(parameter.default is parameter.empty)
                )
                values = _repeated(values, width) if width else None
            if values is not None:
                named[name] = values
        return named


def _repeated(edge_attr: Any, width: int) -> Any:
    if isinstance(edge_attr, dict):
        return {kind: values.expand(-1, width) for kind, values in edge_attr.items()}
    return edge_attr.expand(-1, width)


def is_heterogeneous(layer: nn.Module) -> bool:
    """Whether it takes dictionaries, as `HeteroConv`, `HGTConv` and what `to_hetero` makes do."""
    names = inspect.signature(layer.forward).parameters
    return isinstance(layer, torch.fx.GraphModule) or any(name.endswith("_dict") for name in names)

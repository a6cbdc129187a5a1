"""What a category graph says about some classes, as the arrays that episodes carry."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from knowledge.common.errors import InputError
from knowledge.descriptions import descriptions, is_described
from knowledge.graph import CategoryGraph
from knowledge.names import NameIndex, loose_key
from knowledge.neighbourhoods import Neighbourhoods
from knowledge.relatedness import between

Fields = dict[str, np.ndarray]
TOP_K = 5


@dataclass(frozen=True, eq=False)
class Relations:
    """How some classes relate to each other and to the base classes, as [a, b, sources] tables.

    Args:
        base_id: Each class's place among the base classes, or -1.
        ancestors: Marks its coarse classes in the graph's taxonomy.
        vector: Describes it, if the graph has vectors.
        top_k: How many classes of its episode a class has edges from, or 0 for all.
    """

    among: np.ndarray
    to_base: np.ndarray
    among_base: np.ndarray
    base_id: np.ndarray
    ancestors: np.ndarray | None = None
    vector: np.ndarray | None = None
    top_k: int = 0
    concepts: Neighbourhoods | None = None

    @staticmethod
    def from_graph(
        graph: CategoryGraph,
        names: Sequence[str],
        base: Sequence[str] = (),
        top_k: int = TOP_K,
        hops: int = 0,
    ) -> "Relations":
        """Every name must be in the graph. A base class that is not is related to nothing."""
        if top_k < 0 or hops < 0:
            raise InputError(f"`top_k` and `hops` must be 0 or more, not {top_k} and {hops}.")
        index, places = NameIndex(graph.names), graph.positions(names)
        found = [index.find(name) for name in base]
        base_places = np.array([-1 if place is None else place for place in found], int)
        present, count = base_places >= 0, len(places)

        both = [*places, *base_places.clip(min=0).tolist()]
        origins = [[origin] for origin in graph.origins] or [[]]
        table = np.stack([between(graph, both, both, origin) for origin in origins], 2)
        among, to_base = table[:count, :count].copy(), table[:count, count:] * present[:, None]
        among_base = table[count:, count:] * np.outer(present, present)[..., None]
        among_base[np.diag_indices(len(base))] = 1
        place_among_base = {loose_key(name): place for place, name in enumerate(base)}
        base_id = np.array([place_among_base.get(loose_key(name), -1) for name in names], int)
        vector = descriptions(graph, names) if is_described(graph) else None
        concepts = None
        if hops:
            weight = to_base.mean(2) * np.not_equal.outer(places, base_places)
            row, column = strongest(weight, top_k)
            nearest = (row, base_places[column], weight[row, column])
            concepts = Neighbourhoods.from_graph(graph, places, base_places, nearest, hops)
        ancestors = graph.taxonomy.ancestors[places]
        return Relations(among, to_base, among_base, base_id, ancestors, vector, top_k, concepts)

    def of(self, chosen: np.ndarray, ways: np.ndarray) -> tuple[Fields, Fields]:
        """Category fields and the edges between them, for episodes of `ways` classes each."""
        first, column = (ways.cumsum() - ways).repeat(ways), np.arange(ways.max())
        peers = np.minimum(first[:, None] + column, len(chosen) - 1)
        is_peer = (column < ways.repeat(ways)[:, None]) & (peers != np.arange(len(chosen))[:, None])
        by_source = self.among[chosen[peers], chosen[:, None]]
        weight = by_source.mean(2) * is_peer
        target, column = strongest(weight, self.top_k)
        edges = {
            "edge_index": np.stack([peers[target, column], target]),
            "edge_attr": by_source[target, column],
            "edge_weight": weight[target, column],
        }
        tables = {"x": self.vector, "ancestors": self.ancestors, "base_id": self.base_id}
        tables |= {"relatedness": self.among, "base_relatedness": self.to_base}
        nodes = {key: rows[chosen] for key, rows in tables.items() if rows is not None}
        return nodes | {"column": chosen}, edges

    def to_arrays(self) -> Fields:
        fields = vars(self) | {"concepts": None}
        if self.concepts is not None:
            fields |= {f"concepts.{key}": value for key, value in asdict(self.concepts).items()}
        return {key: np.asarray(value) for key, value in fields.items() if value is not None}

    @staticmethod
    def from_arrays(arrays: Fields) -> "Relations":
        own: dict[str, Any] = {key: value for key, value in arrays.items() if "." not in key}
        inner: dict[str, Any] = {k.split(".")[1]: v for k, v in arrays.items() if "." in k}
        return Relations(**own, concepts=Neighbourhoods(**inner) if inner else None)


def strongest(weight: np.ndarray, top_k: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of each row's `top_k` highest weights above zero, or of all."""
    columns = np.argsort(-weight, kind="stable")[:, : top_k or None]
    row, rank = np.take_along_axis(weight, columns, 1).nonzero()
    return row, columns[row, rank]

"""A few-shot task, or a batch of them, as a heterogeneous graph."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, HeteroData

from graphfsl.episodes.relations import Relations
from graphfsl.kernels.transfer import upload, where_true

NEAR = ("instance", "near", "instance")
LABELLED = ("instance", "labelled", "category")
RELATED = ("category", "related", "category")
DESCRIBES = ("category", "describes", "instance")

Oracle = Callable[[Tensor], Tensor]
"""Given the data set rows of unlabelled supports, returns their global class ids."""


@dataclass(frozen=True)
class Shape:
    """One episode's sizes, as Python ints so that reading them never waits for a device."""

    ways: int
    labelled: int
    unlabelled: int
    queries: int

    @property
    def supports(self) -> int:
        return self.labelled + self.unlabelled

    @property
    def instances(self) -> int:
        return self.supports + self.queries


class Episode(HeteroData):
    """Instance and category nodes. A PyG `Batch` of episodes is an `Episode` too.

    Nothing is implied by row order.

    - `instance`: `x` the examples, `row` their rows in the data set, `is_query`, and `y`, the true
      class as a position among its episode's categories. `y` is for losses and metrics alone.
    - `category`: `class_id`, the position in the data set's `classes`. With a graph, `x` is its
      relatedness to each known class by source, and `known_id` its own place among them, or -1.
      `ancestors` marks its coarse classes, and `vector` describes it, if the graph has those.
    - `instance, labelled, category`: the labels that a method may read.
    - `instance, near, instance`: empty until a transform such as `Complete` fills it.
    - `category, related, category`: knowledge edges, with a `relation` id and a `weight`.
    """

    @staticmethod
    def from_examples(
        support: Tensor,
        labels: Tensor,
        query: Tensor,
        answers: Tensor | None = None,
        *,
        class_ids: Tensor | None = None,
        relations: Relations | None = None,
    ) -> "Episode":
        """One episode. `labels` holds class ids, or -1 for an unlabelled support.

        Args:
            class_ids: The episode's classes in increasing order, which is that of a method's
                output columns. Default: those in `labels`. Others have no shots.
            relations: Knowledge about the classes, by class id.
        """
        known = (labels >= 0).nonzero()[:, 0]
        class_id = labels[known].unique() if class_ids is None else class_ids
        shape = Shape(len(class_id), len(known), len(labels) - len(known), len(query))
        row = torch.arange(shape.instances, device=labels.device)
        truth = torch.cat(
            [labels, torch.full_like(row[len(labels) :], -1) if answers is None else answers]
        )
        if not torch.isin(truth[truth >= 0], class_id).all():
            raise ValueError("Every label and answer must be one of the episode's class ids.")
        y = torch.searchsorted(class_id, truth).masked_fill(truth < 0, -1)
        x, is_query = torch.cat([support, query]), row >= len(labels)
        instances = {"x": x, "y": y, "row": row, "is_query": is_query}
        categories, related = {"class_id": class_id}, None
        if relations is not None:
            fields, related = relations.of(class_id.cpu().numpy(), np.array([shape.ways]))
            categories |= fields
        return assemble(
            [shape], instances, categories, torch.stack([known, y[known]]), related
        ).get_example(0)

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return tuple(self["sizes"]) if isinstance(self, Batch) else (self["sizes"],)

    @property
    def ways(self) -> int:
        """The most classes in any one episode: the width of a method's output."""
        return max(shape.ways for shape in self.shapes)

    @property
    def x(self) -> Tensor:
        return self["instance"].x

    def episode_of(self, node_type: str) -> Tensor:
        """Which episode of the batch each node is in."""
        if isinstance(self, Batch):
            return self[node_type].batch
        return self["instance"].row.new_zeros(self[node_type].num_nodes)

    @property
    def queries(self) -> Tensor:
        """The query nodes, in the order of a method's output rows."""
        count = sum(shape.queries for shape in self.shapes)
        return where_true(self["instance"].is_query, count)

    @property
    def supports_first(self) -> Tensor:
        """The node order that topologies use: each episode's supports, then its queries."""
        return (2 * self.episode_of("instance") + self["instance"].is_query).argsort(stable=True)

    @property
    def answers(self) -> Tensor:
        """Each query's true output column."""
        return self["instance"].y[self.queries]

    @property
    def class_ids(self) -> Tensor:
        """The global class id of each output column, [episodes, ways]; -1 beyond its ways."""
        return pad(self["category"].class_id, [shape.ways for shape in self.shapes], -1)

    @property
    def taught(self) -> Tensor:
        """The instances whose `y` a loss may read. Hidden support labels stay hidden."""
        return self["instance"].is_query | self.labels.any(1)

    def class_id_of(self, nodes: Tensor, columns: Tensor) -> Tensor:
        """The global class ids that output `columns` stand for at instance `nodes`."""
        return self.class_ids[self.episode_of("instance")[nodes], columns]

    @property
    def labels(self) -> Tensor:
        """One-hot known labels [instances, ways], with zeros for queries and the unlabelled."""
        instance, category = self[LABELLED].edge_index
        episode = self.episode_of("category")
        column = category - torch.searchsorted(episode, episode)[category]
        labels = torch.zeros(self["instance"].num_nodes, self.ways, device=instance.device)
        labels.view(-1).index_fill_(0, instance * self.ways + column, 1)
        return labels

    def with_x(self, x: Tensor) -> "Episode":
        episode = copy.copy(self)
        episode["instance"].x = x
        return episode

    def without_answers(self) -> "Episode":
        episode = copy.copy(self)
        del episode["instance"].y
        return episode

    def in_parts(self, most_queries: int) -> Iterator["Episode"]:
        """Single episodes with all their supports and some of their queries, in output order."""
        for whole in self.to_data_list() if isinstance(self, Batch) else [self]:
            shape = whole.shapes[0]
            supports = where_true(~whole["instance"].is_query, shape.supports)
            categories = torch.arange(shape.ways, device=supports.device)
            for queries in whole.queries.split(most_queries):
                # For a node type that is left out, PyG would number the nodes on the CPU.
                nodes = {"instance": torch.cat([supports, queries]), "category": categories}
                part = whole.subgraph(nodes)
                part["sizes"] = replace(shape, queries=len(queries))
                yield part

    def oracle(self) -> Oracle:
        """Answers from this episode's true labels, for supports only."""

        def answer(rows: Tensor) -> Tensor:
            nodes = (~self["instance"].is_query).nonzero()[:, 0]
            known_rows, order = self["instance"].row[nodes].sort()
            if not torch.isin(rows, known_rows).all():
                raise ValueError("The oracle may be asked about support examples only.")
            asked = nodes[order[torch.searchsorted(known_rows, rows)]]
            if (self["instance"].y[asked] < 0).any():
                raise ValueError("This episode lacks those labels. Pass an oracle to predict().")
            return self.class_id_of(asked, self["instance"].y[asked])

        return answer

    def to_instance_graph(self) -> Data:
        """The instances alone as a homogeneous graph, with one-hot known `labels`."""
        fields = self["instance"].to_dict() | {"batch": self.episode_of("instance")}
        return Data(edge_index=self[NEAR].edge_index, labels=self.labels, **fields)


def pad(values: Tensor, counts: Sequence[int], fill: float = 0) -> Tensor:
    """Consecutive groups of `counts` rows as [groups, max(counts), ...]."""
    if min(counts) == max(counts):
        return values.unflatten(0, (len(counts), counts[0]))
    return torch.nn.utils.rnn.pad_sequence(list(values.split(list(counts))), True, fill)


def unpad(values: Tensor, counts: Sequence[int]) -> Tensor:
    """The inverse of `pad`."""
    if min(counts) == max(counts):
        return values.flatten(0, 1)
    return torch.cat([group[:count] for group, count in zip(values, counts, strict=True)])


def assemble(
    shapes: Sequence[Shape],
    instances: Mapping[str, Tensor],
    categories: Mapping[str, Tensor],
    labelled: Tensor,
    related: Mapping[str, Tensor] | None = None,
) -> Episode:
    """Build at once what `Batch.from_data_list` builds from single episodes.

    The `labelled` and `related` edges use batch-wide node numbers and are grouped by episode.
    Everything is moved to the device of the instances' `x`.
    """
    class_id = categories["class_id"]
    device, count = instances["x"].device, len(shapes)

    def pointers(sizes: list[int]) -> Tensor:
        return torch.tensor([0, *accumulate(sizes)])

    ptr = {
        "instance": pointers([shape.instances for shape in shapes]),
        "category": pointers([shape.ways for shape in shapes]),
    }
    nothing = pointers([0] * count)
    no_edges = class_id.new_empty(2, 0)
    knowledge = related or {
        "edge_index": no_edges,
        "relation": class_id.new_empty(0),
        "weight": torch.empty(0),
    }
    owner = (
        torch.searchsorted(ptr["category"], knowledge["edge_index"][0].cpu(), right=True) - 1
        if related
        else nothing[:0]
    )
    stores: dict[Any, tuple[Mapping[str, Tensor], Tensor]] = {
        "instance": (instances, ptr["instance"]),
        "category": (categories, ptr["category"]),
        NEAR: ({"edge_index": no_edges}, nothing),
        LABELLED: ({"edge_index": labelled}, pointers([shape.labelled for shape in shapes])),
        RELATED: (knowledge, torch.searchsorted(owner, torch.arange(count + 1))),
    }

    # Batch has no public constructor from joined tensors; it splits by these three attributes.
    batch = Batch(_base_cls=Episode)
    batch["sizes"] = list(shapes)
    batch._num_graphs = count
    batch._slice_dict = {"sizes": torch.arange(count + 1)}
    batch._inc_dict = {"sizes": None}
    for key, (fields, slices) in stores.items():
        batch[key].update({name: upload(values, device) for name, values in fields.items()})
        batch._slice_dict[key] = dict.fromkeys(fields, slices)
        batch._inc_dict[key] = dict.fromkeys(fields, nothing[1:])
        if key in ptr:
            sizes = slices.diff()
            batch[key].num_nodes, batch[key]._num_nodes = int(slices[-1]), sizes.tolist()
            batch[key].batch = upload(torch.repeat_interleave(sizes), device)
            batch[key].ptr = upload(slices, device)
        else:
            offsets = torch.stack([ptr[key[0]][:-1], ptr[key[2]][:-1]], 1)
            batch._inc_dict[key]["edge_index"] = offsets[..., None]
    return batch

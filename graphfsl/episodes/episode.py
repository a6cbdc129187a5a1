"""A few-shot task, or a batch of them, as a heterogeneous graph."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, HeteroData

from graphfsl.episodes.edges import (
    EDGE_TYPES,
    LABELLED,
    LINKED,
    NEAR,
    RELATED,
    RELATION,
    REV_LINKED,
    REV_RELATION,
    AlignedEdges,
)
from graphfsl.episodes.shapes import Part, Shape, Shapes, expand, pad, pointers
from graphfsl.kernels.transfer import upload, where_true
from knowledge.common.errors import InputError
from knowledge.neighbourhoods import inverse
from knowledge.relations import Relations

Fields = Mapping[str, Tensor | np.ndarray]
Oracle = Callable[[Tensor], Tensor]
"""Given the data set rows of unlabelled supports, returns their global class ids."""


_DERIVED = ("batch", "ptr", "edge_index")


class Episode(HeteroData):
    """Instance, category and concept nodes. A PyG `Batch` of episodes is an `Episode` too.

    Its instances are the labelled supports by class, the other supports, and then the queries.
    `y` is for losses and metrics alone: a method reads labels from the `labelled` edges.
    docs/episodes.md lists the fields.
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
        given = labels.cpu().numpy()
        class_id = np.unique(given[given >= 0]) if class_ids is None else class_ids.cpu().numpy()
        order = np.lexsort((given, given < 0))
        asked = np.full(len(query), -1) if answers is None else answers.cpu().numpy()
        truth, labelled = np.concatenate([given[order], asked]), int((given >= 0).sum())
        if not np.isin(truth[truth >= 0], class_id).all():
            raise ValueError("Every label and answer must be one of the episode's class ids.")
        y, row = np.where(truth < 0, -1, np.searchsorted(class_id, truth)), np.arange(len(truth))
        instances: Fields = {
            "x": torch.cat([support[upload(order, support.device)], query]),
            "y": y,
            "row": np.concatenate([order, row[len(given) :]]),
            "is_query": row >= len(given),
        }
        shape = Shape(len(class_id), labelled, len(given) - labelled, len(query))
        edge_index = np.stack([row[:labelled], y[:labelled]])
        return build([shape], instances, edge_index, class_id, relations, class_id).get_example(0)

    def get_edge_store(self, *edge_type: str) -> AlignedEdges:
        if edge_type not in self._edge_store_dict:
            self._edge_store_dict[edge_type] = AlignedEdges(_parent=self, _key=edge_type)
        return self._edge_store_dict[edge_type]

    @property
    def shapes(self) -> Shapes:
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
        """The order that sorts instances as every episode has them. Data rows break ties."""
        store, labels, ways = self["instance"], self.labels, self.ways
        labelled = labels.any(1)
        kind = torch.where(labelled, labels.argmax(1), ways + store.is_query.long())
        order = (store.row * labelled).argsort(stable=True)
        return order[(self.episode_of("instance") * (ways + 2) + kind)[order].argsort(stable=True)]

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

    @property
    def shots(self) -> Tensor:
        """The labelled supports of each class, [episodes, ways]; 0 beyond an episode's ways."""
        category, ways = self[LABELLED].edge_index[1], [shape.ways for shape in self.shapes]
        counts = torch.zeros(sum(ways), device=category.device)
        return pad(counts.index_add_(0, category, counts.new_ones(len(category))), ways)

    def with_x(self, x: Tensor) -> "Episode":
        episode = copy.copy(self)
        episode["instance"].x = x
        return episode

    def without_answers(self) -> "Episode":
        episode = copy.copy(self)
        del episode["instance"].y
        return episode

    def subgraph(self, subset_dict: Mapping[str, Tensor]) -> "Episode":
        """PyG's subgraph of a single episode, with its instances in order again."""
        if isinstance(self, Batch):
            raise InputError("Take subgraphs of single episodes, from to_data_list().")
        # For a node type that is left out, PyG would number the nodes on the CPU.
        whole = {k: torch.arange(s.num_nodes, device=self.x.device) for k, s in self.node_items()}
        part = super().subgraph(whole | dict(subset_dict))
        labelled, queries = part[LABELLED].num_edges, int(part["instance"].is_query.sum())
        ways, unlabelled = part["category"].num_nodes, len(part.x) - labelled - queries
        concepts = part["concept"].num_nodes if "concept" in whole else 0
        part["sizes"] = Shape(ways, labelled, unlabelled, queries, concepts)
        whole = {k: whole[k][: store.num_nodes] for k, store in part.node_items()}
        return HeteroData.subgraph(part, whole | {"instance": part.supports_first})

    def of_parts(self, parts: Sequence[Part]) -> "Episode":
        """A batch with an episode for each part, and a copy of its labels and knowledge."""
        owner, shapes = np.array([part.episode for part in parts]), [part.shape for part in parts]
        old, new = pointers(self.shapes), pointers(shapes)

        def copies(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            part, rank = expand(counts[owner])
            return part, (counts.cumsum() - counts)[owner][part] + rank

        def take(store: Any, keys: Sequence[str], rows: np.ndarray) -> dict[str, Tensor]:
            index, keys = upload(rows, self.x.device), [k for k in keys if k not in _DERIVED]
            return {key: store[key][index] for key in keys}

        rows = {kind: copies(np.diff(ptr))[1] for kind, ptr in old.items()}
        rows["instance"] = np.concatenate([part.rows for part in parts])
        stores = {kind: take(s, s.node_attrs(), rows[kind]) for kind, s in self.node_items()}
        for kind, store in self.edge_items():
            if kind == LABELLED or "instance" not in kind:
                index = store.edge_index.cpu().numpy()
                episode = np.searchsorted(old[kind[2]], index[1], "right") - 1
                part, edge = copies(np.bincount(episode, minlength=len(self.shapes)))
                edge = episode.argsort(kind="stable")[edge]
                shift = np.stack([new[end][part] - old[end][owner[part]] for end in kind[::2]])
                stores[kind] = take(store, list(store), edge) | {
                    "edge_index": index[:, edge] + shift
                }
        return assemble(shapes, stores)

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


def build(
    shapes: Sequence[Shape],
    instances: Fields,
    labelled: np.ndarray,
    class_id: np.ndarray,
    relations: Relations | None,
    chosen: np.ndarray,
) -> Episode:
    """A batch of episodes, whose classes are the rows `chosen` of `relations`."""
    ways = np.array([shape.ways for shape in shapes])
    stores: dict[Any, Any] = {
        "instance": instances,
        "category": {"class_id": class_id, "x": np.ones((len(class_id), 1), np.float32)},
        LABELLED: {
            "edge_index": labelled,
            "edge_attr": np.ones((labelled.shape[1], 1), np.float32),
        },
    }
    if relations is not None:
        categories, stores[RELATED] = relations.of(chosen, ways)
        stores["category"] |= categories
    if relations is not None and relations.concepts is not None:
        found = relations.concepts.of(chosen, expand(ways)[0])
        owner, stores["concept"], stores[LINKED], stores[RELATION] = found
        counts = np.bincount(owner, minlength=len(shapes)).tolist()
        shapes = [replace(s, concepts=count) for s, count in zip(shapes, counts, strict=True)]
        for forth, back in ((LINKED, REV_LINKED), (RELATION, REV_RELATION)):
            stores[back] = stores[forth] | {
                "edge_index": stores[forth]["edge_index"][::-1].copy(),
                "edge_type": inverse(stores[forth]["edge_type"]),
            }
    return assemble(shapes, stores)


def assemble(shapes: Sequence[Shape], stores: Mapping[Any, Fields]) -> Episode:
    """Build at once what `Batch.from_data_list` builds from single episodes.

    Edges use batch-wide node numbers and are grouped by episode. Everything is moved to the
    device of the instances' `x`.
    """
    device, count, ptr = stores["instance"]["x"].device, len(shapes), pointers(shapes)
    no_edges: Fields = {
        "edge_index": np.empty((2, 0), np.int64),
        "edge_attr": np.empty((0, 1), np.float32),
    }

    # Batch has no public constructor from joined tensors; it splits by these three attributes.
    batch, no_offset = Batch(_base_cls=Episode), torch.zeros(count, dtype=torch.long)
    batch["sizes"], batch._num_graphs = list(shapes), count
    batch._slice_dict, batch._inc_dict = {"sizes": torch.arange(count + 1)}, {"sizes": None}
    for key, fields in (dict.fromkeys(EDGE_TYPES, no_edges) | dict(stores)).items():
        store, batch._inc_dict[key] = batch[key], dict.fromkeys(fields, no_offset)
        store.update({name: upload(values, device) for name, values in fields.items()})
        if key in ptr:
            slices, sizes = ptr[key], np.diff(ptr[key])
            store.num_nodes, store._num_nodes = int(slices[-1]), sizes.tolist()
            store.batch, store.ptr = (upload(v, device) for v in (expand(sizes)[0], slices))
        else:
            # Every edge of an earlier episode has a lower target, which is all that a search needs.
            slices = np.searchsorted(fields["edge_index"][1], ptr[key[2]])
            offsets = np.stack([ptr[key[0]][:-1], ptr[key[2]][:-1]], 1)
            batch._inc_dict[key]["edge_index"] = torch.from_numpy(offsets[..., None])
        batch._slice_dict[key] = dict.fromkeys(fields, torch.from_numpy(slices))
    return batch

"""A few-shot task, or a batch of them, as a heterogeneous graph."""

import copy
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, HeteroData

from graphfsl.episodes.assembly import Fields, assemble, collect, copies
from graphfsl.episodes.edges import LABELLED, NEAR, AlignedEdges
from graphfsl.episodes.shapes import Part, Shape, Shapes, pad
from graphfsl.kernels import upload
from graphfsl.kernels.devices import where_true
from knowledge.common.errors import InputError
from knowledge.relations import Relations

Oracle = Callable[[Tensor], Tensor]
"""Given the data set rows of unlabelled supports, returns their global class ids."""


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
        x = torch.cat([support[upload(order, support.device)], query])
        rows = np.concatenate([order, row[len(given) :]])
        instances: Fields = {"x": x, "y": y, "row": rows, "is_query": row >= len(given)}
        shape = Shape(len(class_id), labelled, len(given) - labelled, len(query))
        edge_index = np.stack([row[:labelled], y[:labelled]])
        return assemble(Episode, *collect([shape], instances, edge_index, class_id, relations))[0]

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
        return assemble(Episode, [part.shape for part in parts], copies(self, self.shapes, parts))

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

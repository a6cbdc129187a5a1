"""A batch of episodes as dense tensors, for methods that work with class means."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from graphfsl.episodes import LABELLED, Episode, Shapes, Topology, pad, unpad
from graphfsl.kernels import squared_norms, widen
from graphfsl.kernels.devices import where_true
from graphfsl.nn.conv.class_instance import InstanceToCategory


class DenseBatch:
    """The episodes' rows, with zero rows to fill up. Class means come through `to_category`.

    Attributes:
        x: [episodes, instances, channels].
        shots: Labelled supports [episodes, ways, 1].
        present: False for the classes that fill up [episodes, ways, 1].
    """

    def __init__(self, episode: Episode, x: Tensor, to_category: InstanceToCategory) -> None:
        self.episode, self.shapes, self.to_category = episode, episode.shapes, to_category
        self.sizes = [shape.instances for shape in self.shapes]
        self.supports = max(shape.supports for shape in self.shapes)
        self.x = pad(widen(x), self.sizes)
        self.shots = episode.shots[..., None].to(self.x.dtype)
        self.present = (episode.class_ids >= 0)[..., None]

        edge_index, ways = episode[LABELLED].edge_index, [shape.ways for shape in self.shapes]
        if len(set(self.shapes)) > 1:  # the nodes' numbers move up by the filling before them
            rows = where_true(self.real.flatten() > 0, sum(self.sizes))[edge_index[0]]
            columns = where_true(self.present.flatten(), sum(ways))[edge_index[1]]
            edge_index = torch.stack([rows, columns])
        self.edges = Topology(edge_index, self.x.shape[:2].numel(), num_targets=self.shots.numel())

    @cached_property
    def labels(self) -> Tensor:
        """One-hot known labels [episodes, instances, ways]."""
        return pad(self.episode.labels, self.sizes).to(self.x.dtype)

    @cached_property
    def real(self) -> Tensor:
        """1 for an instance and 0 for filling [episodes, instances, 1]."""
        return pad(self.x.new_ones(sum(self.sizes), 1), self.sizes)

    def class_means(self, points: Tensor) -> Tensor:
        """[episodes, ways, channels], with zeros for a class without shots."""
        return self.to_category(points.flatten(0, 1), self.edges).unflatten(0, self.shots.shape[:2])

    def over_classes(self, vectors: Tensor) -> Tensor:
        """The mean of [episodes, ways, channels] over the classes that have shots."""
        shown = self.shots > 0
        return (vectors * shown).sum(1, keepdim=True) / shown.sum(1, keepdim=True).clamp(min=1)

    def residuals(self, points: Tensor) -> Tensor:
        """Each labelled support less its class mean, [episodes, labelled, channels]."""
        tables = (values.flatten(0, 1) for values in (points, self.class_means(points)))
        supports, means = map(F.embedding, self.edges.edge_index, tables)
        return pad(supports - means, [shape.labelled for shape in self.shapes])

    def variance(self, points: Tensor) -> Tensor:
        """The pooled within-class variance, summed over channels, [episodes, 1, 1]."""
        freedom = (self.shots - 1).clamp(min=0).sum(1, keepdim=True)
        return squared_norms(self.residuals(points)).sum(1, True) / freedom.clamp(min=1)

    def by_class(self, values: Tensor) -> Tensor:
        """Rows of category nodes as [episodes, ways, ...]."""
        return pad(values, [shape.ways for shape in self.shapes])

    def queries(self, values: Tensor) -> Tensor:
        """The queries' rows, padded to [episodes, queries, ...]."""
        if len(set(self.shapes)) == 1:
            return values[:, self.supports :]
        return pad(self.of_queries(values), [shape.queries for shape in self.shapes])

    def of_queries(self, values: Tensor) -> Tensor:
        """The queries' rows of all episodes, in the order of a method's output."""
        if len(set(self.shapes)) == 1:
            return values[:, self.supports :].flatten(0, 1)
        parts = zip(values, self.shapes, strict=True)
        return torch.cat([rows[shape.supports : shape.instances] for rows, shape in parts])

    def pool(self, with_queries: bool) -> tuple[Callable[[Tensor], Tensor], Shapes]:
        """How to select the instances that may inform each other, and their shapes."""
        if with_queries:
            return (lambda values: values), self.shapes
        counts = [shape.supports for shape in self.shapes]
        shapes = tuple(replace(shape, queries=0) for shape in self.shapes)
        return (lambda values: pad(unpad(values[:, : self.supports], counts), counts)), shapes

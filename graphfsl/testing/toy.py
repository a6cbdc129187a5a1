"""A small task that any working method solves."""

from typing import Any

import numpy as np
import torch

from graphfsl.data import SPLITS, Dataset
from graphfsl.nn import class_means
from knowledge.edge_table import attach, hierarchy_edges
from knowledge.graph import CategoryGraph

CPU: dict[str, Any] = {"device": "cpu", "precision": "32"}


def toy_dataset(*, noise: float = 0.7, per_class: int = 24, seed: int = 0) -> Dataset:
    """Gaussian clusters in 12 dimensions: 40 training, 8 validation and 8 test classes."""
    random = np.random.default_rng(seed)
    split = np.repeat(SPLITS, [40, 8, 8])
    means = random.normal(size=(len(split), 12))
    y = random.permutation(np.arange(len(split)).repeat(per_class))
    x = means[y] + noise * random.normal(size=(len(y), 12))
    names = [f"class {number}" for number in range(len(split))]
    return Dataset(x.astype(np.float32), y, names, split.tolist(), name="toy")


def toy_graph(data: Dataset) -> CategoryGraph:
    """True knowledge of the toy classes: noisy attributes, and two levels of parents by sign."""
    means = class_means(torch.from_numpy(data.x), torch.from_numpy(data.y)).numpy()
    signs = ["".join("np"[int(value > 0)] for value in row[:3]) for row in means]
    parents = [*zip(data.classes, signs, strict=True), *((sign, sign[0]) for sign in signs)]
    graph = CategoryGraph(data.classes, *attach(hierarchy_edges(parents), data.classes))
    noise = np.random.default_rng(0).normal(size=means.shape)
    return graph.with_vectors("attributes", means + 0.5 * noise)

"""A small task that any working method solves."""

import numpy as np

from graphfsl.data import SPLITS, Dataset


def toy_dataset(*, noise: float = 0.7, per_class: int = 24, seed: int = 0) -> Dataset:
    """Gaussian clusters in 12 dimensions: 40 training, 8 validation and 8 test classes."""
    random = np.random.default_rng(seed)
    split = np.repeat(SPLITS, [40, 8, 8])
    y = random.permutation(np.arange(len(split)).repeat(per_class))
    x = random.normal(size=(len(split), 12))[y] + noise * random.normal(size=(len(y), 12))
    names = [f"class {number}" for number in range(len(split))]
    return Dataset(x.astype(np.float32), y, names, split.tolist(), name="toy")

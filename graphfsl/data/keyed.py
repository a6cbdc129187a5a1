"""Random numbers that are a pure function of their keys.

A stream generator's output depends on how draws are grouped. These do not, so an episode is the
same in any batch and in any process.
"""

import numpy as np

from knowledge.common.errors import InputError

Key = int | np.ndarray


def keyed_bits(*keys: Key) -> np.ndarray:
    """64 random bits for each combination of the broadcast integer keys (SplitMix64's mixer)."""
    state = np.zeros(1, np.uint64)
    for key in keys:
        if isinstance(key, int) and not 0 <= key < 2**63:
            raise InputError(f"A `split_seed` or `seed` must be from 0 to 2**63 - 1, not {key}.")
        state = state + np.asarray(key).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> 27)) * np.uint64(0x94D049BB133111EB)
        state ^= state >> 31
    return state


def keyed_uniform(*keys: Key) -> np.ndarray:
    """Uniform on the open interval (0, 1)."""
    return ((keyed_bits(*keys) >> 12) + 0.5) * 2.0**-52


def keyed_integers(low: Key, high: Key, *keys: Key) -> np.ndarray:
    """Uniform from `low` to `high`, both included."""
    return low + (keyed_uniform(*keys) * (high - low + 1)).astype(np.int64)


def keyed_subsets(population: Key, count: np.ndarray, key: np.ndarray) -> np.ndarray:
    """For each key, `count` distinct numbers below `population` in random order, concatenated.

    Floyd's algorithm, run on all keys at once: its cost does not depend on the population.
    """
    steps = np.arange(count.max())
    ceiling = (population - count)[:, None] + steps
    chosen = keyed_integers(0, ceiling, key[:, None], 0, steps)
    for step in steps[1:]:
        taken = (chosen[:, :step] == chosen[:, step, None]).any(1)
        chosen[taken, step] = ceiling[taken, step]
    wanted = steps < count[:, None]
    shuffle = np.where(wanted, keyed_uniform(key[:, None], 1, steps), 2).argsort(1)
    return np.take_along_axis(chosen, shuffle, 1)[wanted]

"""Repeatable chance. Folds, samples and bootstrap weights follow a learner's hash, never the
order or the shard in which the learner is met."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def mixed(hashes: NDArray[np.uint64], salt: ArrayLike) -> NDArray[np.uint64]:
    """Hashes that are independent for each whole-number `salt` (SplitMix64); they broadcast."""
    step = np.atleast_1d(salt).astype(np.uint64) + np.uint64(1)
    bits = hashes + step * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def fractions(hashes: NDArray[np.uint64], salt: ArrayLike) -> NDArray[np.float64]:
    """Uniform numbers in [0, 1), one for each hash and salt."""
    return (mixed(hashes, salt) >> np.uint64(11)) * 2.0**-53


def at_most(rows: NDArray[np.int64], most: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """A sample in order. It has no fixed stride, which probes could match."""
    return rows if len(rows) <= most else np.sort(rng.choice(rows, max(most, 1), replace=False))


def draw(probabilities: NDArray[np.floating], uniform: NDArray[np.floating]) -> NDArray[np.int32]:
    """For each row, the column in which the running total passes its `uniform` share."""
    totals = probabilities.cumsum(axis=1)
    return (totals > uniform[:, None] * totals[:, -1:] * (1 - 1e-6)).argmax(axis=1).astype(np.int32)

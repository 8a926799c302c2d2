"""The bootstrap as sums that merge.

Each unit (a learner, or a row) counts a Poisson(1) number of times in each replicate. That number
is a function of the unit's hash alone, so shards add up to the sums of one pass, and a learner
counts alike in every topic.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tutorlens.stats.sampling import mixed

REPLICATES = 500
_TAIL = 0.025
_UNITS_AT_ONCE = 1024
_FIRST_SALT = 1 << 40  # far from the salts of folds and samples

_POISSON_CDF = np.cumsum([math.exp(-1) / math.factorial(count) for count in range(12)])
_COUNT_OF_16_BITS = np.searchsorted(_POISSON_CDF, (np.arange(65536) + 0.5) / 65536).astype(np.uint8)


def unit_starts(units: NDArray[np.uint64]) -> NDArray[np.intp]:
    """The first row of each run of equal units."""
    is_first = np.ones(len(units), dtype=bool)
    is_first[1:] = units[1:] != units[:-1]
    return np.flatnonzero(is_first)


def replicate_sums(
    units: NDArray[np.uint64], columns: ArrayLike, replicates: int = REPLICATES
) -> NDArray[np.float64]:
    """Sum `columns` (k, rows) into (1 + replicates, k): plainly first, then once per replicate.

    `units` (rows,) holds the hash of each row's unit. It is fastest with a unit's rows adjacent.
    """
    values = np.asarray(columns)
    starts = unit_starts(units)
    if len(starts) < len(units):
        values = np.add.reduceat(values, starts, axis=1, dtype=np.float64)
    salts = _FIRST_SALT + np.arange(replicates // 4 + 1)
    sums = np.zeros((1 + replicates, len(values)))
    for first in range(0, len(starts), _UNITS_AT_ONCE):
        chunk = slice(first, first + _UNITS_AT_ONCE)
        bits = mixed(units[starts[chunk], None], salts).view(np.uint16)
        counts = _COUNT_OF_16_BITS.take(bits).astype(np.float64)[:, : 1 + replicates]
        counts[:, 0] = 1
        sums += counts.T @ values[:, chunk].T
    return sums


def quotient(above: ArrayLike, below: ArrayLike) -> NDArray[np.float64]:
    """`above / below`, and NaN where `below` is not positive, as in an empty replicate."""
    return np.asarray(above) / np.where(np.asarray(below) > 0, below, np.nan)


def interval(
    values: NDArray[np.float64],
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
    """The estimate and its 95% percentile interval, from `values` (1 + replicates, ...).

    Replicates that are not finite are passed over. Where they outnumber a tail, the estimate rests
    on about three units or fewer, and both ends are NaN: the rest would look far too certain.
    """
    ordered = np.sort(np.where(np.isfinite(values[1:]), values[1:], np.nan), axis=0)
    defined = np.isfinite(ordered).sum(axis=0)
    enough = defined >= (1 - _TAIL) * len(ordered)

    def quantile(share: float) -> NDArray[np.float64]:
        place = share * np.maximum(defined - 1, 0)
        below, above = (
            np.take_along_axis(ordered, np.asarray(rounded, dtype=np.intp)[None], axis=0)[0]
            for rounded in (np.floor(place), np.ceil(place))
        )
        return np.where(enough, below + (above - below) * (place % 1), np.nan)

    return values[0], quantile(_TAIL), quantile(1 - _TAIL)

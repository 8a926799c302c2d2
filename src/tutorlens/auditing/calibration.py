"""Expected calibration error over 15 equal-width bins, as sums that merge."""

import numpy as np
from numpy.typing import NDArray

BINS = 15


def calibration_sums(predicted: NDArray[np.floating], happened: NDArray) -> NDArray[np.float64]:
    """For each bin of `predicted`: its rows, their predicted total, and how many happened."""
    bins = np.minimum((predicted * BINS).astype(np.intp), BINS - 1)
    columns = [np.bincount(bins, weights, BINS) for weights in (None, predicted, happened)]
    return np.stack(columns, axis=1).astype(np.float64)


def calibration_error(sums: NDArray[np.float64]) -> float | None:
    """The gap between predicted and happened, averaged over bins by their rows. None if empty."""
    rows, predicted, happened = sums.T
    return float(np.abs(predicted - happened).sum() / rows.sum()) if rows.any() else None

"""How good some predicted chances are."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

Floats = NDArray[np.floating]

_BINS = 15


def log_loss(chances: Floats, outcomes: Floats) -> float:
    given = np.where(outcomes == 1, chances, 1 - chances)
    return float(-np.log(np.maximum(given, 1e-12)).mean())


def area_under_curve(chances: Floats, outcomes: Floats) -> float | None:
    """The Mann-Whitney statistic. There is none where all outcomes are alike."""
    right = int(outcomes.sum())
    if not 0 < right < len(outcomes):
        return None
    ranks = pl.Series(chances).rank().to_numpy()
    return float((ranks @ outcomes - right * (right + 1) / 2) / (right * (len(outcomes) - right)))


def calibration_sums(chances: Floats, outcomes: NDArray) -> NDArray[np.float64]:
    """For each of 15 equal bins: the count, the sum of chances and the sum of outcomes."""
    bins = np.minimum((chances * _BINS).astype(np.int64), _BINS - 1)
    return np.column_stack([np.bincount(bins, part, _BINS) for part in (None, chances, outcomes)])


def calibration_error(sums: NDArray[np.float64]) -> float | None:
    """The expected calibration error, from `calibration_sums`."""
    count = sums[:, 0].sum()
    return float(np.abs(sums[:, 1] - sums[:, 2]).sum() / count) if count else None


def prediction_scores(chances: Floats, outcomes: Floats) -> dict[str, float | None]:
    return {
        "log_loss": log_loss(chances, outcomes),
        "auc": area_under_curve(chances, outcomes),
        "ece": calibration_error(calibration_sums(chances, outcomes)),
    }

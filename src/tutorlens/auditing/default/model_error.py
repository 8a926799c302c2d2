"""How far a model errs in each kind of situation, measured on learners that it has not seen.

A situation is a band of the predicted chance, the learner's record with the item, and how long ago
they met it. Held-out residuals that differ between situations by more than chance are the model's
systematic error. A choice that the tutor never makes gets an error of that size, drawn afresh,
since the data that would reveal it are missing.
"""

from dataclasses import dataclass

import numpy as np

from tutorlens.model import equations as eq
from tutorlens.model.sequences import Codes, Floats
from tutorlens.stats.network import Singles

DRAWS = 32
UNMODELLED_ERROR = 0.1
"""In standard deviations, for a reward that the learner model does not describe. It turns on what
the tutor does next, which no residual can show for a choice never made. This is what it took for
ranges on `next_correct` to hold on simulated Elo tutors."""
FORMAT_ERROR = 0.03
"""In standard deviations, where the tutor adds options by its own belief. No residual can show how
many it would add to an item that it never chose. This is the miss on simulated geography tutors."""
SHRINKAGE_ERROR = 0.1
"""In standard deviations, where ease is mostly error. Items are then drawn toward their topic's
mean, all in one direction. This is the miss on simulated tracks in topics of a few hundred rows."""
_KNOWN_BANDS = (0.3, 0.5, 0.7, 0.85)
# In `item.recency`: about two minutes, and half an hour.
_RECENCY_BANDS = (0.32, 0.56)
_SHAPE = (len(_KNOWN_BANDS) + 1, 4, len(_RECENCY_BANDS) + 1)
SITUATIONS = int(np.prod(_SHAPE))
_STREAK, _RECENCY = eq.CUES.index("item.streak"), eq.CUES.index("item.recency")
# Sizes of error to weigh, in standard deviations of the reward, each as likely beforehand.
_SIZES = np.linspace(0.0025, 0.25, 100)


def situation(known: Floats, cues: Singles) -> Codes:
    recency, streak = cues[..., _RECENCY], cues[..., _STREAK]
    # Never met, not right last time, right once, or right twice or more in a row.
    record = (recency > 0).astype(np.int32) + (streak > 0) + (streak > 1)
    bands = np.searchsorted(_KNOWN_BANDS, known), record, np.searchsorted(_RECENCY_BANDS, recency)
    return np.ravel_multi_index(bands, _SHAPE).astype(np.int32)


@dataclass(frozen=True)
class ModelError:
    size: float  # the standard deviation of the error among situations
    draws: Floats  # (SITUATIONS, DRAWS)
    common: Floats  # (DRAWS,) shared by every unsupported choice


def measure_error(
    situations: Codes, residuals: Floats, deviation: float, least: float = 0.0
) -> ModelError:
    """The posterior of a one-way random-effects model, in which few residuals leave much doubt."""
    kept = ~np.isnan(residuals)
    situations, residuals = situations[kept], residuals[kept] / (deviation or 1)
    count = np.bincount(situations, minlength=SITUATIONS)
    # An error in every situation alike moves the tutor's value and a policy's together.
    residuals = residuals - residuals.mean() if len(residuals) else residuals
    mean = np.bincount(situations, residuals, SITUATIONS) / np.maximum(count, 1)
    squares = np.bincount(situations, residuals**2, SITUATIONS)
    noise = np.where(count > 0, (squares + 10) / (count + 10) / np.maximum(count, 1), 1e6)
    variance = _SIZES[:, None] ** 2 + noise
    log_likelihood = -(np.log(variance) + mean**2 / variance).sum(axis=1) / 2
    weights = np.exp(log_likelihood - log_likelihood.max())
    size = float(np.sqrt(np.average(_SIZES**2, weights=weights)))
    seen = mean * size**2 / (size**2 + noise)
    return ModelError(
        deviation * size,
        deviation * (seen[:, None] + size * _PATTERNS),
        deviation * least * _COMMON,
    )


def _patterns() -> Floats:
    """Standard normal errors. A quarter of their variance is shared along each side."""
    rng = np.random.default_rng(0)
    shapes = [(_SHAPE[0], 1, 1), (1, _SHAPE[1], 1), (1, 1, _SHAPE[2]), _SHAPE]
    half = sum(rng.standard_normal((*shape, DRAWS // 2)) for shape in shapes) / 2
    return np.hstack([np.reshape(half, (SITUATIONS, -1)) * sign for sign in (1, -1)])


_PATTERNS = _patterns()
_COMMON = np.resize([1.0, -1.0], DRAWS)

"""How much an outcome varies in a log, and so how many learners a difference in it needs."""

import math
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tutorlens.experiment.effects import ALPHA, FEWEST_FOR_VERDICT
from tutorlens.results import Record
from tutorlens.stats.power import group_size
from tutorlens.stats.regression import Codes, Floats

_FEWEST_UNITS = 4


@dataclass(frozen=True)
class Size(Record):
    learners_per_arm: int  # to assign
    measured_per_arm: int
    units_per_arm: int


@dataclass(frozen=True)
class Spread:
    variance: float  # between learners of one arm
    measured: float = 1.0  # the share of learners for whom the outcome is known
    unit_size: float = 1.0  # the mean number measured in a unit
    evenness: float = 1.0  # mean(size)² / mean(size²)
    correlation: float = 0.0  # between two learners of one unit

    def size(self, effect: float, power: float, comparisons: int = 1) -> Size:
        design_effect = 1 + (self.unit_size / self.evenness - 1) * self.correlation
        deviation = math.sqrt(self.variance * design_effect / self.unit_size)
        units = max(
            group_size(
                effect / deviation, power, alpha=ALPHA / comparisons, evenness=self.evenness
            ),
            math.ceil(FEWEST_FOR_VERDICT / 2 / self.unit_size),
            _FEWEST_UNITS,
        )
        measured = units * self.unit_size
        return Size(math.ceil(measured / self.measured), math.ceil(measured), units)

    def less(self, variance: float) -> "Spread":
        """Without some variance that was each learner's own, and not their unit's."""
        between = self.variance * self.correlation
        left = max(self.variance - variance, between, 0.01 * self.variance)
        return replace(self, variance=left, correlation=between / left)


def spread_of(values: Floats, arm: Codes, units: Codes | None) -> Spread:
    """`values` are NaN where unknown. The correlation is one-way analysis of variance's."""
    known = np.isfinite(values)
    values, arm = values[known], np.unique(arm[known], return_inverse=True)[1]
    residuals, arms = values - (np.bincount(arm, values) / np.bincount(arm))[arm], arm.max() + 1
    spread = Spread(float(residuals @ residuals / (len(values) - arms)), float(known.mean()))
    if units is None:
        return spread
    _, unit, sizes = np.unique(units[known], return_inverse=True, return_counts=True)
    if len(sizes) == len(values):
        return spread
    means = np.bincount(unit, residuals) / sizes
    within = ((residuals - means[unit]) ** 2).sum() / (len(values) - len(sizes))
    # An arm's mean uses up one of the units only where each unit is in one arm.
    nested = len(np.unique(unit * arms + arm)) < 2 * len(sizes)
    among = sizes @ means**2 / max(len(sizes) - (arms if nested else 1), 1)
    typical = (len(values) - sizes @ sizes / len(values)) / (len(sizes) - 1)
    between = max((among - within) / typical, 0.0)
    return Spread(
        float(between + within),
        spread.measured,
        float(sizes.mean()),
        float(sizes.mean() ** 2 / (sizes**2).mean()),
        float(between / (between + within)) if between else 0.0,
    )


def item_noise(scores: pl.DataFrame) -> float:
    """The variance of a learner's share right that comes of asking only so many items."""
    # Where few learners met an item, its mean is mostly their own answers.
    shared = pl.len().over("item") >= 10
    score = pl.col("score")
    centred = scores.with_columns(
        score - pl.when(shared).then(score.mean().over("item")).otherwise(score.mean())
    )
    noise = centred.group_by("learner").agg(noise=score.var() / pl.len())["noise"].drop_nulls()
    return float(noise.to_numpy().mean()) if len(noise) else 0.0

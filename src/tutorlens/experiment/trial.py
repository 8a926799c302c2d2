"""The learners of an experiment with their arms and units, and one outcome compared across them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from tutorlens.experiment.history import best_adjustment
from tutorlens.experiment.units import Units
from tutorlens.stats.regression import Codes, Estimate, Floats, Regression

MOST_ARMS = 60
FEWEST_IN_ARM = 5
"""A smaller arm is more likely a slip in the log than a plan, and has no spread to speak of."""
_CONTROL_NAMES = (
    "control|ctrl|ctl|holdout",
    "baseline|default|current|existing|old|usual|bau|standard|original|today|deployed",
)


@dataclass(frozen=True, eq=False)
class Trial:
    learners: pl.DataFrame  # of `arms` only
    arms: Sequence[str]  # the control first
    units: Units

    @cached_property
    def arm(self) -> Codes:
        return arm_codes(self.learners, self.arms)

    def compare(self, column: str, *, adjusted: bool = False) -> "Comparison":
        """Among the learners for whom `column` is known."""
        values = self.learners[column].cast(pl.Float64).to_numpy()
        known = np.isfinite(values)
        values, arm, clusters = values[known], self.arm[known], self.units.among(known)
        counts = np.bincount(arm, minlength=len(self.arms))
        units = units_in_arms(clusters, arm, len(self.arms))
        means = np.bincount(arm, values, len(self.arms)) / np.where(counts, counts, np.nan)
        comparison = Comparison(counts, units, means, float(values.std()) if len(values) else 0.0)
        if not len(values):
            return comparison
        groups = np.unique(arm, return_inverse=True)[1]
        name, covariates = None, None
        if adjusted:
            name, covariates = best_adjustment(self.learners.filter(known), values, groups)
        fit = Regression(values, groups, covariates=covariates, clusters=clusters)
        return replace(comparison, fit=fit, adjusted_by=name)


@dataclass(frozen=True, eq=False)
class Comparison:
    """Arrays have an entry for each arm."""

    learners: Codes
    units: Codes
    means: Floats
    deviation: float
    fit: Regression | None = None
    adjusted_by: str | None = None

    def contrast(self, weights: Floats) -> Estimate | None:
        """None where an arm has too few units to show a spread."""
        if self.fit is None or self.units[weights != 0].min() < 2:
            return None
        return self.fit.contrast(weights[self.learners > 0])

    def against_control(self, arm: int) -> Estimate | None:
        each = np.eye(len(self.means))
        return self.contrast(each[arm] - each[0])

    def least_p_value(self) -> float:
        """For any arm's difference from the control, corrected by Bonferroni's rule."""
        estimates = [self.against_control(arm) for arm in range(1, len(self.means))]
        p_values = [one.p_value for one in estimates if one]
        return min(min(p_values) * len(p_values), 1.0) if p_values else 1.0


def units_in_arms(clusters: Codes | None, arm: Codes, arms: int) -> Codes:
    """The units with a real part in each arm: a few pupils who moved do not make a second class."""
    if clusters is None:
        return np.bincount(arm, minlength=arms)
    counts = np.zeros((clusters.max(initial=0) + 1, arms))
    np.add.at(counts, (clusters, arm), 1)
    return (counts > counts.max(axis=1, keepdims=True) / 4).sum(axis=0)


def arm_codes(learners: pl.DataFrame, arms: Sequence[str]) -> Codes:
    return learners["arm"].cast(pl.Enum(arms)).to_physical().cast(pl.Int64).to_numpy()


def likely_control(arms: Sequence[str]) -> str | None:
    for words in _CONTROL_NAMES:
        counts = {
            arm: len(re.findall(rf"(?<![a-z])(?:{words})(?![a-z])", arm.casefold())) for arm in arms
        }
        if most := max(counts.values()):
            return min((arm for arm in arms if counts[arm] == most), key=len)
    return None


def crossed(arms: Sequence[str]) -> dict[str, Floats]:
    """Where four arms are two changes, alone and together: the weights of each one's effect.

    That is `control, a, b, a+b`, or names in two parts such as `old/streak` and `new/rule`.
    """
    if len(arms) != 4:
        return {}
    for mark in "+/|:,_- ":
        parts = [tuple(one.strip() for one in arm.split(mark)) for arm in arms]
        for both in (one for one in parts[1:] if len(one) == 2):
            wanted: list[tuple[str, ...]] = [both[:1], both[1:]]
            if len(parts[0]) == 2:
                wanted = [(both[0], parts[0][1]), (parts[0][0], both[1])]
            if len({parts[0], both, *wanted}) == 4 and set(wanted) <= set(parts):
                first, second = (
                    np.array([0.5 if one in (alone, both) else -0.5 for one in parts])
                    for alone in wanted
                )
                names = both if both[0] != both[1] else (f"first {both[0]}", f"second {both[1]}")
                return {names[0]: first, names[1]: second, "interaction": 4 * first * second}
    return {}

"""What a rule will do to new learners: its length and error rates, with their ranges."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tutorlens.mastery.posterior_predictive import WORLDS, Simulated
from tutorlens.mastery.standard import Asked, Estimate, Expected, Standard
from tutorlens.model.sequences import Codes, Floats, Mask

Z = 1.96
_WORLDS_REACH = 2.4
"""Student's t for the few worlds whose spread goes into a range."""
_SHARES = ("false_pass", "false_hold", "passed", "passed_below_margin")


def share_interval(share: float, among: float) -> tuple[float, float]:
    """Wilson's 95% interval for a share of `among` learners."""
    spread = Z * math.sqrt(among * share * (1 - share) + Z**2 / 4)
    centre, total = among * share + Z**2 / 2, among + Z**2
    return max(0.0, (centre - spread) / total), min(1.0, (centre + spread) / total)


def error_interval(
    false_pass: float, below: int, false_hold: float, above: int
) -> tuple[float, float]:
    """The 95% interval of the mean of the two rates, from Wilson's for each (Newcombe, 1998)."""
    error = (false_pass + false_hold) / 2
    ends = zip(share_interval(false_pass, below), share_interval(false_hold, above), strict=True)
    down, up = (math.hypot(passed - false_pass, held - false_hold) / 2 for passed, held in ends)
    return error - down, error + up


@dataclass(frozen=True)
class Forecast:
    """Each figure, with the number of the log's learners that it is an average over."""

    figures: Mapping[str, tuple[Estimate, float]]

    def expected(self, asked: Asked) -> Expected:
        figures: dict[str, Any] = {name: one for name, (one, _) in self.figures.items()}
        if asked.questions is None:
            met = figures["false_pass"].value <= asked.false_pass
        else:
            met = figures["questions"].value <= asked.questions + 0.05
        # Where nobody is above the margin, holding everyone at once has met nothing.
        held, masters = self.figures["false_hold"]
        return Expected(met=met and held.value <= asked.false_hold and masters > 0, **figures)

    @staticmethod
    def total(parts: Sequence["Forecast"]) -> "Forecast":
        """Topics share one model and so its errors, which is why the ranges' ends are averaged."""
        figures = {}
        for name in dict.fromkeys(name for part in parts for name in part.figures):
            found = [part.figures[name] for part in parts if name in part.figures]
            weights = np.array([among + 1e-9 for _, among in found])
            numbers = weights @ [[one.value, one.low, one.high] for one, _ in found]
            figures[name] = _estimate(*numbers / weights.sum()), sum(among for _, among in found)
        return Forecast(figures)


@dataclass(frozen=True, eq=False)
class Judge:
    """Scores what a rule did with a topic's simulated learners, by their true level."""

    simulated: Simulated
    standard: Standard
    practice: bool
    learners: int  # in the log
    worth: float  # what a logged learner is worth as evidence, where runs are short
    seconds: float | None  # that a question takes in all

    @cached_property
    def _sides(self) -> Any:
        """(runs, cap) -1 below the margin, and 1 above it."""
        gap, margin = self.simulated.level - self.standard.level, self.standard.margin
        return (gap > margin).view(np.int8) - (gap < -margin).view(np.int8)

    def _errors(self, questions: Codes, passed: Mask) -> tuple[Mask, Mask, Mask, Mask]:
        """Who was wrongly passed and among whom that counts, and then the same for holds."""
        runs, cap = self._sides.shape
        side = self._sides.ravel().take(questions + np.arange(-1, runs * cap - 1, cap))
        below = side < 0
        above = np.broadcast_to(self._sides[:, -1] > 0, side.shape) if self.practice else side > 0
        return passed & below, passed if self.practice else below, above & ~passed, above

    def figures(self, questions: Codes, passed: Mask) -> Floats:
        """For each setting: the mean questions, both error rates, and the real learners in each."""
        counts = [one.sum(axis=1, dtype=np.int32) for one in self._errors(questions, passed)]
        wrong, among = np.array(counts[::2]), np.array(counts[1::2])
        real = among * (self.learners * self.worth / passed.shape[1])
        return np.column_stack([questions.mean(axis=1), *(wrong / np.maximum(among, 1)), *real])

    def forecast(self, questions: Codes, passed: Mask) -> Forecast:
        wrongly_passed, could_be, wrongly_held, above = self._errors(questions, passed)
        everyone = np.ones(len(passed), bool)
        averages = {
            "questions": (questions, everyone),
            "false_pass": (wrongly_passed, could_be),
            "false_hold": (wrongly_held, above),
            "passed": (passed, everyone),
            "passed_below_margin": (wrongly_passed, passed),
            "questions_if_passed": (questions, passed),
            "questions_if_held": (questions, ~passed),
        }
        if self.seconds is not None:
            averages["minutes"] = (questions * self.seconds / 60, everyone)
        return Forecast(
            {
                name: (self._average(*each, name in _SHARES), self.learners * each[1].mean())
                for name, each in averages.items()
                if name in _SHARES or each[1].any()
            }
        )

    def _average(self, values: Floats, among: Mask, is_share: bool) -> Estimate:
        """Its range joins the log's sampling error to the disagreement of the worlds."""
        if not among.any():
            return _estimate(0, 0, 1)
        values, world = values[among].astype(float), self.simulated.world[among]
        mean, variance = values.mean(), values.var()
        counts = np.bincount(world, minlength=WORLDS)
        gaps = np.bincount(world, values - mean, WORLDS)
        between = ((gaps**2 / np.maximum(counts, 1)).sum() - WORLDS * variance) / len(values)
        doubt = _WORLDS_REACH * math.sqrt(max(between, 0) + variance / len(values))
        real = self.learners * self.worth * among.mean()
        reach = Z * math.sqrt(variance / max(real, 1))
        low, high = share_interval(mean, real) if is_share else (mean - reach, mean + reach)
        low, high = mean - math.hypot(mean - low, doubt), mean + math.hypot(high - mean, doubt)
        return _estimate(mean, max(low, 0), min(high, 1) if is_share else high)


def _estimate(value: float, low: float, high: float) -> Estimate:
    return Estimate(value=round(value, 4), low=round(low, 4), high=round(high, 4))


def loss_for(asked: Asked) -> Any:
    """A function of `Judge.figures`, whose least is the best rule.

    That is the shortest within the rates or, given a length, the one with the fewest false passes.
    Where none is within them, it is the one that overshoots least, false passes counting double.
    """
    rates = np.array([asked.false_pass, asked.false_hold])

    def loss(figures: Floats) -> Floats:
        questions, errors, among = figures[:, 0], figures[:, 1:3], figures[:, 3:]
        # One standard error below what was asked, so that a small log gives a longer rule.
        aim = np.maximum(rates - np.sqrt(rates * (1 - rates) / (among + 1)), 0.6 * rates)
        passes, holds = np.maximum(errors / aim - 1, 0).T
        if asked.questions is not None:
            longer = np.maximum(questions / asked.questions - 1, 0)
            return errors[:, 0] + 0.3 * holds + (longer > 0) * 100 * (1 + longer) + 1e-5 * questions
        beyond = np.hypot(*(np.maximum(errors / rates - 1, 0) * [2, 1]).T)
        # A rule that misses its aim, or even the rates, should still stop for plain cases.
        near = 1000 + np.log1p(np.hypot(2 * passes, holds)) + 0.5 * np.log(questions)
        far = 2000 + np.log1p(beyond) + 0.06 * np.log(questions)
        return np.select([beyond > 0, passes + holds > 0], [far, near], questions)

    return loss

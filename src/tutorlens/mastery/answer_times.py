"""How a topic's learners differ in speed around the shared model's usual time for each item."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from tutorlens.mastery.evidence import PAUSE_FACTOR, PAUSE_SECONDS
from tutorlens.mastery.runs import lags_of
from tutorlens.model import equations as eq
from tutorlens.model.batch import BatchModel
from tutorlens.model.sequences import Codes, Floats, Places, Sequences

_FEWEST_TIMES = 20
_NOISES = 200
_RIDGE = 20.0
"""A trend or a link to skill is pulled toward none by about this many observations."""
_ECHO_ROWS = 3


@dataclass(frozen=True, eq=False)
class AnswerTimes:
    """A log time is the item's usual one, the run's slowness, some trends, and noise."""

    usual: Floats  # for each of the catalogue's items
    loading: Floats  # how much more than usual each one's time depends on skill
    trends: Floats  # of `_terms`
    noise: Floats  # quantiles, since times are not always log-normal
    missing: float
    observed: Floats  # (runs,) mean slowness
    precision: Floats  # (runs,) of that
    link: Floats  # a quadratic in skill: fast guessers and fast masters may both exist
    variance: float  # of slowness, given skill

    @classmethod
    def of(cls, runs: Sequences, traits: Floats, grid: Floats, skill: Floats) -> Self | None:
        """`skill` is each run's posterior over the grid, from its answers alone."""
        usual, lags = traits[:, eq.LOG_SECONDS], lags_of(runs)
        longest = np.maximum(np.log(PAUSE_SECONDS), np.log(PAUSE_FACTOR) + usual[runs.item])
        timed = runs.answered & (runs.log_seconds < longest)
        known = timed & ((lags == 0) | (lags > _ECHO_ROWS))
        if (runs.correct[known] == 1).sum() < _FEWEST_TIMES:
            return None
        run = np.repeat(np.arange(len(skill)), np.diff(runs.starts))[known]
        counts = np.bincount(run, minlength=len(skill))
        columns = np.c_[_terms(runs, lags), runs.log_seconds - usual[runs.item]][known]
        totals = np.column_stack([np.bincount(run, one, len(skill)) for one in columns.T])
        means = totals / np.maximum(counts, 1)[:, None]
        # Within runs, since in a cut log it is the slow who stay.
        within = columns - means[run]
        terms, gaps = within[:, :-1], within[:, -1]
        trends = np.linalg.solve(terms.T @ terms + _RIDGE / 10 * np.eye(4), terms.T @ gaps)
        left = (gaps - terms @ trends) * np.sqrt(counts / np.maximum(counts - 1, 1))[run]
        right = (counts[run] > 1) & (runs.correct[known] == 1)
        left = left[right]
        if len(left) < _FEWEST_TIMES:
            return None
        believed = (skill @ grid)[run[right]]
        common, loading = slopes_by_item(runs.item[known][right], believed, left, len(usual))
        usual = usual - (loading - common) * believed.mean()
        observed = means[:, -1] - means[:, :-1] @ trends
        precision = counts / (left.var() + 1e-4)

        # Regressing on posterior means is unbiased, where regressing on draws would be too flat.
        powers = np.vander(grid, 3)
        expected, weight = skill @ powers, counts / (counts + 2)
        ridge = np.diag([_RIDGE, _RIDGE, 1e-6])
        link = np.linalg.solve(
            expected.T * weight @ expected + ridge, expected.T * weight @ observed
        )
        unsure = skill @ (powers @ link) ** 2 - (expected @ link) ** 2
        spread = (observed - expected @ link) ** 2 - 1 / np.maximum(precision, 1e-3)
        total, explained = (np.average(one, weights=weight) for one in (spread, unsure))
        variance = max(total - explained, total / 5, 1e-3)
        noise = np.quantile(left, (np.arange(_NOISES) + 0.5) / _NOISES)
        missing = 1 - timed.sum() / runs.answered.sum()
        return cls(
            usual, loading - common, trends, noise, missing, observed, precision, link, variance
        )

    @classmethod
    def of_model(cls, model: BatchModel, runs: int) -> Self:
        """For a topic with too few times of its own."""
        variance = model.weights[eq.TIME_VARIANCE]
        noise, none = variance**0.5 * ndtri((np.arange(_NOISES) + 0.5) / _NOISES), np.zeros(runs)
        usual = model.item_traits[:, eq.LOG_SECONDS]
        return cls(
            usual, 0 * usual, np.zeros(4), noise, 0.0, none, none, np.zeros(3), variance / 2 + 1e-3
        )

    def likelihoods(self, grid: Floats) -> Floats:
        """(runs, points) of each run's slowness, with tails wide enough for the odd rusher."""
        gap = self.observed[:, None] - np.polyval(self.link, grid)
        weight = self.precision / (1 + self.precision * self.variance)
        return (1 + gap**2 * weight[:, None] / 20) ** -10.5

    def draw(
        self, runs: Sequences, like: Places, skill: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """For new runs that take after the runs `like`: log times, and slowness at each row."""
        precision = self.precision[like] + 1 / self.variance
        prior = np.polyval(self.link, skill[runs.starts[:-1]]) / self.variance
        own = (self.precision[like] * self.observed[like] + prior) / precision
        own = np.repeat(own + rng.standard_normal(len(own)) / precision**0.5, np.diff(runs.starts))
        terms = _terms(runs, lags_of(runs))
        drawn = self.usual[runs.item] + own + terms @ self.trends + rng.choice(self.noise, len(own))
        drawn += self.loading[runs.item] * skill
        drawn[rng.random(len(own)) < self.missing] = np.nan
        return drawn, own + terms[:, 2:] @ self.trends[2:]

    def worth(self, slowness: Floats, items: Codes, shares: Floats, time_limit: float) -> Floats:
        """The mean score of a right answer, of which each item gives its share."""
        grid = np.linspace(slowness.min(), slowness.max() + 1e-6, 60)
        seconds = np.exp(grid[:, None, None] + self.usual[items, None] + self.noise[2::5])
        scores = (1 - seconds / time_limit).clip(0).mean(axis=2)
        return np.interp(slowness, grid, scores @ shares / shares.sum())


def slopes_by_item(item: Codes, across: Floats, up: Floats, items: int) -> tuple[float, Floats]:
    """The common slope within items, and each one's own, shrunk to it by empirical Bayes."""
    counts = np.maximum(np.bincount(item, minlength=items), 1)
    across, up = (one - (np.bincount(item, one, items) / counts)[item] for one in (across, up))
    squares, products = (np.bincount(item, across * one, items) for one in (across, up))
    common = products.sum() / (squares.sum() + 1e-9)
    noise, beyond = np.var(up - common * across) + 1e-9, products - common * squares
    spread = max((beyond**2 - noise * squares).sum() / ((squares**2).sum() + 1e-9), 0)
    return float(common), common + beyond * spread / (noise + spread * squares)


def _terms(runs: Sequences, lags: Places) -> Floats:
    position = runs.position
    return np.column_stack([runs.correct == 0, lags > 0, np.log1p(position), position / 20])

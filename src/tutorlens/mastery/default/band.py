"""The stopping band, by backward induction on the log-odds of mastery.

Give a false pass and a false hold each a price in questions. Working back from the cap, a learner
is stopped wherever that costs less than one more question and the best play after it. The prices
are then searched for the shortest rule that keeps to the error rates.
"""

from dataclasses import dataclass

import numpy as np

from tutorlens.mastery.sheet import Flags, Floats, Ints

_BINS = 80
ALWAYS = 1000.0
"""A bound beyond any log-odds."""


@dataclass(frozen=True, eq=False)
class Band:
    pass_at: Floats  # (cap,)
    hold_below: Floats  # (cap,) equal to pass_at at the cap

    def stops(self, log_odds: Floats) -> tuple[Ints, Flags]:
        """For each learner, the position at which they are stopped and whether they pass."""
        passes = log_odds >= self.pass_at[:, None]
        last = (passes | (log_odds < self.hold_below[:, None])).argmax(axis=0)
        return last, passes[last, np.arange(len(last))]


@dataclass(frozen=True, eq=False)
class Tally:
    """How each learner fared under a band. Classes are those at the moment of stopping."""

    questions: Ints
    passed: Flags
    below: Flags
    above: Flags

    @classmethod
    def of(cls, band: Band, log_odds: Floats, below: Flags, above: Flags) -> "Tally":
        last, passed = band.stops(log_odds)
        learners = np.arange(len(last))
        return cls(last + 1, passed, below[last, learners], above[last, learners])

    @property
    def errors(self) -> Floats:
        """False passes and false holds."""
        wrong = [(self.passed & self.below).sum(), (~self.passed & self.above).sum()]
        return _rates(np.array(wrong), np.array([self.below.sum(), self.above.sum()]))


def _rates(wrong: Floats, among: Floats) -> Floats:
    # A rule that stops before anyone is in a class has shown nothing about that class.
    return (wrong + 0.5) / (among + 0.5)


class Chain:
    """Rehearsed learners' log-odds, as a Markov chain between bins."""

    def __init__(self, log_odds: Floats, below: Flags, above: Flags, *, practice: bool) -> None:
        self.log_odds, self.below, self.above = log_odds, below, above
        # Where nearly everyone starts below the standard, holding them all at once would be free
        # of error and of no use. So nobody is held until masters have begun to appear.
        masters = above.sum(axis=1)
        self.may_hold = (masters >= masters.max() / 4) & (not practice)
        self.cap, self.learners = log_odds.shape
        # Bins are spent on the learners about whom there is any doubt.
        low = np.maximum(log_odds.min(axis=1), -9)[:, None] - 0.01
        high = np.maximum(np.minimum(log_odds.max(axis=1), 9)[:, None] + 0.01, low + 0.02)
        width = (high - low) / _BINS
        self.edges = low + width * np.arange(_BINS + 1)
        self.edges[:, 0], self.edges[:, -1] = -ALWAYS, ALWAYS
        bins = ((log_odds - low) / width).clip(0, _BINS - 1).astype(np.int64)

        cell = (bins + _BINS * np.arange(self.cap)[:, None]).ravel()
        self.mass, below_mass, above_mass = (
            np.bincount(cell, weights, self.cap * _BINS).reshape(self.cap, _BINS)
            for weights in (None, below.ravel(), above.ravel())
        )
        divisor = np.maximum(self.mass, 1)
        self.share_below, self.share_above = below_mass / divisor, above_mass / divisor
        pairs = cell[: -self.learners] * _BINS + bins[1:].ravel()
        counts = np.bincount(pairs, minlength=(self.cap - 1) * _BINS**2)
        self.steps = counts.reshape(-1, _BINS, _BINS) / divisor[:-1, :, None]

    def solve(self, pass_price: Floats, hold_price: Floats) -> tuple[Ints, Ints]:
        """For each pair of prices, the first bin that passes and the first that is not held."""
        upper, lower = np.empty((2, self.cap, len(pass_price)), np.int64)
        bins, cost = np.arange(_BINS), np.empty(0)
        for position in range(self.cap - 1, -1, -1):
            mass = self.mass[position]
            passing = pass_price[:, None] * self.share_below[position]
            holding = hold_price[:, None] * self.share_above[position]
            last = position == self.cap - 1
            going_on = holding if last else 1 + cost @ self.steps[position].T
            # Before the cap, no decision goes against the more likely side.
            edges = self.edges[position]
            can_pass = (edges[:-1] >= 0) | last
            can_hold = (edges[1:] <= 0) & self.may_hold[position]
            otherwise = np.where(can_hold, np.minimum(going_on, holding), going_on)
            gains = (otherwise - passing) * mass * can_pass
            upper[position] = _BINS - _best_prefix(gains[:, ::-1])
            held = _best_prefix((going_on - holding) * mass * can_hold)
            lower[position] = upper[position] if last else np.minimum(held, upper[position])
            cost = np.where(bins < lower[position, :, None], holding, going_on)
            cost = np.where(bins >= upper[position, :, None], passing, cost)
        return upper, lower

    def forecast(self, upper: Ints, lower: Ints) -> tuple[Floats, Floats]:
        """The chain's mean questions (bands,) and error rates (bands, 2)."""
        bins, bands = np.arange(_BINS), upper.shape[1]
        mass, questions = np.tile(self.mass[0], (bands, 1)).astype(float), np.zeros(bands)
        passed, held = np.zeros((2, bands, 2))
        for position in range(self.cap):
            shares = np.stack([self.share_below[position], self.share_above[position]], axis=1)
            passing = mass * (bins >= upper[position, :, None])
            holding = mass * (bins < lower[position, :, None])
            questions += mass.sum(axis=1)
            passed += passing @ shares
            held += holding @ shares
            if position < self.cap - 1:
                mass = (mass - passing - holding) @ self.steps[position]
        wrong = np.stack([passed[:, 0], held[:, 1]], axis=1)
        return questions / self.learners, _rates(wrong, passed + held)

    def band(self, upper: Ints, lower: Ints) -> Band:
        positions = np.arange(self.cap)
        return Band(self.edges[positions, upper].round(4), self.edges[positions, lower].round(4))

    def tally(self, band: Band) -> Tally:
        return Tally.of(band, self.log_odds, self.below, self.above)

    def shortest(self, allowed: Floats) -> Band:
        """The band with the fewest questions whose error rates are within `allowed`.

        Where there is none, the band that overshoots both by the smallest factor.
        """
        # An error in a rare class moves its rate further, so its price starts higher.
        rarity = -np.log([self.below.mean() + 1e-3, self.above.mean() + 1e-3])
        centre, drift = np.array([4 + rarity.mean(), rarity[0] - rarity[1]]), np.zeros(2)
        tried: list[tuple[Band, float, Floats]] = []
        for reach, points in (((6, 5), 13), ((1.5, 0.8), 11), ((0.6, 0.25), 9), ((0.3, 0.12), 7)):
            offsets = np.linspace(-1, 1, points)
            size, tilt = (one.ravel() for one in np.meshgrid(offsets, offsets))
            size, tilt = centre[0] + reach[0] * size, centre[1] + reach[1] * tilt
            upper, lower = self.solve(np.exp(size + tilt / 2), np.exp(size - tilt / 2))
            questions, errors = self.forecast(upper, lower)
            ranked = _ranking(questions, errors + drift, allowed)
            centre = np.array([size[ranked[0]], tilt[ranked[0]]])
            # The chain forgets how a learner reached a bin, so the learners have the last word.
            for place in ranked[: 12 if points == 7 else 2][::-1]:
                band = self.band(upper[:, place], lower[:, place])
                tally = self.tally(band)
                tried.append((band, float(tally.questions.mean()), tally.errors))
                drift = tally.errors - errors[place]
        bands, questions, errors = zip(*tried, strict=True)  # type: ignore[assignment]
        return bands[_ranking(np.array(questions), np.array(errors), allowed)[0]]


def _best_prefix(gains: Floats) -> Ints:
    """For each row, how many leading bins give the largest total gain; the fewest on a tie."""
    totals = np.cumsum(gains, axis=1)
    return np.where(totals.max(axis=1) > 0, totals.argmax(axis=1) + 1, 0)


def _ranking(questions: Floats, errors: Floats, allowed: Floats) -> Ints:
    """Best first: those within the rates by length, then the rest by how far they overshoot.

    A fortieth of the overshoot is given up to halve the length, so that a rule which cannot meet
    the rates still stops for the learners who are plainly on one side.
    """
    overshoot = (errors / allowed).max(axis=1)
    price = np.log(overshoot) + 0.035 * np.log(questions)
    return np.lexsort((np.where(overshoot <= 1, questions, price), overshoot > 1))

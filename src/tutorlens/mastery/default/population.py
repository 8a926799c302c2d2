"""The learners of one topic, and the likelihood of their answers with skill integrated out:

    P(right) = guess + (1 - guess) * sigmoid(slope * (skill + practice + repeat gain) + ease)

The starting skills may have any smooth distribution. Skill then wanders or leaps, which is how
learners come to learn at different rates. Speed leans on the starting skill.
"""

from dataclasses import dataclass

import numpy as np

from tutorlens.mastery.default import skills
from tutorlens.mastery.default.skills import SKILLS, Cells, Posterior
from tutorlens.mastery.default.timing import Timing, practice_curves
from tutorlens.mastery.sheet import Floats, Sheet

Parameters = dict[str, Floats]

BUMPS = np.exp(-0.5 * ((SKILLS[:, None] - np.linspace(-4.2, 4.2, 13)) / 0.7) ** 2)


@dataclass(frozen=True, eq=False)
class Population:
    """`parameters` holds:

    - `ease`, `log_slope`: for each item.
    - `shape`: the bumps on the log-density of starting skill.
    - `practice` (over `practice_curves`), `repeat`, and `floor` (guessing on open questions).
    - `moves`: the arguments of `skills.moves`.
    - `speed`: its mean, its slope on skill, and the log of the spread that remains.
    """

    parameters: Parameters
    errors: Parameters
    """Rough standard errors, which are used for the items only."""
    item_priors: dict[str, tuple[Floats, float]]
    """The centres and the spread of `ease` and of `log_slope`, learnt from the items together."""
    timing: Timing | None
    fixed_order: bool

    def posterior(self, sheet: Sheet) -> tuple[Cells, Posterior]:
        likelihood = Likelihood(sheet, self.timing)
        start, _ = likelihood.start(self.parameters)
        right = likelihood.chances(self.parameters)[1]
        step = skills.moves(*self.parameters["moves"])
        found = skills.posterior(likelihood.cells, right, start, step)
        return likelihood.cells, found


class Likelihood:
    def __init__(self, sheet: Sheet, timing: Timing | None) -> None:
        self.cells = Cells.of(sheet)
        self.curves = practice_curves(self.cells.position)
        self.speeds = timing and [one[self.cells.order, None] for one in timing.speeds(sheet)]

    def start(self, given: Parameters) -> tuple[Floats, Floats]:
        """Starting skill's chances times each run's likelihood of its speed; and without it."""
        prior = np.exp(BUMPS @ given["shape"] - SKILLS**2 / 3)
        prior /= prior.sum()
        if not self.speeds:
            return np.tile(prior, (len(self.cells.order), 1)), prior
        gap, variance = self._speed_gap(given)
        return prior * np.exp(-0.5 * gap**2 / variance) / np.sqrt(variance), prior

    def _speed_gap(self, given: Parameters) -> tuple[Floats, Floats]:
        assert self.speeds
        (speed, doubt), (mean, lean, log_spread) = self.speeds, given["speed"]
        return speed - mean - lean * SKILLS, doubt + np.exp(2 * log_spread)

    def _shift(self, given: Parameters) -> Floats:
        return self.curves @ given["practice"] + self.cells.repeated * given["repeat"]

    def chances(self, given: Parameters) -> tuple[Floats, Floats]:
        cells = self.cells
        slope = np.exp(given["log_slope"])[cells.item]
        guess = np.where(np.isnan(cells.guess), given["floor"], cells.guess)
        return skills.chances(slope, slope * self._shift(given) + given["ease"][cells.item], guess)

    def with_gradient(self, given: Parameters) -> tuple[float, Parameters]:
        cells, items = self.cells, len(given["ease"])
        start, prior = self.start(given)
        knows, right = self.chances(given)
        step = skills.moves(*given["moves"])
        found = skills.posterior(cells, right, start, step)

        wrongs, rights = np.split(cells.totals @ found.skills, 2)
        surprise = (rights - (wrongs + rights) * right) / right
        by_log_odds = surprise * knows
        pull = by_log_odds.sum(axis=1, dtype=float)
        slope = np.exp(given["log_slope"])[cells.item]
        by_slope = slope * (by_log_odds @ SKILLS.astype(np.float32) + pull * self._shift(given))
        by_floor = surprise.sum(axis=1, dtype=float) @ np.isnan(cells.guess)
        first = found.skills[: len(start)].astype(float)
        nudged = (skills.moves(*(given["moves"] + nudge)) for nudge in 1e-6 * np.eye(4))
        gradient = {
            "ease": np.bincount(cells.item, pull, items),
            "log_slope": np.bincount(cells.item, by_slope, items),
            "shape": (first.sum(axis=0) - len(first) * prior) @ BUMPS,
            "practice": (pull * slope) @ self.curves,
            "repeat": np.array([(pull * slope) @ cells.repeated]),
            "floor": by_floor / (1 - given["floor"]),
            "moves": np.array([((one - step) * found.moves_gradient).sum() for one in nudged])
            * 1e6,
            "speed": np.zeros(3),
        }
        if self.speeds:
            gap, variance = self._speed_gap(given)
            weighted = first * gap / variance
            by_spread = (weighted * gap - first) / variance * np.exp(2 * given["speed"][2])
            gradient["speed"][:] = weighted.sum(), weighted.sum(axis=0) @ SKILLS, by_spread.sum()
        return found.log_likelihood, gradient

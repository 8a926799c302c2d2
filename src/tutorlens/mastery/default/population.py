"""The learners of one topic, and the likelihood of their answers with skill integrated out:

    P(right) = guess + (1 - guess) * sigmoid(slope * (skill + practice + repeat gain) + ease)

The starting skills may have any smooth distribution. Skill then wanders or leaps, which is how
learners come to learn at different rates.
"""

from dataclasses import dataclass

import numpy as np

from tutorlens.mastery.default import skills
from tutorlens.mastery.default.skills import BUMPS, SKILLS, Cells, Posterior
from tutorlens.mastery.default.speed_link import speed_terms, tilted
from tutorlens.mastery.default.timing import Timing, practice_curves
from tutorlens.mastery.sheet import Floats, Sheet

Parameters = dict[str, Floats]


@dataclass(frozen=True, eq=False)
class Population:
    """`parameters` holds:

    - `ease`, `log_slope`: for each item.
    - `shape`: the bumps on the log-density of starting skill.
    - `practice` (over `practice_curves`), `repeat`, and `floor` (guessing on open questions).
    - `moves`: the arguments of `skills.moves`.
    """

    parameters: Parameters
    errors: Parameters
    """Rough standard errors, which are used for the items only."""
    item_priors: dict[str, tuple[Floats, float]]
    """The centres and the spread of `ease` and of `log_slope`, learnt from the items together."""
    timing: Timing | None
    speed_link: Floats | None
    fixed_order: bool

    @property
    def shares_a_gain(self) -> bool:
        return bool(self.parameters["practice"].any())

    def posterior(self, sheet: Sheet) -> tuple[Cells, Posterior]:
        """What each run's answers and speed say of its skills."""
        likelihood = Likelihood(sheet)
        start = starting_skills(self.parameters)
        if self.timing is not None and self.speed_link is not None:
            terms = speed_terms(self.timing, sheet)[likelihood.cells.order]
            start = tilted(start, terms, self.speed_link)
        return likelihood.cells, likelihood.posterior(self.parameters, start)


def starting_skills(given: Parameters) -> Floats:
    chances = np.exp(BUMPS @ given["shape"] - SKILLS**2 / 3)
    return chances / chances.sum()


class Likelihood:
    def __init__(self, sheet: Sheet) -> None:
        self.cells = Cells.of(sheet)
        self.curves = practice_curves(self.cells.position)

    def posterior(self, given: Parameters, start: Floats) -> Posterior:
        step = skills.moves(*given["moves"])
        return skills.posterior(self.cells, self.chances(given)[1], start, step)

    def _shift(self, given: Parameters) -> Floats:
        return self.curves @ given["practice"] + self.cells.repeated * given["repeat"]

    def chances(self, given: Parameters) -> tuple[Floats, Floats]:
        cells = self.cells
        slope = np.exp(given["log_slope"])[cells.item]
        guess = np.where(np.isnan(cells.guess), given["floor"], cells.guess)
        return skills.chances(slope, slope * self._shift(given) + given["ease"][cells.item], guess)

    def with_gradient(self, given: Parameters) -> tuple[float, Parameters]:
        cells, items = self.cells, len(given["ease"])
        prior = starting_skills(given)
        knows, right = self.chances(given)
        step = skills.moves(*given["moves"])
        found = skills.posterior(cells, right, prior, step)

        wrongs, rights = np.split(cells.totals @ found.skills, 2)
        surprise = (rights - (wrongs + rights) * right) / right
        by_log_odds = surprise * knows
        pull = by_log_odds.sum(axis=1, dtype=float)
        slope = np.exp(given["log_slope"])[cells.item]
        by_slope = slope * (by_log_odds @ SKILLS.astype(np.float32) + pull * self._shift(given))
        by_floor = surprise.sum(axis=1, dtype=float) @ np.isnan(cells.guess)
        first = found.skills[: len(cells.order)].astype(float)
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
        }
        return found.log_likelihood, gradient

"""How starting skill goes with a learner's speed.

The link may bend, since the quickest learners are often the best and the guessers both. It is
fitted after the skills and cannot change them: a joint fit explains odd speeds by inventing skills.
"""

import numpy as np
from scipy.optimize import minimize

from tutorlens.mastery.default.skills import BUMPS, SKILLS
from tutorlens.mastery.default.timing import Timing
from tutorlens.mastery.sheet import Floats, Sheet

_KNOTS = np.linspace(-2.4, 2.4, 5)
_SKILL_TERMS = np.column_stack([SKILLS, SKILLS**2 / 8, BUMPS])
_SPREAD = np.full((2 + len(_KNOTS), _SKILL_TERMS.shape[1]), 0.4)
_SPREAD[:2, :2] = [[0.5, 1.5], [1.5, 0.5]]


def speed_terms(timing: Timing, sheet: Sheet) -> Floats:
    """(runs, terms): a constant, the standardised speed, and its nearness to each knot."""
    speed = (timing.likely_speeds(sheet)[0] / timing.speed_sd).clip(-3, 3)
    nearness = np.exp(-0.5 * ((speed[:, None] - _KNOTS) / 0.8) ** 2)
    return np.column_stack([np.ones(len(speed)), speed, nearness])


def tilted(prior: Floats, terms: Floats, link: Floats) -> Floats:
    """The chances of each starting skill for each run, given its speed."""
    tilt = terms @ link @ _SKILL_TERMS.T
    chances = prior * np.exp(tilt - tilt.max(axis=1, keepdims=True))
    return chances / chances.sum(axis=1, keepdims=True)


def fit_link(prior: Floats, terms: Floats, likelihood: Floats, centre: Floats | None) -> Floats:
    """`likelihood` is that of each run's answers at each starting skill."""
    expected = np.zeros(_SPREAD.shape) if centre is None else centre

    def cost(flat: Floats) -> tuple[float, Floats]:
        strayed = flat.reshape(_SPREAD.shape)
        before = tilted(prior, terms, expected + strayed * _SPREAD)
        joint = before * likelihood + 1e-200
        total = joint.sum(axis=1, keepdims=True)
        gradient = terms.T @ (joint / total - before) @ _SKILL_TERMS
        return flat @ flat / 2 - np.log(total).sum(), (strayed - gradient * _SPREAD).ravel()

    found = minimize(cost, np.zeros(_SPREAD.size), jac=True, method="L-BFGS-B", tol=3e-5)
    return expected + found.x.reshape(_SPREAD.shape) * _SPREAD

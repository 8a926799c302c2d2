"""The paper's Bellman equation, solved by backward induction. `curves` holds one step of it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from tutorlens.mastery.paper import curves
from tutorlens.mastery.paper.curves import Floats, Places, Stage
from tutorlens.mastery.paper.model import Belief
from tutorlens.mastery.paper.settings import Problem
from tutorlens.progress import Progress, silent


@dataclass(frozen=True, eq=False)
class Solved:
    """The states after one number of answers."""

    stage: Stage
    problem: Problem
    later: tuple[Floats, Places, Floats]  # the next stage's knots, starts and gaps
    boundaries: Floats  # (answers + 1,) in log(gamma / time limit)

    @property
    def answers(self) -> int:
        return int(self.stage.answers)

    def continuing(self, gammas: ArrayLike) -> Floats:
        """The value of asking again, (right answers, gammas). No gamma may be below the prior's."""
        xs = np.array([math.log(gamma / self.problem.time_limit) for gamma in np.ravel(gammas)])
        values = np.empty((self.answers + 1, len(xs)))
        curves.continuing(self.stage, *self.later, xs, values)
        return np.maximum(values, 0)

    def values(self, gammas: ArrayLike) -> Floats:
        return np.minimum(self.continuing(gammas), self.problem.cap)


def sweep(
    prior: Belief, problem: Problem, answers: int, error: float, progress: Progress = silent
) -> Iterator[Solved]:
    """Each stage from `answers` down to 0, with values right to about `error`."""
    discount = problem.discount
    # Cutting the future off, and drawing a curve loosely, both count less with each discount.
    horizon = answers + 1 + max(1, math.ceil(math.log(min(0.1, 30 * error)) / math.log(discount)))
    tolerance = error * (1 - discount) ** 1.5
    lowest = math.log(prior.gamma / problem.time_limit)
    knots = np.zeros((horizon + 2, 4))
    knots[:, 0] = lowest
    starts = np.arange(horizon + 3)
    for asked in range(horizon, -1, -1):
        progress("Solving", 1 - (asked / horizon) ** 2)
        stage = Stage(prior.alpha, prior.beta, prior.n, float(asked), problem.threshold, discount)
        later = knots, starts, np.empty(asked + 2)
        curves.integrate(stage, *later)
        loose = tolerance / max(discount ** max(0, asked - answers), tolerance * 100)
        room, starts = 2 * int(starts[-1]) + 64 * (asked + 1), np.empty(asked + 2, np.int64)
        while not curves.trace(stage, *later, lowest, loose, knots := np.empty((room, 4)), starts):
            room *= 4
        if asked <= answers:
            yield Solved(stage, problem, later, knots[starts[:-1], 0])


def continuing_value(
    prior: Belief, problem: Problem, *, error: float = 3e-7, progress: Progress = silent
) -> float:
    """The first term of the Bellman equation's minimum, at the prior."""
    return next(sweep(prior, problem, 0, error, progress)).continuing(prior.gamma).item()


def stopping_table(
    prior: Belief, problem: Problem, answers: int, *, progress: Progress = silent
) -> tuple[tuple[float, ...], ...]:
    """Row k, place c: stop after k answers with c right if the total time is below this."""
    lowest = math.log(prior.gamma / problem.time_limit)
    rows = [
        tuple((prior.gamma * np.expm1(np.minimum(solved.boundaries - lowest, 500))).tolist())
        for solved in sweep(prior, problem, answers, 1e-5, progress)
    ]
    return tuple(reversed(rows))

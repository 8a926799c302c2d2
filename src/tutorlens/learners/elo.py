"""Elo ratings over a whole log, as a tutor would have kept them."""

from math import isnan

import numpy as np

from tutorlens.learners.records import elo_step, kernel, sigmoid
from tutorlens.learners.timeline import Codes, Floats


def elo_skill(learner: Codes, difficulty: Floats, correct: Floats, guess: Floats) -> Floats:
    """Each learner's rating before each row. Rows whose `correct` is NaN leave it alone."""
    before = np.zeros(len(learner))
    _rate_learners(learner.copy(), difficulty, correct, guess, before)
    return before


def elo_difficulty(
    learner: Codes, item: Codes, correct: Floats, period: Codes, *, periods: int, items: int
) -> Floats:
    """(periods, items) ratings as each period began, from first answers in time order."""
    moves = np.zeros((periods + 1, items))
    learners = np.zeros((learner.max(initial=0) + 1, 2))
    _rate_items(learner, item, correct, period, learners, np.zeros((items, 2)), moves)
    return moves[:-1].cumsum(axis=0)


@kernel
def _rate_learners(
    learner: Codes, difficulty: Floats, correct: Floats, guess: Floats, before: Floats
) -> None:
    skill = answers = 0.0
    for row in range(len(learner)):
        if row and learner[row] != learner[row - 1]:
            skill = answers = 0.0
        before[row] = skill
        if not isnan(correct[row]):
            expected = guess[row] + (1 - guess[row]) * sigmoid(skill - difficulty[row])
            skill += elo_step(answers) * (correct[row] - expected)
            answers += 1


@kernel
def _rate_items(
    learner: Codes,
    item: Codes,
    correct: Floats,
    period: Codes,
    learners: Floats,
    items: Floats,
    moves: Floats,
) -> None:
    """`learners` and `items` hold a rating and a count of answers for each."""
    for row in range(len(learner)):
        who, what = learner[row], item[row]
        miss = correct[row] - sigmoid(learners[who, 0] - items[what, 0])
        move = -elo_step(items[what, 1]) * miss
        learners[who, 0] += elo_step(learners[who, 1]) * miss
        items[what, 0] += move
        moves[period[row] + 1, what] += move
        learners[who, 1] += 1
        items[what, 1] += 1

"""Spaced repetition as flashcard programs do it: baselines for a whole course."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tutorlens.model import equations as eq
from tutorlens.policies.choosing import Policy
from tutorlens.policies.histories import Histories

Floats = NDArray[Any]
_DAY = 86_400.0
_LEITNER_WAITS = np.array([4, 8, 16, 32, 64])
"""Questions, for each box."""

# FSRS-6 with py-fsrs's defaults: these weights, 90% retention, and steps of 1 and 10 minutes.
_W = (
    0.212, 1.2931, 2.3065, 8.2956, 6.4133, 0.8334, 3.0194, 0.001, 1.8722, 0.1666, 0.796,
    1.4835, 0.0614, 0.2629, 1.6483, 0.6014, 1.8729, 0.5425, 0.0912, 0.0658, 0.1542,
)  # fmt: skip
_FIRST_STEP, _SECOND_STEP, _REVIEW, _RELEARNING = range(4)
_CARD = [(name, float) for name in ("shown", "at", "stability", "difficulty", "stage", "due")]


def leitner() -> Policy:
    return Policy("leitner", "Using Leitner boxes", _lowest_due_box)


def fsrs(learners: int, items: int) -> Policy:
    """It follows its learners from question to question, so it serves one rollout."""
    return Policy("fsrs", "Using FSRS", _Cards(learners, items))


def _due_then_new(histories: Histories, overdue: Floats, rank: Floats) -> Floats:
    """The due item of the highest `rank`; or else a new one; or else the soonest due."""
    new = histories.learners.field(eq.ITEM, eq.SHOWN) == 0
    score = np.where(new, 0, np.where(overdue >= 0, 1e12 + rank, overdue))
    score = np.where(histories.eligible, score, -np.inf)
    return score == score.max(axis=1, keepdims=True)


def _lowest_due_box(histories: Histories) -> Floats:
    learners = histories.learners
    box = np.minimum(learners.field(eq.ITEM, eq.STREAK).astype(int), len(_LEITNER_WAITS) - 1)
    between = learners.records[:, :1, eq.SHOWN] - learners.field(eq.ITEM, eq.STEP)
    overdue = between - _LEITNER_WAITS[box]
    return _due_then_new(histories, overdue, overdue - 1e6 * box)


class _Cards:
    def __init__(self, learners: int, items: int) -> None:
        self.cards = np.zeros((learners, items), _CARD)

    def __call__(self, histories: Histories) -> Floats:
        learners, cards = histories.learners, self.cards
        who, at = np.nonzero(learners.field(eq.ITEM, eq.SHOWN) > cards["shown"][histories.row])
        record, place = learners.records[who, learners.slots[who, at, eq.ITEM]], histories.row[who]
        cards[place, at] = reviewed(
            cards[place, at], record[:, eq.LAST] > 0, record[:, eq.SHOWN_AT]
        )
        overdue = learners.now[:, None] - cards["due"][histories.row]
        return _due_then_new(histories, overdue, overdue)


def new_cards(count: int) -> Floats:
    return np.zeros(count, _CARD)


def reviewed(cards: Floats, right: Floats, now: Floats) -> Floats:
    """FSRS cards after the rating Good where `right`, and otherwise Again."""
    new, rating = cards["shown"] == 0, np.where(right, 3, 1)
    stability, difficulty = (np.where(new, 1, cards[name]) for name in ("stability", "difficulty"))
    days = np.where(new, 0, (now - cards["at"]) // _DAY)
    lost = 1 - (1 + (0.9 ** (-1 / _W[20]) - 1) * days / stability) ** -_W[20]
    same_day = np.exp(_W[17] * (rating - 3 + _W[18])) * stability ** -_W[19]
    recalled = 1 + np.exp(_W[8]) * (11 - difficulty) * stability ** -_W[9] * np.expm1(lost * _W[10])
    lapsed = np.minimum(
        _W[11] * difficulty ** -_W[12] * ((stability + 1) ** _W[13] - 1) * np.exp(lost * _W[14]),
        stability / np.exp(_W[17] * _W[18]),
    )
    stability = np.select(
        [new, days < 1, right],
        [np.take(_W, rating - 1), stability * np.maximum(same_day, right), stability * recalled],
        lapsed,
    ).clip(0.001)

    def first_difficulty(rating: Any) -> Floats:
        return _W[4] - np.exp(_W[5] * (rating - 1)) + 1

    moved = difficulty - _W[6] * (rating - 3) * (10 - difficulty) / 9
    moved = _W[7] * first_difficulty(4) + (1 - _W[7]) * moved
    learning = cards["stage"] < _REVIEW
    stage = np.where(
        right,
        np.where(cards["stage"] == _FIRST_STEP, _SECOND_STEP, _REVIEW),
        np.where(learning, _FIRST_STEP, _RELEARNING),
    )
    waits = [60, 600, np.round(stability).clip(1, 36_500) * _DAY, 600]
    after = new_cards(len(cards))
    after["shown"], after["at"], after["stage"] = cards["shown"] + 1, now, stage
    after["stability"], after["due"] = stability, now + np.choose(stage, waits)
    after["difficulty"] = np.where(new, first_difficulty(rating), moved).clip(1, 10)
    return after

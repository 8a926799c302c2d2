"""One answer's effect on a decision. Plain `math`, so that `step` and `apply` share these lines."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tutorlens.mastery.paper.model import chance_of_mastery, speed_credit
from tutorlens.mastery.rule import CONTINUE, MASTERED, NOT_YET


class Terms(NamedTuple):
    """A rule's numbers, apart from its table."""

    alpha: float
    beta: float
    n: float
    gamma: float
    time_limit: float
    threshold: float
    level_off: float
    level_off_answers: float


Evidence = tuple[float, float, float, float, float]
"""Answers, right answers, total seconds, expected score, answers in a row that barely moved it."""

_LONGEST_TOTAL = 1e200


def tally(terms: Terms, answers: float, right: float, seconds: float) -> Evidence:
    """The evidence of these totals, with the levelling-off test starting afresh."""
    credit = speed_credit(terms.n + answers, terms.time_limit / (terms.gamma + seconds))
    score = (terms.alpha + right) / (terms.alpha + terms.beta + answers) * credit
    return answers, right, seconds, score, 0.0


def add_answer(terms: Terms, evidence: Evidence, correct: bool, seconds: float) -> Evidence:
    """`seconds` is NaN where it is missing."""
    answers, right, total, score, steady = evidence
    if math.isnan(seconds):
        # The one time that leaves the estimate of the learner's speed, n / gamma, as it was.
        seconds = (terms.gamma + total) / (terms.n + answers)
    answers, right, total, moved, _ = tally(
        terms, answers + 1, right + correct, min(total + seconds, _LONGEST_TOTAL)
    )
    return answers, right, total, moved, steady + 1 if abs(moved - score) < terms.level_off else 0.0


def judge(terms: Terms, stop_below: Sequence[float], evidence: Evidence) -> int:
    """The decision. `stop_below` is the rule's table, row after row."""
    answers, right, total, score, steady = evidence
    place = answers * (answers + 1) / 2 + right
    in_table = place < len(stop_below)
    if in_table and total < stop_below[int(place)]:
        return MASTERED
    level = steady >= terms.level_off_answers
    # The table's boundary closes in on the threshold, which therefore takes over past its end.
    if score >= terms.threshold and (level or not in_table):
        return MASTERED
    return NOT_YET if level else CONTINUE


def probability(terms: Terms, evidence: Evidence) -> float:
    answers, right, total, _, _ = evidence
    return chance_of_mastery(
        terms.alpha + right,
        terms.beta + (answers - right),
        terms.n + answers,
        terms.time_limit / (terms.gamma + total),
        terms.threshold,
    )

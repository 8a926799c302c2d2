"""The rewards that judge a choice. A new reward is one function and one entry in `REWARDS`."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from tutorlens.errors import InputError
from tutorlens.log.answer_log import AnswerLog
from tutorlens.model.equations import SITTING_BREAK
from tutorlens.model.sequences import Floats, Places, Sequences, logged_numbers


@dataclass(frozen=True)
class RewardInputs:
    """What a reward may look at. It gives a number for each row of `line`."""

    log: AnswerLog
    line: Sequences
    log_end: float
    time_limit: float | None


@dataclass(frozen=True)
class Reward:
    name: str
    label: str  # the object of a sentence: "would raise accuracy"
    unit: Literal["points", "percent", "items", "items a minute", "plain"]
    observe: (
        Callable[[RewardInputs], Floats] | None
    )  # NaN where it has no value; None: only modelled
    needs: tuple[str, ...] = ()
    bounded: bool = True  # lies in [0, 1]
    ratio: bool = False  # the choice sways whether it has a value: average it where it has one
    delayed: bool = False  # depends on what the tutor does next
    learning: bool = False
    same_within: float | None = 0.01  # None where the unit is unknown: it then follows the spread
    expected: Callable[[Floats, Floats, float], Floats] | None = None
    """By the learner model: from the chance of a right answer, the mean log seconds if wrong and if
    right, and the time limit. A regression adds to it, or stands in for it."""


def _correct(after: RewardInputs) -> Floats:
    return after.line.correct


def log_time(seconds: Floats) -> Floats:
    return np.log1p(1000 * seconds)


def _log_time(after: RewardInputs) -> Floats:
    return log_time(np.exp(after.line.log_seconds))


def _score(after: RewardInputs) -> Floats:
    """Right answers earn 1 - time / limit, down to 0 (Klinkenberg et al. 2011)."""
    assert after.time_limit is not None
    return after.line.correct * np.maximum(1 - np.exp(after.line.log_seconds) / after.time_limit, 0)


def _expected_log_time(chance: Floats, log_seconds: Floats, _limit: float) -> Floats:
    return np.log(1000) + (1 - chance) * log_seconds[..., 0] + chance * log_seconds[..., 1]


def _expected_score(chance: Floats, log_seconds: Floats, limit: float) -> Floats:
    return chance * np.maximum(1 - np.exp(log_seconds[..., 1]) / limit, 0)


def _next_correct(after: RewardInputs) -> Floats:
    return _correct_at(after.line, after.line.next_attempt)


def _next_probe(after: RewardInputs) -> Floats:
    line = after.line
    probes = np.flatnonzero(line.probe & line.answered)
    following = np.append(probes, -1)[np.searchsorted(probes, np.arange(len(line)), "right")]
    return _correct_at(line, np.where(line.learner[following] == line.learner, following, -1))


def _correct_at(line: Sequences, rows: Places) -> Floats:
    return np.where(rows >= 0, line.correct[rows], np.nan)


def _continued(after: RewardInputs) -> Floats:
    line, answers = after.line, after.log.answers
    following = line.place + 1
    if after.log.has("copy"):
        originals = np.append(np.flatnonzero(~answers["copy"].to_numpy()), answers.height)
        following = originals[np.searchsorted(originals, following)]
    later = answers.select(pl.col("learner").to_physical(), "time")[
        np.minimum(following, answers.height - 1)
    ]
    went_on = (following < answers.height) & (later["learner"].to_numpy() == line.learner)
    went_on &= later["time"].to_numpy() - line.time <= SITTING_BREAK
    # Near the end of the log, keeping only those seen to go on would flatter the rate.
    return np.where(line.time > after.log_end - SITTING_BREAK, np.nan, went_on)


def _column(name: str, after: RewardInputs) -> Floats:
    return logged_numbers(after.log, name, after.line.place)


_TIMED = ("response_time",)
REWARDS = {
    reward.name: reward
    for reward in (
        Reward("correct", "accuracy", "points", _correct),
        Reward(
            "log_time",
            "response time",
            "percent",
            _log_time,
            _TIMED,
            bounded=False,
            same_within=0.02,
            expected=_expected_log_time,
        ),
        Reward(
            "score", "the speed-accuracy score", "points", _score, _TIMED, expected=_expected_score
        ),
        Reward(
            "next_correct",
            "accuracy when the item returns",
            "points",
            _next_correct,
            ratio=True,
            delayed=True,
            learning=True,
        ),
        Reward(
            "gain",
            "lasting learning",
            "items",
            None,
            ("time",),
            bounded=False,
            delayed=True,
            learning=True,
            same_within=0.002,
        ),
        Reward(
            "gain_per_minute",
            "lasting learning a minute",
            "items a minute",
            None,
            ("time",),
            bounded=False,
            delayed=True,
            learning=True,
            same_within=0.01,
        ),
        Reward(
            "next_probe",
            "accuracy on the next probe",
            "points",
            _next_probe,
            ("probe",),
            ratio=True,
            delayed=True,
            learning=True,
        ),
        Reward(
            "continued", "the chance of carrying on", "points", _continued, ("time",), delayed=True
        ),
    )
}


def reward_of(name: str, numeric_columns: Collection[str]) -> Reward:
    if name in REWARDS:
        return REWARDS[name]
    if name in numeric_columns:
        observe = partial(_column, name)
        return Reward(name, name, "plain", observe, bounded=False, same_within=None)
    raise InputError(
        f"There is no reward {name!r}. Choose among {', '.join(REWARDS)}, or name a column of the "
        "log that holds only numbers."
    )

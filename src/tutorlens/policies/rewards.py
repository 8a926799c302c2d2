"""The rewards that judge a choice. A new reward is one function and one entry in `REWARDS`."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from tutorlens.errors import InputError
from tutorlens.learners.timeline import SITTING_BREAK, Floats, Places, Timeline, logged_numbers
from tutorlens.log.answer_log import AnswerLog


@dataclass(frozen=True)
class Aftermath:
    """What a reward may look at. It gives a number for each row of `line`."""

    log: AnswerLog
    line: Timeline
    log_end: float
    time_limit: float | None


@dataclass(frozen=True)
class Reward:
    name: str
    label: str  # the object of a sentence: "would raise accuracy"
    unit: Literal["points", "percent", "items", "plain"]
    observe: Callable[[Aftermath], Floats] | None  # NaN where it has no value; None: only modelled
    needs: tuple[str, ...] = ()
    bounded: bool = True  # lies in [0, 1]
    ratio: bool = False  # the choice sways whether it has a value: average it where it has one
    delayed: bool = False  # depends on what the tutor does next
    learning: bool = False
    same_within: float | None = 0.01  # None where the unit is unknown: it then follows the spread
    model_error: float = 0.045
    """The least error allowed where a model stands in for data, in standard deviations."""


def _correct(after: Aftermath) -> Floats:
    return after.line.correct


def _log_time(after: Aftermath) -> Floats:
    return np.log1p(1000 * np.exp(after.line.log_seconds))


def _score(after: Aftermath) -> Floats:
    """Right answers earn 1 - time / limit, down to 0 (Klinkenberg et al. 2011)."""
    assert after.time_limit is not None
    return after.line.correct * np.maximum(1 - np.exp(after.line.log_seconds) / after.time_limit, 0)


def _next_correct(after: Aftermath) -> Floats:
    return _correct_at(after.line, after.line.next_attempt)


def _next_probe(after: Aftermath) -> Floats:
    line = after.line
    probes = np.flatnonzero(line.probe & line.answered)
    following = np.append(probes, -1)[np.searchsorted(probes, np.arange(len(line)), "right")]
    return _correct_at(line, np.where(line.learner[following] == line.learner, following, -1))


def _correct_at(line: Timeline, rows: Places) -> Floats:
    return np.where(rows >= 0, line.correct[rows], np.nan)


def _continued(after: Aftermath) -> Floats:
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


def _column(name: str, after: Aftermath) -> Floats:
    return logged_numbers(after.log, name, after.line)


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
            model_error=0.06,
        ),
        Reward("score", "the speed-accuracy score", "points", _score, _TIMED, model_error=0.06),
        Reward(
            "next_correct",
            "accuracy when the item returns",
            "points",
            _next_correct,
            ratio=True,
            delayed=True,
            learning=True,
            model_error=0.12,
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
        return Reward(
            name, name, "plain", observe, bounded=False, same_within=None, model_error=0.12
        )
    raise InputError(
        f"There is no reward {name!r}. Choose among {', '.join(REWARDS)}, or name a column of the "
        "log that holds only numbers."
    )

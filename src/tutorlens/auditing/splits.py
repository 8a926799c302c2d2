"""Groups of scored rows: the values of `--by`, and the arms of an experiment."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tutorlens.auditing.settings import Plan
from tutorlens.errors import InputError
from tutorlens.log.answer_log import AnswerLog

MOST_SPLITS = 60
PERIODS = 4
_NO_VALUE = "(empty)"


def split_labels(log: AnswerLog, plan: Plan) -> pl.Series:
    """Each row's value of `--by`, as text."""
    by = plan.settings.by
    assert by is not None
    if by in plan.census.columns:
        values = (log.answers if log.has(by) else log.extra)[by]
        text = values.cast(str)
        return (text.str.strip_suffix(".0") if values.dtype.is_float() else text).fill_null(
            _NO_VALUE
        )
    if by == "period":
        # Equal spans of the calendar, so that every shard cuts at the same moments.
        edges = np.linspace(plan.census.log_start, plan.census.log_end, PERIODS + 1)[:-1]
        names = [f"from {np.datetime64(int(edge), 's')}".replace("T", " ") for edge in edges]
        return pl.Series(names).gather(np.searchsorted(edges[1:], log.answers["time"], "right"))
    moment = (log.answers["time"] * 1000).cast(pl.Int64).cast(pl.Datetime("ms"))
    return moment.dt.truncate({"day": "1d", "week": "1w", "month": "1mo"}[by]).dt.date().cast(str)


def distinct_labels(log: AnswerLog, plan: Plan) -> set[str]:
    return set(split_labels(log, plan).unique().head(MOST_SPLITS + 1))


def require_few_splits(labels: set[str], by: str) -> None:
    if len(labels) > MOST_SPLITS or by == "learner":
        raise InputError(
            f"--by {by} makes too many groups: the limit is {MOST_SPLITS}, each of many learners. "
            "Split by a coarser column, or by period."
        )


def masks(labels: pl.Series, places: NDArray[np.integer]) -> dict[str, NDArray[np.bool_]]:
    own = labels.gather(places)
    return {
        label: (own == label).fill_null(False).to_numpy() for label in own.unique().drop_nulls()
    }


def randomised_arms(log: AnswerLog) -> set[str] | None:
    """The arms, or None where some learner is in two of them, so that they are no experiment."""
    if not log.has("arm"):
        return set()
    pairs = log.answers.select("learner", "arm").drop_nulls().unique()
    return None if pairs["learner"].is_duplicated().any() else set(pairs["arm"].unique())

"""Groups of scored rows: the values of `--by`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tutorlens.auditing.settings import CALENDAR_SPLITS, Plan
from tutorlens.errors import InputError
from tutorlens.log.answer_log import AnswerLog
from tutorlens.model.equations import SITTING_BREAK

MOST_SPLITS = 60
PERIODS = 4
_NO_VALUE, _NO_PREVIOUS = "(empty)", "(first row)"
_SETTLED_BEFORE = ("topic", "arm", "probe", "role")
_CHOSEN = ("item", "options", "direction", "propensity", "item_rating")
_VISIT = ("learner", "topic")


@dataclass(frozen=True)
class Survey:
    """How the values of `--by` lie over one shard's practice rows."""

    labels: set[str]
    by_item: pl.DataFrame  # the distinct topic, item, label
    by_position: Sequence[pl.DataFrame]  # the distinct position, label, for each way of counting
    changes: int  # from a learner's row to their next in the topic
    quick_changes: int  # those within one half hour of the clock
    quick_steps: int  # the rows that follow another so soon
    rows: int


def split_labels(log: AnswerLog, plan: Plan) -> pl.Series:
    """Each row's group."""
    labels = _values(log, plan)
    if not plan.split_by_previous:
        return labels
    previous = pl.col("label").shift(fill_value=_NO_PREVIOUS).over(_VISIT)
    return log.answers.select(*_VISIT, label=labels).select(previous).to_series()


def _values(log: AnswerLog, plan: Plan) -> pl.Series:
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


def survey_split(log: AnswerLog, plan: Plan) -> Survey:
    label, count = pl.col("label"), pl.int_range(pl.len())
    rows = (
        log.answers.select(
            *_VISIT,
            "item",
            "role",
            label=_values(log, plan),
            half_hour=pl.col("time") // SITTING_BREAK if log.has("time") else 0,
            in_log=count.over("learner"),
            in_topic=count.over(_VISIT),
        )
        .filter(role="practice")
        .with_columns(
            changed=label != label.shift().over(_VISIT),
            quick=pl.col("half_hour").diff().over(_VISIT) == 0,
        )
    )
    return Survey(
        labels=set(rows["label"].unique().head(MOST_SPLITS + 1)),
        by_item=rows.select(pl.col("topic", "item").cast(str), label).unique(),
        by_position=[rows.select(label, position=way).unique() for way in ("in_log", "in_topic")],
        changes=int(rows["changed"].sum()),
        quick_changes=int((rows["changed"] & rows["quick"]).sum()),
        quick_steps=int(rows["quick"].sum()),
        rows=rows.height,
    )


def with_fair_split(plan: Plan, surveys: Sequence[Survey]) -> Plan:
    """A group must not depend on the row's choice: the tutor would be judged on the items that
    made the group, and the policy on all of them."""
    by = plan.settings.by
    if len(set().union(*(one.labels for one in surveys))) > MOST_SPLITS or by == "learner":
        raise InputError(
            f"--by {by} makes too many groups: the limit is {MOST_SPLITS}, each of many learners. "
            "Split by a coarser column, or by period."
        )
    if by in _SETTLED_BEFORE or (by in CALENDAR_SPLITS and by not in plan.census.columns):
        return plan
    changes = sum(one.changes for one in surveys)
    by_item = pl.concat(one.by_item for one in surveys).unique()
    divides_topics = by_item.n_unique(["topic", "label"]) > by_item["topic"].n_unique()
    follows_item = by in _CHOSEN or by_item.n_unique(["topic", "item"]) == by_item.height
    # Where each learner keeps to one group's items, the default method's policies do so too.
    if divides_topics and follows_item and (changes or plan.settings.method == "paper"):
        raise InputError(
            f"--by {by} follows from the question that the tutor chose, so each group would set "
            "some of the tutor's choices against all of a policy's. Split by something that was "
            f"settled before the question, or audit within each value with --column topic={by}."
        )
    by_sitting = not any(one.quick_changes for one in surveys) and (
        2 * sum(one.quick_steps for one in surveys) > sum(one.rows for one in surveys)
    )
    by_position = any(
        pl.concat(shards).unique()["position"].is_unique().all()
        for shards in zip(*(one.by_position for one in surveys), strict=True)
    )
    if not changes or by_sitting or by_position:
        return plan
    note = (
        f"{by} changes from one question to the next, and so may follow from the tutor's choice or "
        f"from the answer. Each row is therefore grouped by {by} on the learner's previous row."
    )
    return replace(plan, split_by_previous=True, notes=(*plan.notes, note))


def masks(labels: pl.Series, places: NDArray[np.integer]) -> dict[str, NDArray[np.bool_]]:
    own = labels.gather(places)
    return {
        label: (own == label).fill_null(False).to_numpy() for label in own.unique().drop_nulls()
    }

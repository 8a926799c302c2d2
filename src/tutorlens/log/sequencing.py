"""The whole-learner stage: put each learner's answers in order, and count repeats once.

It needs all the rows of a learner, and none of any other.
"""

from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tutorlens.errors import InputError
from tutorlens.log.cells import blanked, quoted
from tutorlens.log.mapping import Plan
from tutorlens.log.pooling import Whole
from tutorlens.log.rows import EXTRA, RowCounts
from tutorlens.log.values import ROLE

_COARSE_TIES = 0.2
"""A clock that gives this share of different answers the same time cannot tell them apart."""

_TIED = "share their time with another answer, and keep the file's order"
_UNTIMED = "have no time, and take that of the answer before"

Listing = Literal["oldest first", "newest first", "mixed"]
Columns = dict[str, pl.Series]
"""A table that is rearranged column by column, so that memory never holds it twice."""


def in_order(
    columns: Columns, tally: RowCounts, plan: Plan, whole: Whole, *, clocked: bool
) -> Columns:
    """Sort and clean `columns` in place, into enums. Unless `clocked`, `time` only sorts."""
    _keep(columns, columns["topic"].is_not_null(), tally, "no topic")
    if "parent" in columns:
        _unnest(columns, tally, plan)
    if "answer_id" in columns:
        voided = columns["answer_id"].is_in(list(tally.voided)).fill_null(False)
        _keep(columns, ~voided, tally, "voided")
        _merge_repeats(columns, tally, plan)
    columns["learner"] = as_enum(columns["learner"])
    _take(columns, _by_learner(columns["learner"].to_physical().to_numpy()))
    numbered = "order" in columns and not whole.pooled(columns["order"].has_nulls(), any)
    if "time" in columns and columns["time"].has_nulls():
        _place_untimed(columns, tally, numbered)
    if "order" in columns and "time" not in columns:
        _keep(columns, columns["order"].is_not_null(), tally, "no time")
    if clock := next((name for name in ("time", "order") if name in columns), None):
        _settle_ties(columns, clock, tally, plan, whole, _sort_by_clock(columns, clock, whole))
    if not clocked:
        del columns["time"], tally.noted[_TIED], tally.noted[_UNTIMED]
    _mark_copies(columns, tally, plan, whole)
    if "unanswered" in columns:
        _mark_first_showings(columns, tally)
    if plan.stamps_answer and "time" in columns and "response_time" in columns:
        _time_the_questions(columns, tally, plan)
    columns.pop("order", None)
    for name, column in columns.items():
        if name.startswith(EXTRA):
            columns[name] = column.cast(pl.String) if column.dtype == pl.Categorical else column
        elif column.dtype == pl.Categorical or (name == "learner" and tally.dropped["no time"]):
            columns[name] = as_enum(column)
    return columns


def as_enum(labels: pl.Series) -> pl.Series:
    """The labels that occur, sorted. Only the distinct ones are ever compared as text."""
    codes = labels.to_physical()
    used = codes.unique().drop_nulls()
    text = used.cat.to(labels.dtype).cast(pl.String)
    enum = pl.Enum(text.sort())
    if used.is_empty():
        return labels.cast(enum)
    ranks = np.zeros(int(used.to_numpy().max()) + 1, np.uint32)
    ranks[used.gather(text.arg_sort()).to_numpy()] = np.arange(len(used))
    physical = pl.Series([], dtype=enum).to_physical().dtype
    return pl.Series(labels.name, ranks).cast(physical).gather(codes).cat.to(enum)


def _select(columns: Columns, value: pl.Expr) -> pl.Series:
    return pl.DataFrame(columns).select(value).to_series()


def _take(columns: Columns, places: NDArray[np.uint32] | None) -> None:
    if places is not None:
        chosen, names = pl.Series(places), list(columns)
        # Polars gathers a frame's columns at once. Two at a time keeps the copies small.
        for first in range(0, len(names), 2):
            pair = pl.DataFrame({name: columns[name] for name in names[first : first + 2]})
            columns.update(pair.rechunk()[chosen].to_dict())


def _keep(columns: Columns, rows: pl.Series, tally: RowCounts, reason: str) -> None:
    if not rows.all():
        # One input row may have become several, one for each of its topics.
        lost = columns["row"].filter(~rows).unique()
        for name in columns:
            columns[name] = columns[name].filter(rows)
        partly = columns["row"].filter(columns["row"].is_in(lost.implode()))
        tally.dropped[reason] += len(lost) - partly.n_unique()


def note_rows(columns: Columns, rows: pl.Series, tally: RowCounts, what: str) -> None:
    """Count rows of the input, each of which may be here once for each of its topics."""
    tally.noted[what] += columns["row"].filter(rows).n_unique()


def _unnest(columns: Columns, tally: RowCounts, plan: Plan) -> None:
    """Where a whole and its parts both carry the score, only one of them is the answer."""
    parent = pl.col("parent")
    if plan.layout.nesting == "keep parts":
        own, others = (
            pl.col("item").cast(pl.String),
            parent.filter(parent != pl.col("item").cast(pl.String)),
        )
    else:
        own, others = parent, pl.col("answer_id") if "answer_id" in columns else parent.head(0)
    doubled = _select(columns, own.is_in(others.implode()).over("learner").fill_null(False))
    _keep(columns, ~doubled, tally, "repeated row")
    del columns["parent"]


def _merge_repeats(columns: Columns, tally: RowCounts, plan: Plan) -> None:
    """The rows of one answer become its first row, once in each of their topics."""
    # DataShop has no ids, and its stamps may be too coarse to tell two answers apart.
    alike = ["correct", "response_time"] if plan.topic_separator else []
    same = [name for name in ("learner", "item", "answer_id", *alike) if name in columns]
    before = columns["row"].n_unique()
    for name in columns.keys() & {"row", "order", "time"}:
        first = (
            pl.when(pl.col("answer_id").is_null()).then(name).otherwise(pl.first(name).over(same))
        )
        columns[name] = _select(columns, first)
    del columns["answer_id"]
    tally.dropped["repeated row"] += before - columns["row"].n_unique()
    _keep(
        columns,
        _select(columns, pl.struct("row", "topic").is_first_distinct()),
        tally,
        "repeated row",
    )


def _time_the_questions(columns: Columns, tally: RowCounts, plan: Plan) -> None:
    """From when each answer was given to when its question was shown."""
    time, took = pl.col("time"), pl.col("response_time")
    if plan.layout.running_durations:
        # By its duration, such a retry began well before the last try had ended.
        runs_on = (took > took.shift()) & (took > time.diff() + took.shift() / 2)
        own = pl.when(runs_on).then(took.diff()).otherwise(took)
        columns["response_time"] = _select(columns, own.over("learner", "item"))
    took = took.fill_null(0)
    if plan.layout.bundles and "order" in columns:
        bundled = _select(columns, pl.len().over("learner", "order") > 1)
        note_rows(
            columns, bundled, tally, "were asked in a bundle, and have its mean response time"
        )
        took = took.cum_sum(reverse=True).over("learner", "order", "time")
    columns["time"] = _select(columns, time - took)
    # Rounded stamps can put a question before the one that it followed.
    columns["time"] = _select(columns, time.cum_max().over("learner"))


def _by_learner(codes: NDArray[np.unsignedinteger]) -> NDArray[np.uint32] | None:
    """A stable sort's places, or None if all is in order. Sorting packed numbers is fastest."""
    if np.all(codes[1:] >= codes[:-1]):
        return None
    packed = codes.astype(np.uint64)
    packed <<= np.uint64(32)
    packed |= np.arange(len(codes), dtype=np.uint32)
    packed.sort()
    return packed.astype(np.uint32)


def _place_untimed(columns: Columns, tally: RowCounts, numbered: bool) -> None:
    """Where a learner's other rows are in order, a row without a time takes its neighbour's."""
    time = pl.col("time")
    filled = time.forward_fill().backward_fill()
    if numbered:
        placed = filled.over("learner", order_by="order")
    else:
        placed = pl.when((filled.diff() >= 0).all()).then(filled).otherwise(time).over("learner")
    missing = columns["time"].is_null()
    columns["time"] = _select(columns, placed)
    note_rows(columns, missing & columns["time"].is_not_null(), tally, _UNTIMED)
    _keep(columns, columns["time"].is_not_null(), tally, "no time")


def _sort_by_clock(columns: Columns, clock: str, whole: Whole) -> Listing:
    """Sort each learner's rows, and say how the input listed them."""
    learner, when = columns["learner"].to_physical().to_numpy(), columns[clock].to_numpy()
    same = learner[1:] == learner[:-1]
    steps = [np.count_nonzero(step(when[1:], when[:-1]) & same) for step in (np.less, np.greater)]
    if steps[0]:
        by_time = np.argsort(when).astype(np.uint32)
        grouped = _by_learner(learner[by_time])
        del learner, when, same
        _take(columns, by_time if grouped is None else by_time[grouped])
    falls, rises = whole.pooled(np.array(steps))
    # One step back may be a row that was added late.
    return "oldest first" if not falls else "mixed" if rises or falls == 1 else "newest first"


def _settle_ties(
    columns: Columns, clock: str, tally: RowCounts, plan: Plan, whole: Whole, listing: Listing
) -> None:
    """Order a learner's answers that share a time, and drop those that are the same answer."""
    learner, when = columns["learner"].to_physical().to_numpy(), columns[clock].to_numpy()
    follows = np.zeros(len(when) + 1, bool)
    follows[1:-1] = (when[1:] == when[:-1]) & (learner[1:] == learner[:-1])
    if not whole.pooled(follows.any(), any):
        return
    places = np.flatnonzero(follows[1:] | follows[:-1]).astype(np.uint32)
    content = [name for name in columns if name != "row" and not name.startswith(EXTRA)]
    ties = pl.DataFrame({name: columns[name].gather(places) for name in ("row", *content)})
    ties = ties.with_columns(place=places, tie=np.cumsum(~follows[places], dtype=np.uint32))
    ties = ties.sort("tie", "row", pl.col("topic").cast(pl.String))
    ties = ties.with_columns(repeat=~pl.struct(content).is_first_distinct())
    repeats = int(ties["repeat"].sum())
    different = ties.select(
        pl.struct(pl.selectors.exclude("row", "place", "repeat", "topic")).n_unique()
    ).item()
    in_seconds = clock != "time" or np.any(when[:1000] % 60) or np.any(when % 60)
    in_seconds, tied, answers = whole.pooled(
        np.array([in_seconds, different - ties["tie"].n_unique(), len(when) - repeats])
    )
    coarse = not in_seconds or tied > _COARSE_TIES * answers
    del learner, when
    keys: list[str | pl.Expr] = ["tie"]
    if clock == "order" and coarse and listing != "oldest first":
        raise InputError(
            f"Column {quoted(plan.recipes['order'])} gives many of a learner's answers the same "
            "number, so it is not their order. Add --column order= to take the rows as they come."
        )
    if plan.layout.order_per_topic and "order" in columns:
        keys += [pl.col("topic").cast(pl.String), "order"]
    elif clock == "time" and "order" in columns:
        # A count that starts again in each sitting would interleave the sittings of one day.
        again = ~pl.struct("tie", "order").is_first_distinct() & ~pl.col("repeat")
        if plan.topic_separator:
            again &= pl.col("row").is_first_distinct()
        keys.append(pl.when(~again.any().over("tie")).then("order"))
    elif coarse and clock == "time":
        tally.noted[_TIED] += ties.filter(pl.col("row").n_unique().over("tie") > 1)[
            "row"
        ].n_unique()
    if plan.layout.row_per_topic:
        ties = ties.with_columns(pl.col("topic").cast(pl.String))
        keys.append("topic")
    elif "response_time" in columns and not coarse and not plan.stamps_answer:
        # Of two questions shown within one tick, the first must have been answered at once.
        keys.append("response_time")
    keys.append(-pl.col("row") if listing == "newest first" else "row")
    ties = ties.sort(keys, nulls_last=True, maintain_order=True)
    if coarse:
        # Two honest answers can look alike, unless an id or a precise duration says otherwise.
        sure = [pl.lit(False)]
        if "order" in columns and clock == "time":
            sure.append(pl.col("order").is_not_null())
        if "response_time" in columns:
            sure.append((pl.col("response_time") * 10).round(6) % 1 != 0)
        ties = ties.with_columns(pl.col("repeat") & pl.any_horizontal(sure).fill_null(False))
    everyone = np.arange(len(follows) - 1, dtype=np.uint32)
    everyone[places] = ties["place"].to_numpy()
    if not ties["place"].is_sorted():
        _take(columns, everyone)
    first = np.ones(len(everyone), bool)
    first[places] = ~ties["repeat"].to_numpy()
    _keep(columns, pl.Series(first), tally, "repeated row")


def _mark_copies(columns: Columns, tally: RowCounts, plan: Plan, whole: Whole) -> None:
    """The rows of one answer tie, and so have come to follow one another."""
    same = ["row"] if plan.topic_separator else []
    same += ["order"] if plan.layout.row_per_topic and "order" in columns else []
    if same:
        again = pl.any_horizontal(pl.col(name).diff() == 0 for name in same).fill_null(False)
        for name in ("learner", "item"):
            again &= pl.col(name) == pl.col(name).shift()
        if whole.pooled((copy := _select(columns, again)).any(), any):
            columns["copy"] = copy
            several = copy | copy.shift(-1, fill_value=False)
            note_rows(columns, several, tally, "count in more than one topic")


def _mark_first_showings(columns: Columns, tally: RowCounts) -> None:
    first = pl.struct("learner", "topic", "item").is_first_distinct()
    shown = _select(columns, first & pl.col("unanswered") & (pl.col("role") == "practice"))
    del columns["unanswered"]
    columns["role"] = _select(columns, pl.when(shown).then(pl.lit("study", ROLE)).otherwise("role"))
    columns["correct"] = blanked(columns["correct"], shown)
    note_rows(columns, shown, tally, "first showed an item with its answer, and count as study")

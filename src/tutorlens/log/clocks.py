"""Tell a clock from a column that only looks like one.

Such a column may still put a learner's answers in order, but its gaps are no delays.
"""

import numpy as np
import polars as pl

from tutorlens.errors import InputError
from tutorlens.log.cells import quoted
from tutorlens.log.layouts import OWN
from tutorlens.log.mapping import Plan
from tutorlens.log.pooling import Whole

_LONGEST_RUN = 120_000_000
"""Seconds, about four years and a whole number of minutes. A later time is a date."""
_IN_ORDER = 0.7
"""Of a learner's steps in a shuffled file, half go forwards. With sessions of four, 0.75 do."""
_AT_THE_START = 0.2
"""A clock that was set back begins again within this share of its range."""
_FEWEST_STEPS = 3
"""An answer or two can fall within one tick of any clock."""
_ALMOST_ALL = 0.9
_TIME = pl.col("time")


def judged(answers: pl.DataFrame, plan: Plan, whole: Whole) -> tuple[pl.DataFrame, str | None]:
    """The rows with a `time` that sorts each learner's, and why it is no clock if it is none."""
    # A few rows nearly always show that the time moves, which spares a look at the rest.
    if _stands_still(answers.head(20_000), whole, 0) and _stands_still(
        answers, whole, _FEWEST_STEPS
    ):
        return answers, "never moves from one of a learner's answers to the next"
    if plan.layout is not OWN or whole.pooled((answers["time"] > _LONGEST_RUN).any(), any):
        return answers, None
    if _restarts(answers, plan, whole):
        return _sessions_in_turn(answers, plan, whole), (
            "starts again with each session, and the gaps between sessions are unknown"
        )
    if plan.time_unit is None and _counts(answers, whole):
        return answers, "counts answers or sittings, unless --time-unit says otherwise"
    return answers, None


def _stands_still(answers: pl.DataFrame, whole: Whole, fewest_steps: int) -> bool:
    spans = answers.group_by("learner").agg(moves=_TIME.max() > _TIME.min(), rows=pl.len())
    moving, steps = _sums(spans, whole, pl.col("moves"), pl.col("rows") - 1)
    return not moving and steps >= fewest_steps


def first_rows(answers: pl.DataFrame, whole: Whole, count: int = 200_000) -> pl.DataFrame:
    """Those among the input's first `count`, from every shard."""
    start = whole.pooled(answers["row"].head(1), pl.concat).min()
    return whole.pooled(answers.filter(pl.col("row") < start + count), _in_input_order)


def _in_input_order(shares: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(shares).sort("row", maintain_order=True)


def _sums(frame: pl.DataFrame, whole: Whole, *flags: pl.Expr) -> list[int]:
    counts = frame.select(flag.sum().alias(str(place)) for place, flag in enumerate(flags))
    return whole.pooled(np.array(counts.row(0))).tolist()


def _session(answers: pl.DataFrame) -> pl.Expr:
    """Each row's session, numbered in the order of the file. It ends where the time falls."""
    if "session" in answers.columns:
        return pl.col("row").min().over("learner", "session").rank("dense").over("learner")
    return (_TIME.forward_fill().diff() < 0).fill_null(False).cum_sum().over("learner")


def _restarts(answers: pl.DataFrame, plan: Plan, whole: Whole) -> bool:
    step = _TIME.diff().over("learner")
    if "session" not in answers.columns:
        falls, rises = _sums(answers, whole, step < 0, step > 0)
        if not falls or rises < _IN_ORDER * (falls + rises):
            return False
    # An export that was sent twice goes back to its start too.
    rows = answers.drop_nulls("time").unique(
        ["learner", "time", "item", "correct"], keep="first", maintain_order=True
    )
    rows = rows.with_columns(sitting=_session(rows))
    start, end = pl.col("start"), pl.col("end")
    early = start - start.min() <= _AT_THE_START * (end.max() - start.min())
    # Null for a learner's first sitting, which cannot be a second start.
    overlaps = pl.when(end.shift().is_not_null()).then(early & (start < end.cum_max().shift()))
    sittings = (
        rows.group_by("learner", "sitting")
        .agg(start=_TIME.min(), end=_TIME.max())
        .sort("start", "end")
        .select(again=overlaps.over("learner"))
    )
    again, later = _sums(sittings, whole, pl.col("again"), pl.col("again").is_not_null())
    if 2 * again <= later:
        return False
    if "session" in answers.columns:
        return True
    # A file that is sorted by item or by topic also goes back, though its clock runs on.
    same_item = (pl.col("item") == pl.col("item").shift()).over("learner")
    massed, steps = _sums(rows, whole, same_item, same_item.is_not_null())
    if 2 * massed > steps:
        return False
    if "response_time" not in rows.columns:
        return True
    took = pl.col("response_time")
    overlap = (_TIME.diff() < pl.min_horizontal(took, took.shift()) / 2).over("learner")
    return _sums(rows.sort("time", "row"), whole, overlap)[0] > again / 2


def _sessions_in_turn(answers: pl.DataFrame, plan: Plan, whole: Whole) -> pl.DataFrame:
    session = _session(answers)
    returns = falls = 0
    rows = answers.with_columns(sitting=session)
    if "session" in answers.columns:
        back = pl.col("sitting").diff().over("learner") < 0
        step = _TIME.diff().over("learner", "session")
        returns, falls, rises = _sums(rows, whole, back, step < 0, step > 0)
        if returns + falls > (1 - _ALMOST_ALL) * rises:
            session = _by_number(answers, plan, whole)
    if not returns + falls:
        # The file's order places the rows that lack a time, too.
        first = pl.col("row").min().over("learner", "sitting", "time", "item", "correct")
        place = pl.when(_TIME.is_null()).then("row").otherwise(first).cast(pl.Float64)
        return rows.with_columns(time=place).drop("sitting")
    return answers.with_columns(_TIME + session.cast(pl.Float64) * _LONGEST_RUN)


def _by_number(answers: pl.DataFrame, plan: Plan, whole: Whole) -> pl.Expr:
    """For a file whose own order says nothing."""
    name = pl.col("session").cast(pl.String)
    shape = name.str.replace_all("[0-9]+", "0")
    if _sums(answers, whole, shape.n_unique().over("learner") > 1)[0]:
        raise InputError(
            f"Column {quoted(plan.recipes['time'])} starts again with each "
            f"{quoted(plan.recipes['session'])}, and neither the rows nor the names show which "
            "came first. Number them, or sort the rows as they were answered."
        )
    padded = name.str.extract_all("[0-9]+").list.eval(pl.element().str.zfill(20))
    return padded.list.join(" ").rank("dense").over("learner")


def _counts(answers: pl.DataFrame, whole: Whole) -> bool:
    """Whole numbers that rise by one, for each learner or through the log."""
    if _sums(answers, whole, _TIME % 1 != 0)[0]:
        return False
    step = _TIME.sort().diff().over("learner")
    ones, steps = _sums(answers, whole, step == 1, step > 0)
    first = first_rows(answers.select("row", "time"), whole).unique("row")["time"].drop_nulls()
    through = first.is_unique().all() and (first.sort().diff() == 1).sum() > len(first) / 2
    return through or ones > _ALMOST_ALL * steps

"""One row for each learner: the arm that they were given, and what followed."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from tutorlens.errors import InputError
from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.cells import listed, quoted
from tutorlens.log.times import EPOCH
from tutorlens.model.equations import SITTING_BREAK

WEEK = 7 * 86_400.0
_TRUTHS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


@dataclass(frozen=True)
class Outcome:
    name: str
    label: str
    unit: Literal["points", "items", "minutes", "questions", "plain"]
    lower_is_better: bool = False


OUTCOMES = {
    one.name: one
    for one in (
        Outcome("test", "the test", "points"),
        Outcome("probes", "the probes", "points"),
        Outcome("items_right", "items right", "items"),
        Outcome("minutes", "minutes", "minutes", lower_is_better=True),
        Outcome("questions", "questions", "questions", lower_is_better=True),
        Outcome("reached_test", "the share tested", "points"),
        Outcome("practice_accuracy", "practice accuracy", "points"),
    )
}
LEARNING = ("test", "probes")

ANSWERED = pl.col("correct").is_not_null()
TESTED = (pl.col("role") == "test") & ANSWERED
PRACTISED = (pl.col("role") == "practice") & ANSWERED
ITEM = pl.col("topic").to_physical().cast(pl.Int64) * 2**32 + pl.col("item").to_physical()
MEASURED = {"test": TESTED, "probes": PRACTISED & pl.col("probe")}


def marked_rows(log: AnswerLog) -> pl.DataFrame:
    """The log's rows with every optional column that is needed here, and `after` the split."""
    absent = {
        "arm": pl.lit(None, pl.String),
        "probe": pl.lit(False),
        "copy": pl.lit(False),
        "time": pl.lit(None, pl.Float64),
        "response_time": pl.lit(None, pl.Float64),
    }
    rows = log.answers.with_columns(**{name: absent[name] for name in absent if not log.has(name)})
    return rows.with_columns(after=since_first(pl.col("arm").is_not_null()))


def since_first(condition: pl.Expr) -> pl.Expr:
    """True from each learner's first row that meets the condition."""
    return condition.cum_sum().over("learner") > 0


def learner_outcomes(rows: pl.DataFrame) -> pl.DataFrame:
    """For each learner with rows after the split, in the log's order. Null where not measured."""
    rows = rows.filter("after", ~pl.col("copy"))
    correct, arm, time = pl.col("correct"), pl.col("arm").drop_nulls(), pl.col("time")
    learners = rows.group_by("learner", maintain_order=True).agg(
        arm=arm.first().cast(pl.String),
        switched=arm.n_unique() > 1,
        entered=time.first(),
        finished=time.filter(TESTED).last(),
        **{name: correct.filter(among).mean() for name, among in MEASURED.items()},
        questions=PRACTISED.sum().cast(pl.Float64),
        reached_test=TESTED.any().cast(pl.Float64),
        practice_accuracy=correct.filter(PRACTISED).mean(),
        pretested=TESTED.first() & PRACTISED.any() & TESTED.last(),
    )
    items = item_scores(rows, "test").group_by("learner").agg(items_right=pl.col("score").sum())
    learners = beside(beside(learners, items), _minutes(rows))
    minutes = pl.col("minutes")
    return learners.with_columns(
        pl.when(minutes.max() > 0).then(minutes.fill_null(0)),
        reached_test=pl.when(pl.col("reached_test").max() > 0).then("reached_test"),
    )


def beside(learners: pl.DataFrame, more: pl.DataFrame) -> pl.DataFrame:
    return learners.join(more, on="learner", how="left", maintain_order="left")


def item_scores(rows: pl.DataFrame, outcome: str) -> pl.DataFrame:
    """Each learner's share right of each item that measured them."""
    return (
        rows.filter("after", ~pl.col("copy"), MEASURED[outcome])
        .group_by("learner", item=ITEM, maintain_order=True)
        .agg(score=pl.col("correct").mean(), answers=pl.len())
    )


def _minutes(rows: pl.DataFrame) -> pl.DataFrame:
    """A row lasts until the next of its sitting, and at least as long as its response."""
    response = pl.col("response_time")
    response = response.fill_null(response.mean().over("learner")).fill_null(response.mean())
    gap = -pl.col("time").diff(-1).over("learner")
    seconds = pl.max_horizontal(pl.when(gap <= SITTING_BREAK).then(gap), response)
    return (
        rows.filter(pl.col("role") != "test")
        .select("learner", minutes=seconds.clip(0, SITTING_BREAK) / 60)
        .group_by("learner")
        .sum()
    )


def find_column(log: AnswerLog, name: str) -> pl.Series | None:
    """By the input's name for it or by ours, and failing that in any case."""
    ours = {yours: log.answers[one] for one, yours in log.origin.columns.items() if log.has(one)}
    columns = log.answers.to_dict() | ours | log.extra.to_dict()
    folded = {key.casefold(): column for key, column in columns.items()}
    return columns.get(name, folded.get(name.casefold()))


def own_outcome(log: AnswerLog, rows: pl.DataFrame, name: str) -> pl.DataFrame | None:
    """The mean of a user's column after the split, as `own`. None if `name` is one of ours."""
    cells = find_column(log, name)
    # A column called `test` beside test rows is what marks them.
    if name in OUTCOMES and (cells is None or (name == "test" and (rows["role"] == name).any())):
        return None
    if cells is None:
        numeric = [one.name for one in log.extra if one.dtype.is_numeric()]
        raise InputError(
            f"There is no outcome {quoted(name)}. --outcome takes a column of numbers, or one of "
            f"ours: {listed([*numeric, *OUTCOMES], 30)}."
        )
    if not cells.dtype.is_numeric():
        text = cells.cast(pl.String)
        cells = text.str.to_lowercase().replace(_TRUTHS).cast(pl.Float64, strict=False)
        if len(unread := text.filter(cells.is_null()).drop_nulls()):
            raise InputError(
                f"Column {quoted(name)} holds {quoted(unread[0])}, and --outcome needs numbers."
            )
    own = pl.col("own")
    return (
        rows.with_columns(own=cells.cast(pl.Float64))
        .filter("after", ~pl.col("copy"))
        .group_by("learner")
        .agg(own.filter(own.is_finite()).mean())
    )


def arrivals_a_week(learners: pl.DataFrame) -> float | None:
    """None without dates, or where everyone began within a few days."""
    entered = np.sort(learners["entered"].drop_nulls().to_numpy())
    if len(entered) < 2 or entered[0] < EPOCH[0] or entered[-1] - entered[0] < WEEK / 2:
        return None
    weeks = (entered[-1] - entered[0]) / WEEK
    overall = (len(entered) - 1) / weeks
    lately = np.count_nonzero(entered > (entered[0] + entered[-1]) / 2) / (weeks / 2)
    # A log opens with everyone who was already there, and they will not arrive again.
    return float(lately if lately < overall / 2 else overall)


def weeks_to_test(learners: pl.DataFrame) -> float:
    waits = (learners["finished"] - learners["entered"]).drop_nulls().to_numpy()
    return float(np.median(waits)) / WEEK if len(waits) else 0.0

"""What a log holds, with the exploratory tables of the audit paper (its section 3.5).

The tables cover the rows that were asked, in practice or in a test. None holds a learner's id.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tutorlens.log.answer_log import ROLES, AnswerLog, Origin
from tutorlens.log.cells import listed
from tutorlens.workers.threads import local_workers

PERCENTILES = (10, 20, 30, 40, 50, 60, 70, 80, 90, 95)
_SPREAD = {"min": 0.0, "q1": 0.25, "median": 0.5, "q3": 0.75, "p95": 0.95, "max": 1.0}
_FEWEST_FOR_CORRELATION = 5
_ALMOST_ALL = 0.95
_FEWEST_FIRST_ATTEMPTS = 20
_FIRST_ATTEMPT_SAMPLE = 100_000
_RARE_ITEMS, _RARE_ANSWERS = 500, 20
_WITHOUT = {
    "topic": "all items are one pool",
    "time": "rows are taken in their order, and forgetting cannot be seen",
    "response_time": "no log_time or score reward, and no mastery by score",
    "options": "every question counts as open",
    "probe": "no next_probe reward",
    "propensity": "the tutor's chances are estimated",
}


@dataclass(frozen=True, repr=False)
class Description:
    log: Mapping[str, Any]
    origin: Origin
    roles: Mapping[str, int]
    absent: Mapping[str, str]
    """Each optional column that the log lacks, and what follows."""
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    tables: Mapping[str, pl.DataFrame]
    """Each begins with `topic`, the largest first.

    - `topics`: `answers`, `learners`, `items`, `accuracy`.
    - `items`: `item`, `answers`, `difficulty` (the share of wrong answers).
    - `item_difficulty`, `answers_per_learner`: `min`, `q1`, `median`, `q3`, `p95`, `max`. With
      several topics, the second begins with a row over all of them, whose `topic` is null.
    - `difficulty_and_volume`: `median_answers` an item, and `rank_correlation` (may be null).
    - `response_times`, if the log has them: `p10` to `p90` and `p95`, in seconds.
    - `directions`, if the log has them: `direction`, `answers`, `accuracy`.
    """


def describe(log: AnswerLog) -> Description:
    with local_workers() as beside:
        exploring = beside.submit(exploratory_tables, log)
        summary, first = log.summary(), _first_attempts(log)
        tables = exploring.result()
    return Description(
        summary,
        log.origin,
        {role: int((log.answers["role"] == role).sum()) for role in ROLES},
        {
            column: effect
            for column, effect in _WITHOUT.items()
            if not log.has(column) or (column == "topic" and log.names(column) == ["all"])
        },
        log.notes,
        tuple(_warnings(first, tables)),
        tables,
    )


def _first_attempts(log: AnswerLog) -> pl.DataFrame:
    """Whether each answer is a learner's `first` row for its item. A long log is sampled."""
    answers = log.answers.select("learner", "topic", "item", "role", "correct")
    if (stride := answers.height // _FIRST_ATTEMPT_SAMPLE) > 1:
        learner = answers["learner"].to_physical().to_numpy()
        chosen = np.arange(len(log.names("learner"))) % stride == 0
        answers = answers.filter(chosen[learner])
    first = pl.struct("learner", "topic", "item").is_first_distinct()
    return answers.select("role", "correct", first=first).drop_nulls("correct")


def _warnings(attempts: pl.DataFrame, tables: Mapping[str, pl.DataFrame]) -> list[str]:
    warnings = []
    first = attempts.filter("first", pl.col("role") == "practice")["correct"]
    if len(first) >= _FEWEST_FIRST_ATTEMPTS and first.sum() >= _ALMOST_ALL * len(first):
        warnings.append(
            f"{first.sum() / len(first):.0%} of first attempts at an item are right. They may be "
            "study trials, in which the answer was shown: mark those with --study COLUMN=VALUE."
        )
    sizes = tables["topics"].join(
        tables["difficulty_and_volume"], on="topic", maintain_order="left"
    )
    rare = sizes.filter(pl.col("items") >= _RARE_ITEMS, pl.col("median_answers") < _RARE_ANSWERS)
    if rare.height:
        warnings.append(
            f"Most items in {listed(rare['topic'], 3)} have under {_RARE_ANSWERS} answers, too few "
            "to judge each. Audit their templates or groups: --column item=COLUMN."
        )
    return warnings


def exploratory_tables(log: AnswerLog) -> dict[str, pl.DataFrame]:
    """See `Description.tables`."""
    asked = log.answers.select(
        pl.selectors.by_name(
            "topic", "item", "learner", "correct", "response_time", "direction", "copy",
            require_all=False,
        )
    )  # fmt: skip
    if asked["correct"].has_nulls():
        asked = asked.filter(pl.col("correct").is_not_null())
    cell = ["topic", "item", *(["direction"] if log.has("direction") else [])]
    cells = asked.group_by(cell).agg(answers=pl.len(), right=pl.sum("correct"))
    answers, accuracy = pl.sum("answers"), pl.sum("right") / pl.sum("answers")
    items = cells.group_by("topic", "item").agg(answers, difficulty=1 - accuracy)
    items = items.sort("topic", "item")
    learners = asked.group_by("topic", "learner").len("answers")
    topics = (
        cells.group_by("topic")
        .agg(answers, items=pl.n_unique("item"), accuracy=accuracy)
        .join(learners.group_by("topic").len("learners"), on="topic")
        .sort(["answers", "topic"], descending=[True, False])
    )
    volume = pl.corr("difficulty", "answers", method="spearman").round(12).fill_nan(None)
    tables = {
        "topics": topics.select("topic", "answers", "learners", "items", "accuracy"),
        "items": items,
        "item_difficulty": items.group_by("topic").agg(_spread("difficulty")),
        "difficulty_and_volume": items.group_by("topic").agg(
            median_answers=pl.median("answers"),
            rank_correlation=pl.when(pl.len() >= _FEWEST_FOR_CORRELATION).then(volume),
        ),
        "answers_per_learner": learners.group_by("topic").agg(_spread("answers")),
    }
    if log.has("response_time"):
        tables["response_times"] = _response_times(asked)
    if log.has("direction"):
        by_direction = cells.drop_nulls("direction").group_by("topic", "direction")
        tables["directions"] = by_direction.agg(answers, accuracy=accuracy).sort("direction")
    for name, table in tables.items():
        table = topics.select("topic").join(table, on="topic", maintain_order="left_right")
        tables[name] = table.cast({pl.selectors.enum(): pl.String})
    if topics.height > 1:
        once = (
            asked.filter(~pl.col("copy")).group_by("learner").len("answers")
            if log.has("copy")
            else learners
        )
        overall = once.group_by("learner").agg(answers).select(_spread("answers"))
        tables["answers_per_learner"] = pl.concat(
            [
                overall.select(pl.lit(None, pl.String).alias("topic"), pl.all()),
                tables["answers_per_learner"],
            ]
        )
    return tables


def _spread(column: str) -> list[pl.Expr]:
    return [pl.quantile(column, share, "linear").alias(name) for name, share in _SPREAD.items()]


def _response_times(asked: pl.DataFrame) -> pl.DataFrame:
    timed = asked.select("topic", "response_time").drop_nulls()
    times = timed.group_by("topic").agg("response_time")
    # One sort serves all the percentiles of a topic.
    ordered = [np.sort(seconds.to_numpy()) for seconds in times["response_time"]]
    figures = np.zeros((len(ordered), len(PERCENTILES)))
    for row, seconds in zip(figures, ordered, strict=True):
        places = np.array(PERCENTILES) / 100 * (len(seconds) - 1)
        low, high = seconds[np.floor(places).astype(int)], seconds[np.ceil(places).astype(int)]
        row[:] = low + (high - low) * (places % 1)
    percentiles = pl.from_numpy(figures, [f"p{share}" for share in PERCENTILES], orient="row")
    return times.select("topic").hstack(percentiles)

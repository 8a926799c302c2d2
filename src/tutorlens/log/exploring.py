"""The exploratory tables of the audit paper (its section 3.5), for every topic.

They cover the rows that were asked, in practice or in a test. None holds a learner's id.
"""

import numpy as np
import polars as pl

from tutorlens.log.answer_log import AnswerLog

PERCENTILES = (10, 20, 30, 40, 50, 60, 70, 80, 90, 95)
_SPREAD = {"min": 0.0, "q1": 0.25, "median": 0.5, "q3": 0.75, "p95": 0.95, "max": 1.0}
_FEWEST_FOR_CORRELATION = 5


def exploratory_tables(log: AnswerLog) -> dict[str, pl.DataFrame]:
    """See `CheckResult.tables`."""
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

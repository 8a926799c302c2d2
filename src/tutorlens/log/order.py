"""Tell a fixed sequence of questions, such as an exam, from a tutor that chooses."""

import polars as pl

from tutorlens.log.answer_log import AnswerLog

LEAST_LEARNERS = 3
_SHARE_IN_ORDER = 0.95


def fixed_order(log: AnswerLog) -> set[str]:
    """The topics whose learners all get the same items in the same order."""
    steps = (
        log.answers.lazy()
        .filter(pl.col("role") == "practice")
        .select("learner", "topic", "item")
        .with_columns(place=pl.int_range(pl.len()).over("learner", "topic"))
    )
    usual = pl.col("item").mode().sort().first().over("topic", "place")
    topics = (
        steps.with_columns(agrees=pl.col("item") == usual)
        .group_by("topic", "learner")
        .agg(pl.col("agrees").all())
        .group_by("topic")
        .agg(pl.col("agrees").mean(), pl.len())
        .filter(pl.col("agrees") >= _SHARE_IN_ORDER, pl.col("len") >= LEAST_LEARNERS)
    )
    return set(topics.collect()["topic"])

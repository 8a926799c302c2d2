"""Logs of whole learners, cut from a log and joined again."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tutorlens.log.answer_log import AnswerLog

SHARD_ROWS = 150_000
LEAST_ROWS_TO_SHARE = 20_000


def shard_count(rows: int, width: int) -> int:
    """Enough to bound each task's memory, and to give each of `width` workers as many."""
    return -(-rows // (SHARD_ROWS * width)) * width if rows > LEAST_ROWS_TO_SHARE else 1


def split_log(log: AnswerLog, parts: int) -> list[AnswerLog]:
    """About equal runs of whole learners. The first carries the log's counts and notes."""
    if parts <= 1:
        return [log]
    learner = log.answers["learner"].to_physical()
    cuts = learner.search_sorted(learner.gather(np.arange(parts) * len(learner) // parts))
    shards = [
        AnswerLog(_own_learners(log.answers[begin:end]), log.extra[begin:end])
        for begin, end in pairwise([*cuts.unique().sort(), len(learner)])
    ]
    shards[0] = replace(log, answers=shards[0].answers, extra=shards[0].extra)
    return shards


def keep_rows(log: AnswerLog, rows: NDArray[np.bool_]) -> AnswerLog:
    extra = log.extra.filter(rows) if log.extra.width else log.extra
    return AnswerLog(_own_learners(log.answers.filter(rows)), extra)


def join_logs(shards: Sequence[AnswerLog]) -> AnswerLog:
    """One log from shards that share no learner. It does not depend on how they were cut."""
    enums = {
        column: pl.Enum(sorted(set().union(*(shard.names(column) for shard in shards))))
        for column, dtype in shards[0].answers.schema.items()
        if isinstance(dtype, pl.Enum) and column != "role"
    }
    answers = pl.concat(
        shard.answers.with_columns(
            pl.col(name).cast(str).cast(kind) for name, kind in enums.items()
        )
        for shard in shards
    )
    order = np.argsort(answers["learner"].to_physical().to_numpy(), kind="stable")
    extra = pl.concat((shard.extra for shard in shards), how="vertical_relaxed")
    return AnswerLog(answers[order], extra[order] if extra.width else extra)


def _own_learners(answers: pl.DataFrame) -> pl.DataFrame:
    """Without the other shards' names, which would make each shard cost as much as the whole."""
    names = answers["learner"].unique().sort().cast(str)
    return answers.with_columns(pl.col("learner").cast(str).cast(pl.Enum(names)))

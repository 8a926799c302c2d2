"""A shard's answers beside what the model believed of them, and sums that add up over shards."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tutorlens.items.hindsight import beliefs, skill_from_other_items
from tutorlens.log.answer_log import AnswerLog
from tutorlens.model import equations as eq
from tutorlens.model.batch import BatchModel
from tutorlens.model.sequences import Sequences
from tutorlens.workers.tasks import Pending, Workers, on_each, shared

FEWEST_LEARNERS = 30
"""With fewer, an item or a topic is unchecked."""
# Twelve times the expected time: beyond it, the learner had left the screen.
_MOST_LOG_SLOWNESS = 2.5


@dataclass(frozen=True)
class Evidence:
    answers: pl.DataFrame
    """A row an answer, in each learner's order. `item` and `topic` are places in the catalogue.

    `attempt` and `opportunity` count the learner's earlier rows in the item and in the topic.
    """
    pairs: pl.DataFrame
    """A row for each learner and item, with `level` and `level_variance` from other items."""


@dataclass(frozen=True)
class Shards:
    """The `Evidence` of a whole log, wherever it is held."""

    workers: Workers
    parts: Sequence[Pending]

    def each(self, task: Callable[..., Any], *arguments: Any) -> list[Any]:
        sent = [shared(self.workers, one) for one in arguments]
        return on_each(self.workers, task, self.parts, *sent)

    def total(
        self, task: Callable[..., pl.DataFrame], keys: Sequence[str], *arguments: Any
    ) -> pl.DataFrame:
        """The sum of the frames that `task` gives, by `keys`."""
        parts = pl.concat(self.each(task, *arguments))
        # Polars counts in 32 bits.
        return parts.cast({pl.UInt32: pl.Int64}).group_by(keys).sum().sort(keys)


def evidence_of(log: AnswerLog, model: BatchModel) -> Evidence:
    rows = Sequences.of(log, model.catalogue)
    believed = beliefs(model, rows)
    slowness = rows.log_seconds - believed.pop("log_seconds")
    expected = model.item_traits[rows.item, eq.LOG_SECONDS]
    place, pair = pl.int_range(pl.len()), pl.col("pair")
    answers = pl.DataFrame(
        {
            "learner": rows.learner,
            "item": rows.item,
            "topic": model.paths[rows.item, eq.TOPIC] - 1,
            "pair": rows.learner.astype(np.int64) << 32 | rows.item,
            "correct": rows.correct,
            "lucky": rows.lucky,
            "practice": rows.practice,
            "time": rows.time,
            "seconds": np.exp(rows.log_seconds),
            "slowness": slowness.clip(expected - _MOST_LOG_SLOWNESS, expected + _MOST_LOG_SLOWNESS),
            "shared": ~(rows.closes & np.roll(rows.closes, 1)),
            **believed,
        },
        nan_to_null=True,
    ).with_columns(attempt=place.over(pair), opportunity=place.over("learner", "topic"))
    if log.has("answer"):
        answers = answers.with_columns(log.answers["answer"])
    answers = answers.filter(rows.answered)

    correct = pl.col("correct")
    pairs = answers.group_by(pair, maintain_order=True).agg(
        pl.col("learner", "item", "shared").first(),
        pl.col("precision", "evidence").sum(),
        pl.col("slowness").mean(),
        answers=pl.len(),
        right=correct.sum(),
        share=correct.mean(),
        first=correct.first(),
        last=correct.last(),
        studied=pl.col("attempt").first() > 0,
        seconds=pl.col("seconds").sum(),
        log_seconds=pl.col("seconds").log().mean(),
    )
    level, variance = skill_from_other_items(model, pairs)
    return Evidence(
        answers.drop("precision", "evidence", "shared", "slowness"),
        pairs.drop("precision", "evidence").with_columns(level=level, level_variance=variance),
    )


def item_sums(evidence: Evidence) -> pl.DataFrame:
    """Each learner counts once, however often they were asked."""
    slowness, log_seconds, level = pl.col("slowness"), pl.col("log_seconds"), pl.col("level")
    return evidence.pairs.group_by("item").agg(
        pl.col("answers", "right", "share", "last", "level").sum(),
        pl.col("seconds", "slowness", "log_seconds").sum(),
        learners=pl.len(),
        # An answer just after a study card is an echo, so there all answers count.
        at_sight=pl.when("studied").then("share").otherwise("first").sum(),
        level_squares=(level**2).sum(),
        timed=log_seconds.count(),
        slowness_squares=(slowness**2).sum(),
        log_seconds_squares=(log_seconds**2).sum(),
    )

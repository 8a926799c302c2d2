"""What the whole log holds, from one look at each shard, and the bounded sample to fit on."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.shards import keep_rows
from tutorlens.model.catalogue import Catalogue
from tutorlens.model.sequences import catalogue_from
from tutorlens.stats.sampling import fractions

SAMPLE_ROWS = 3_500_000
_LEAST_SAMPLE_OF_A_TOPIC = 20_000
_MOST_SHARES_AS_HISTORY = 3
_SAMPLE_SALT = 7001


@dataclass(frozen=True)
class Census:
    items: pl.DataFrame  # topic, item, concept (or null), rows, practice, right
    learners: Mapping[str, int]  # with practice rows, by topic
    columns: frozenset[str]
    numeric_columns: frozenset[str]
    log_start: float
    log_end: float

    @cached_property
    def by_topic(self) -> dict[str, pl.DataFrame]:
        """Each topic's part of `items`, the topic with the most practice first."""
        parts = self.items.partition_by("topic")
        parts.sort(key=lambda part: -part["practice"].sum())
        return {part["topic"][0]: part for part in parts}

    @cached_property
    def item_names(self) -> dict[str, list[str]]:
        return {topic: part["item"].to_list() for topic, part in self.by_topic.items()}

    @cached_property
    def catalogue(self) -> Catalogue:
        return catalogue_from(self.items)

    @cached_property
    def practice(self) -> int:
        return int(self.items["practice"].sum())

    def sampled_shares(self, most_rows: int) -> dict[str, float]:
        """The share of each topic's learners to fit on. Only the largest topics give any up."""
        rows = np.array([part["rows"].sum() for part in self.by_topic.values()], dtype=float)
        ordered = np.sort(rows)
        left = most_rows - (np.cumsum(ordered) - ordered)
        cap = max((left / np.arange(len(rows), 0, -1)).max(), _LEAST_SAMPLE_OF_A_TOPIC)
        return dict(zip(self.by_topic, np.minimum(cap / rows, 1).tolist(), strict=True))


def take_census(log: AnswerLog) -> Census:
    practice = pl.col("role") == "practice"
    concept = pl.col("concept").min().cast(str) if log.has("concept") else pl.lit(None, pl.String)
    items, learners = pl.collect_all(
        [
            log.answers.lazy()
            .group_by("topic", "item")
            .agg(
                concept=concept,
                rows=pl.len().cast(pl.Int64),
                practice=practice.sum().cast(pl.Int64),
                right=(practice & pl.col("correct")).sum().cast(pl.Int64),
            )
            .cast({"topic": str, "item": str}),
            log.answers.lazy().filter(practice).group_by("topic").agg(pl.col("learner").n_unique()),
        ]
    )
    times = log.answers["time"].to_numpy() if log.has("time") else np.empty(0)
    schema = {**log.extra.schema, **log.answers.schema}
    return Census(
        items=items,
        learners=dict(learners.rows()),
        columns=frozenset(schema),
        numeric_columns=frozenset(name for name, kind in schema.items() if kind.is_numeric()),
        log_start=float(times.min(initial=np.inf)),
        log_end=float(times.max(initial=-np.inf)),
    )


def merge_censuses(parts: Sequence[Census]) -> Census:
    items = pl.concat(part.items for part in parts).group_by("topic", "item")
    return Census(
        items=items.agg(pl.col("concept").min(), pl.col("rows", "practice", "right").sum()).sort(
            "topic", "item"
        ),
        learners=sum((Counter(part.learners) for part in parts), Counter()),
        columns=parts[0].columns,
        numeric_columns=frozenset.intersection(*(part.numeric_columns for part in parts)),
        log_start=min(part.log_start for part in parts),
        log_end=max(part.log_end for part in parts),
    )


def sample_of(log: AnswerLog, shares: Mapping[str, float], seed: int) -> AnswerLog:
    """The learners whose hash falls within the share of any of their topics.

    They bring their other topics as history, up to a few times those topics' own shares, so that a
    small topic which everyone visits cannot bring in the whole log.
    """
    share_of_topic = np.array([shares.get(name, 0.0) for name in log.names("topic")])
    learner, share = log.codes("learner"), share_of_topic[log.codes("topic")]
    luck = fractions(log.learner_hashes(seed), _SAMPLE_SALT)[learner]
    wanted = np.bincount(learner, luck < share) > 0
    return keep_rows(log, wanted[learner] & (luck < _MOST_SHARES_AS_HISTORY * share))

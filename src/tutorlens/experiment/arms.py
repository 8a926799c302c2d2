"""The audit's `arms` table: sums for each learner, which merge over shards."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tutorlens.experiment.outcomes import LEARNING, MEASURED, beside, marked_rows
from tutorlens.experiment.trial import FEWEST_IN_ARM, MOST_ARMS, arm_codes, units_in_arms
from tutorlens.experiment.units import find_units, learner_groups
from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.spellings import names_a_class
from tutorlens.stats.regression import Codes, Estimate, Floats, Regression


@dataclass(frozen=True)
class ArmSums:
    learners: pl.DataFrame  # each one's first arm, test, probes and classes
    rewards: pl.DataFrame  # a `total` and a count of `rows` by learner, topic and reward


def arm_sums(shard: AnswerLog, rewards: Mapping[str, Floats]) -> ArmSums:
    """`rewards` have a value for each of the shard's rows, which is NaN where it does not count."""
    rows = marked_rows(shard)
    after, arm = rows.filter("after", ~pl.col("copy")), pl.col("arm").drop_nulls()
    learners = after.group_by("learner").agg(
        arm=arm.first().cast(pl.String),
        switched=arm.n_unique() > 1,
        **{name: pl.col("correct").filter(among).mean() for name, among in MEASURED.items()},
    )
    classes = {one.name: one for one in shard.extra if names_a_class(one.name)}
    sums = [
        rows.select("learner", "topic", "after", value=pl.Series(values, dtype=pl.Float64))
        .filter("after", pl.col("value").is_finite())
        .group_by("learner", "topic")
        .agg(total=pl.col("value").sum(), rows=pl.len())
        .with_columns(pl.col("learner", "topic").cast(pl.String), reward=pl.lit(name))
        for name, values in rewards.items()
    ]
    return ArmSums(
        beside(learners, learner_groups(rows, classes)).cast({"learner": pl.String}),
        pl.concat(sums) if sums else pl.DataFrame(),
    )


def arm_records(shards: Sequence[ArmSums], topics: Sequence[str]) -> list[dict[str, Any]]:
    """Each arm against the first: on the test or else the probes, then on each reward.

    A reward has a record for all of `topics` together and for each, and is a mean over rows.
    """
    learners = pl.concat(one.learners for one in shards).sort("learner")
    learners = learners.filter(pl.len().over("arm") >= FEWEST_IN_ARM).with_row_index("place")
    arms = learners["arm"].unique().sort().to_list()
    if not 1 < len(arms) <= MOST_ARMS:
        return []
    arm = arm_codes(learners, arms)
    units = find_units(learners, arm)
    switched = np.bincount(arm, learners["switched"].to_numpy())

    def records(topic: str | None, reward: str, sums: pl.DataFrame) -> Iterator[dict[str, Any]]:
        place = sums["place"].to_numpy()
        for record in _compared(sums, arm[place], units.among(place), arms):
            yield {"topic": topic, "reward": reward, **record} | {
                "unit": units.column or "learner",
                "in_two_arms": int(switched[arms.index(record["arm"])]),
            }

    found: list[dict[str, Any]] = []
    if lead := next((name for name in LEARNING if learners[name].count()), None):
        found += records(None, lead, learners.select("place", total=lead, rows=1).drop_nulls())
    if not shards[0].rewards.width:
        return found
    sums = (
        pl.concat(one.rewards for one in shards)
        .filter(pl.col("topic").is_in(topics))
        .join(learners.select("learner", "place"), on="learner")
        .sort("reward", "topic", "place")
    )
    for (reward,), own in sums.group_by("reward", maintain_order=True):
        pooled = own.group_by("place").agg(pl.col("total", "rows").sum()).sort("place")
        found += records(None, reward, pooled)
    for (reward, topic), own in sums.group_by("reward", "topic", maintain_order=True):
        found += records(topic, reward, own)
    return found


def _compared(
    sums: pl.DataFrame, arm: Codes, clusters: Codes | None, arms: Sequence[str]
) -> Iterator[dict[str, Any]]:
    present, groups, learners = np.unique(arm, return_inverse=True, return_counts=True)
    rows = sums["rows"].cast(pl.Float64).to_numpy()
    fit = Regression(sums["total"].to_numpy() / rows, groups, clusters=clusters, weights=rows)
    each = np.eye(len(present))
    spread = units_in_arms(clusters, groups, len(present)) > 1
    for place, code in enumerate(present):
        mean, difference = fit.contrast(each[place]), fit.contrast(each[place] - each[0])
        low, high = _ends(mean, spread[place])
        difference_low, difference_high = _ends(difference, spread[place] and spread[0])
        yield {
            "arm": arms[code],
            "learners": int(learners[place]),
            "against": arms[present[0]],
            "value": mean.value,
            "low": low,
            "high": high,
            "difference": difference.value,
            "difference_low": difference_low,
            "difference_high": difference_high,
        }


def _ends(estimate: Estimate, known: bool) -> tuple[float | None, float | None]:
    return estimate.interval() if known else (None, None)

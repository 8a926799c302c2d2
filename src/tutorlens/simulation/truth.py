"""True values and lifts, by topic and pooled."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tutorlens.progress import Progress
from tutorlens.simulation.practice import Topic
from tutorlens.simulation.replay import Listed, Weighted, exact_totals
from tutorlens.simulation.rewards import EXACT, Terms
from tutorlens.simulation.state import Records

SCHEMA = {
    "topic": pl.String,
    "policy": pl.String,
    "reward": pl.String,
    "deployed": pl.Float64,
    "value": pl.Float64,
    "lift": pl.Float64,
    "standard_error": pl.Float64,
    "rows": pl.Int64,
}


@dataclass(frozen=True)
class Tally:
    """Every value is a ratio of sums, so topics pool by adding their tallies."""

    rows: int
    sums: Records
    """The policy's reward and count, then the tutor's."""
    covariance: Records
    """Of those four sums, from the luck of the replays."""


@dataclass(frozen=True)
class Job:
    """One topic's part in a request for the truth."""

    topic: Topic
    counted: Records
    policies: Mapping[str, Any]


def _groups(job: Job) -> Iterator[Job]:
    """A table of choices is valued at the rows that it lists. Policies alike in that share a pass."""
    groups: dict[bytes, tuple[Records, dict[str, Any]]] = {}
    for name, policy in job.policies.items():
        counted = job.counted
        if isinstance(policy, Listed):
            counted = np.zeros_like(counted)
            counted[policy.questions["row"]] = True
        if counted.any():
            groups.setdefault(np.packbits(counted).tobytes(), (counted, {}))[1][name] = policy
    return (Job(job.topic, *group) for group in groups.values())


def _exact(job: Job, terms: Terms) -> dict[tuple[str, str], Tally]:
    policies: list[Weighted | Listed] = list(job.policies.values())
    deployed, *totals = exact_totals(job.topic, policies, job.counted, terms)
    rows = int(job.counted.sum())
    return {
        (name, reward): Tally(rows, np.array([own, rows, logged, rows]), np.zeros((4, 4)))
        for name, total in zip(job.policies, totals, strict=True)
        for reward, own, logged in zip(EXACT, total, deployed, strict=True)
    }


def _finding(tallies: Sequence[Tally]) -> tuple[Any, ...]:
    rows = sum(tally.rows for tally in tallies)
    reward, count, logged_reward, logged_count = np.sum([tally.sums for tally in tallies], axis=0)
    deployed = logged_reward / logged_count if logged_count else None
    value = reward / count if count else None
    if deployed is None or value is None:
        return deployed, value, None, None, rows
    slope = np.array([1 / count, -value / count, -1 / logged_count, deployed / logged_count])
    variance = slope @ sum(tally.covariance for tally in tallies) @ slope
    return deployed, value, value - deployed, max(variance, 0.0) ** 0.5, rows


def true_values(
    jobs: Sequence[Job], rewards: Sequence[str], terms: Terms, progress: Progress
) -> pl.DataFrame:
    findings, pooled = [], defaultdict(list)
    for place, job in enumerate(jobs):
        progress("Working out the truth", place / len(jobs))
        tallies: dict[tuple[str, str], Tally] = {}
        for group in _groups(job):
            tallies |= _exact(group, terms)
        for key in ((policy, reward) for policy in job.policies for reward in rewards):
            if key in tallies:
                findings.append((job.topic.name, *key, *_finding([tallies[key]])))
                pooled[key].append(tallies[key])
    findings += [(None, *key, *_finding(parts)) for key, parts in pooled.items()]
    return pl.DataFrame(findings, schema=SCHEMA, orient="row")

"""True values and lifts, by topic and pooled."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tutorlens.progress import Progress
from tutorlens.simulation.branches import Policy, branch_off, play
from tutorlens.simulation.practice import Topic
from tutorlens.simulation.replay import Listed, Weighted, exact_totals
from tutorlens.simulation.rewards import EXACT, REWARDS, Terms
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
    policies: Mapping[str, Policy]


@dataclass(frozen=True)
class Request:
    rewards: Sequence[str]
    terms: Terms
    horizon: int
    replays: int

    def is_exact(self, policy: Policy, reward: str) -> bool:
        return self.horizon == 1 and reward in EXACT and isinstance(policy, Weighted | Listed)


def _groups(job: Job) -> Iterator[Job]:
    """A table of choices is valued at the rows that it lists. Like ones share a pass."""
    groups: dict[bytes, tuple[Records, dict[str, Any]]] = {}
    for name, policy in job.policies.items():
        counted = job.counted
        if isinstance(policy, Listed):
            counted = np.zeros_like(counted)
            counted[policy.questions["row"]] = True
        if counted.any():
            groups.setdefault(np.packbits(counted).tobytes(), (counted, {}))[1][name] = policy
    return (Job(job.topic, *group) for group in groups.values())


def _exact(job: Job, request: Request) -> dict[tuple[str, str], Tally]:
    policies: dict[str, Any] = {
        name: policy
        for name, policy in job.policies.items()
        if any(request.is_exact(policy, reward) for reward in request.rewards)
    }
    if not policies:
        return {}
    deployed, *totals = exact_totals(job.topic, list(policies.values()), job.counted, request.terms)
    rows = int(job.counted.sum())
    return {
        (name, reward): Tally(rows, np.array([own, rows, logged, rows]), np.zeros((4, 4)))
        for name, total in zip(policies, totals, strict=True)
        for reward, own, logged in zip(EXACT, total, deployed, strict=True)
    }


def _played(job: Job, request: Request) -> dict[tuple[str, str], Tally]:
    needed = [
        (name, reward)
        for name, policy in job.policies.items()
        for reward in request.rewards
        if not request.is_exact(policy, reward)
    ]
    if not needed:
        return {}
    how = request.horizon, np.isin(REWARDS, request.rewards), request.terms
    batches: dict[str, list[Records]] = {name: [] for name, _ in needed}
    for origin in branch_off(job.topic, job.counted, request.replays):
        deployed = play(job.topic, origin, None, *how)
        for name, parts in batches.items():
            parts.append(np.stack([*play(job.topic, origin, job.policies[name], *how), *deployed]))
    rows, tallies = int(job.counted.sum()), {}
    for name, reward in needed:
        draws = rows * np.hstack([part[:, :, REWARDS.index(reward)] for part in batches[name]])
        tallies[name, reward] = Tally(rows, draws.mean(axis=1), np.cov(draws) / request.replays)
    return tallies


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


def true_values(jobs: Sequence[Job], request: Request, progress: Progress) -> pl.DataFrame:
    findings, pooled = [], defaultdict(list)
    for place, job in enumerate(jobs):
        progress("Working out the truth", place / len(jobs))
        tallies: dict[tuple[str, str], Tally] = {}
        for group in _groups(job):
            tallies |= _exact(group, request) | _played(group, request)
        for key in ((policy, reward) for policy in job.policies for reward in request.rewards):
            if key in tallies:
                findings.append((job.topic.name, *key, *_finding([tallies[key]])))
                pooled[key].append(tallies[key])
    findings += [(None, *key, *_finding(parts)) for key, parts in pooled.items()]
    return pl.DataFrame(findings, schema=SCHEMA, orient="row")

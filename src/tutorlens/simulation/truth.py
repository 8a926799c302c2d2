"""True values and lifts, by topic and pooled."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tutorlens.policies.choosing import Policy
from tutorlens.progress import Progress
from tutorlens.simulation.choices import Listed
from tutorlens.simulation.practice import Topic
from tutorlens.simulation.replay import EXACT, REWARDS, Terms, exact_totals
from tutorlens.simulation.rollouts import Candidate, branch_off, play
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
class RatioSums:
    """Every value is a ratio of sums, so topics pool by adding them."""

    rows: int
    sums: Records
    """The policy's reward and count, then the tutor's."""
    covariance: Records
    """Of those four sums, from the noise of the replays."""


@dataclass(frozen=True)
class Job:
    """One topic's part in a request for the truth."""

    topic: Topic
    log_rows: Records
    counted: Records
    policies: Mapping[str, Candidate]


@dataclass(frozen=True)
class Request:
    rewards: Sequence[str]
    terms: Terms
    horizon: int
    replays: int

    def is_exact(self, policy: Candidate, reward: str) -> bool:
        return self.horizon == 1 and reward in EXACT and isinstance(policy, Policy | Listed)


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
    return (Job(job.topic, job.log_rows, *group) for group in groups.values())


def _exact(job: Job, request: Request) -> dict[tuple[str, str], RatioSums]:
    policies: dict[str, Any] = {
        name: policy
        for name, policy in job.policies.items()
        if any(request.is_exact(policy, reward) for reward in request.rewards)
    }
    if not policies:
        return {}
    deployed, *totals = exact_totals(
        job.topic, job.log_rows, list(policies.values()), job.counted, request.terms
    )
    rows = int(job.counted.sum())
    return {
        (name, reward): RatioSums(rows, np.array([own, rows, logged, rows]), np.zeros((4, 4)))
        for name, total in zip(policies, totals, strict=True)
        for reward, own, logged in zip(EXACT, total, deployed, strict=True)
    }


def _played(job: Job, request: Request) -> dict[tuple[str, str], RatioSums]:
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
        deployed = play(job.topic, job.log_rows, origin, None, *how)
        for name, parts in batches.items():
            changed = play(job.topic, job.log_rows, origin, job.policies[name], *how)
            parts.append(np.stack([*changed, *deployed]))
    rows, ratios = int(job.counted.sum()), {}
    for name, reward in needed:
        draws = rows * np.hstack([part[:, :, REWARDS.index(reward)] for part in batches[name]])
        ratios[name, reward] = RatioSums(rows, draws.mean(axis=1), np.cov(draws) / request.replays)
    return ratios


def _finding(ratios: Sequence[RatioSums]) -> tuple[Any, ...]:
    rows = sum(ratio.rows for ratio in ratios)
    reward, count, logged_reward, logged_count = np.sum([ratio.sums for ratio in ratios], axis=0)
    deployed = logged_reward / logged_count if logged_count else None
    value = reward / count if count else None
    if deployed is None or value is None:
        return deployed, value, None, None, rows
    gradient = np.array([1 / count, -value / count, -1 / logged_count, deployed / logged_count])
    variance = gradient @ sum(ratio.covariance for ratio in ratios) @ gradient
    return deployed, value, value - deployed, max(variance, 0.0) ** 0.5, rows


def true_values(jobs: Sequence[Job], request: Request, progress: Progress) -> pl.DataFrame:
    findings, pooled = [], defaultdict(list)
    for place, job in enumerate(jobs):
        progress("Working out the truth", place / len(jobs))
        ratios: dict[tuple[str, str], RatioSums] = {}
        for group in _groups(job):
            ratios |= _exact(group, request) | _played(group, request)
        for key in ((policy, reward) for policy in job.policies for reward in request.rewards):
            if key in ratios:
                findings.append((job.topic.name, *key, *_finding([ratios[key]])))
                pooled[key].append(ratios[key])
    findings += [(None, *key, *_finding(parts)) for key, parts in pooled.items()]
    return pl.DataFrame(findings, schema=SCHEMA, orient="row")

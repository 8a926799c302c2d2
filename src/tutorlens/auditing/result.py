"""What an audit returns."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import polars as pl

from tutorlens import results
from tutorlens.log.answer_log import Origin
from tutorlens.results import Result, plain

Record = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Finding(results.Record):
    """What one policy would do to one reward. docs/audit.md explains each part."""

    topic: str | None
    policy: str
    reward: str
    deployed: float
    value: float
    lift: float
    lift_low: float
    lift_high: float
    verdict: str
    reason: str | None
    learners_needed: int | None
    probes_needed: int | None
    hidden_influence: float | None
    unsupported_share: float
    model_error: float
    same_within: float
    mean_weight: float
    ess_learners: float
    rows: int
    learners: int
    horizon: int
    return_rate: float | None
    deployed_return_rate: float | None
    sentence: str


@dataclass(frozen=True, kw_only=True)
class SplitFinding(Finding):
    by: str
    group: str


@dataclass(frozen=True, kw_only=True)
class SweepFinding(Finding):
    target: float


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class AuditResult(Result):
    """In each table, a record whose `topic` is None is pooled over the audited topics."""

    log: Record
    settings: Record
    rewards: Mapping[str, Record]  # each reward's label and unit
    topics: tuple[Record, ...]  # those audited, with the checks on their models
    skipped: tuple[Record, ...]  # the others, with the reason
    findings: tuple[Finding, ...]
    estimates: tuple[Record, ...]
    splits: tuple[SplitFinding, ...]
    sweep: tuple[SweepFinding, ...]
    arms: tuple[Record, ...]
    horizons: tuple[Record, ...]
    disagreements: tuple[str, ...]
    assumption: str | None  # what the ranges take on trust, where no propensity or probe tests it
    notes: tuple[str, ...]
    reading_notes: tuple[str, ...]
    choices: pl.DataFrame | None  # row, policy, item, probability
    origin: Origin  # how the log was read; a cluster gives none of it

    view = "audit"

    def finding(self, policy: str, reward: str = "correct", topic: str | None = None) -> Finding:
        """One finding; by default the one pooled over topics."""
        for one in self.findings:
            if (one["policy"], one["reward"], one["topic"]) == (policy, reward, topic):
                return one
        raise KeyError(f"There is no finding for {policy!r} on {reward!r} in topic {topic!r}.")

    def to_dict(self) -> dict[str, Any]:
        names = (one.name for one in fields(self) if one.name not in ("choices", "origin"))
        return {name: plain(getattr(self, name)) for name in names}

    def to_polars(self, table: str = "findings") -> pl.DataFrame:
        """`findings`, or another of the tables by name."""
        return pl.DataFrame(plain(getattr(self, table)), infer_schema_length=None)

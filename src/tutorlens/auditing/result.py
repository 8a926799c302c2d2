"""What an audit returns."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import polars as pl

from tutorlens.log.answer_log import Origin
from tutorlens.results import Result

Record = Mapping[str, Any]


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class AuditResult(Result):
    """In each table, a record whose `topic` is None is pooled over the audited topics."""

    log: Record
    settings: Record
    rewards: Mapping[str, Record]  # each reward's label and unit
    topics: tuple[Record, ...]  # those audited, with the checks on their models
    skipped: tuple[Record, ...]  # the others, with the reason
    findings: tuple[Record, ...]
    estimates: tuple[Record, ...]
    splits: tuple[Record, ...]
    sweep: tuple[Record, ...]
    arms: tuple[Record, ...]
    horizons: tuple[Record, ...]
    disagreements: tuple[str, ...]
    notes: tuple[str, ...]
    reading_notes: tuple[str, ...]
    choices: pl.DataFrame | None  # row, policy, item, probability
    origin: Origin  # how the log was read; a cluster gives none of it

    view = "audit"

    def finding(self, policy: str, reward: str = "correct", topic: str | None = None) -> Record:
        """One finding; by default the one pooled over topics."""
        for one in self.findings:
            if (one["policy"], one["reward"], one["topic"]) == (policy, reward, topic):
                return one
        raise KeyError(f"There is no finding for {policy!r} on {reward!r} in topic {topic!r}.")

    def to_dict(self) -> dict[str, Any]:
        names = (one.name for one in fields(self) if one.name not in ("choices", "origin"))
        parts = {name: getattr(self, name) for name in names}
        return {
            name: list(part) if isinstance(part, tuple) else part for name, part in parts.items()
        }

    def to_polars(self, table: str = "findings") -> pl.DataFrame:
        """`findings`, or another of the tables by name."""
        return pl.DataFrame(list(getattr(self, table)), infer_schema_length=None)

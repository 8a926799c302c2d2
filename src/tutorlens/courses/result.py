"""What `recommend` gives."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from tutorlens.courses.forecast import Finding
from tutorlens.policies.selector import Selector
from tutorlens.results import Record, Result, plain


@dataclass(frozen=True)
class CurvePoint(Record):
    """The items that would be known, after the delay, had practice ended this far in."""

    policy: str
    share: float
    minutes: float | None
    known: float


@dataclass(frozen=True)
class Mastery(Record):
    """A policy and a rule together, for a learner on average."""

    policy: str
    minutes: float | None
    questions: float
    mastered: float
    """The share of learners whom the rule passes."""
    kept: float
    """The items known, after the delay, by all learners, passed or not."""


@dataclass(frozen=True, repr=False, eq=False)
class Recommendation(Result):
    view = "recommend"

    policy: Selector
    near_today: bool
    """Whether nothing was shown to be better, so that the policy stays near today's."""
    findings: tuple[Finding, ...]
    course: Mapping[str, Any]
    """A learner's `sittings`, `minutes` and `questions` today, and the `items` on offer."""
    curve: tuple[CurvePoint, ...]
    mastery: tuple[Mastery, ...]
    settings: Mapping[str, Any]
    log: Mapping[str, Any]
    notes: tuple[str, ...]
    reading_notes: tuple[str, ...]

    def save(self, path: str | os.PathLike[str]) -> None:
        self.policy.save(path)

    def finding(
        self, policy: str = "recommended", reward: str = "known", topic: str | None = None
    ) -> Finding:
        found = {(one.policy, one.reward, one.topic): one for one in self.findings}
        return found[policy, reward, topic]

    def to_polars(self) -> pl.DataFrame:
        return pl.DataFrame(plain(self.findings), infer_schema_length=None)

    def to_dict(self) -> dict[str, Any]:
        names = ("log", "settings", "near_today", "findings", "course", "curve", "mastery")
        return plain(
            {name: getattr(self, name) for name in names}
            | {"description": self.policy.description, "notes": self.notes + self.reading_notes}
        )

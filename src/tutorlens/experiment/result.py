"""What `analyse` finds."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal

import polars as pl

from tutorlens.errors import InputError
from tutorlens.results import Record, Result, plain


@dataclass(frozen=True)
class Effect(Record):
    outcome: str
    arm: str
    control: str
    value: float | None  # the arm's plain mean
    control_value: float | None
    difference: float | None  # adjusted, if `adjusted_by` says so
    low: float | None
    high: float | None
    verdict: str
    reason: str | None  # for `unknown`, where it is not just the interval's width
    p_value: float | None
    p_corrected: float | None  # for the number of arms
    same_within: float
    learners: int
    control_learners: int
    adjusted_by: str | None
    unadjusted_difference: float | None
    unadjusted_low: float | None
    unadjusted_high: float | None
    measures_learning: bool
    dropout_low: float | None = None
    dropout_high: float | None = None


@dataclass(frozen=True)
class Factor(Record):
    """One of two crossed changes, averaged over the other, or their interaction."""

    factor: str
    difference: float
    low: float
    high: float
    p_corrected: float


@dataclass(frozen=True)
class Check(Record):
    check: str
    passed: bool
    sentence: str
    p_value: float | None = None
    learners: int | None = None
    blocks: str | None = None  # why nothing should ship until this is explained


@dataclass(frozen=True)
class Decision(Record):
    action: Literal["ship", "do not ship", "keep going", "cannot tell"]
    headline: str
    sentences: tuple[str, ...]
    arm: str | None = None
    learners_per_arm: int | None = None  # in all, to keep going
    more_weeks: float | None = None


@dataclass(frozen=True, repr=False, eq=False)
class ExperimentResult(Result):
    view = "experiment"

    decision: Decision
    outcome: str | None  # the one that decides
    control: str
    unit: str
    effects: tuple[Effect, ...]
    factors: tuple[Factor, ...]
    arms: tuple[Mapping[str, Any], ...]
    checks: tuple[Check, ...]
    outcomes: Mapping[str, Mapping[str, Any]]
    notes: tuple[str, ...]
    log: Mapping[str, Any]
    settings: Mapping[str, Any]
    reading_notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return {one.name: plain(getattr(self, one.name)) for one in fields(self)}

    def to_polars(self, table: str = "effects") -> pl.DataFrame:
        if table not in (tables := ("effects", "factors", "arms", "checks")):
            raise InputError(f"There is no table {table!r}. Choose from: {', '.join(tables)}.")
        return pl.DataFrame(plain(getattr(self, table)), infer_schema_length=None)

"""The parts of a default rule's file. Their meaning is fixed for format 1."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from tutorlens.stored import Share, Stored

LONGEST_CAP = 200

LogOdds = Annotated[float, Field(ge=-1000, le=1000)]
# No weight is negative: that is why a wrong answer can never raise the probability of mastery.
Weight = Annotated[float, Field(ge=0, le=1000)]


class Standard(Stored):
    """What mastery means: an `accuracy`, or a mean `score` within `time_limit` seconds."""

    accuracy: Annotated[float, Field(gt=0, lt=1)] | None = None
    score: Annotated[float, Field(gt=0, lt=1)] | None = None
    time_limit: Annotated[float, Field(gt=0)] | None = None
    margin: Annotated[float, Field(ge=0, lt=0.5)]

    @model_validator(mode="after")
    def _has_one_meaning(self) -> Self:
        scored = self.score is not None
        if scored == (self.accuracy is not None) or scored != (self.time_limit is not None):
            raise ValueError("needs an accuracy, or a score with a time_limit")
        return self

    @property
    def level(self) -> float:
        return self.accuracy or self.score or 0.0

    def __str__(self) -> str:
        if self.time_limit is None:
            return f"an accuracy of {self.level:.3g}"
        return f"a score of {self.level:.3g} within {self.time_limit:g} s"


class Asked(Stored):
    false_pass: Annotated[float, Field(gt=0, lt=0.5)]
    false_hold: Annotated[float, Field(gt=0, lt=0.5)]
    max_questions: Annotated[int, Field(ge=1, le=LONGEST_CAP)]
    practice: bool


class Item(Stored):
    log_odds: Annotated[float, Field(ge=-20, le=20)]
    """Of knowing the answer the first time, for a learner exactly at the standard."""
    discrimination: Annotated[float, Field(ge=0, le=20)]
    guess: Annotated[float, Field(ge=0, lt=1)]
    """The chance of a right guess, where the caller does not give the number of options."""
    typical_seconds: Annotated[float, Field(gt=0)] = 1.0
    time_spread: Annotated[float, Field(ge=0.01, le=100)] = 1.0
    """The standard deviation of the log time of right answers."""
    speed_weight: Weight = 0.0
    worthless_seconds: Annotated[float, Field(gt=0)] | None = None
    """Where mastery is a score: a right answer this slow counts as a wrong one."""


class Question(Stored):
    """How the evidence is read after this many answers. The last question always decides."""

    baseline: LogOdds
    accuracy_weight: Weight
    speed_weight: Weight
    pass_at: LogOdds | None
    """Mastered at or above this log-odds of mastery."""
    hold_below: LogOdds | None


class Estimate(Stored):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float


class Expected(Stored):
    """What new learners like those of the log will meet."""

    met: bool
    """Whether both error rates are within what was asked."""
    questions: Estimate
    false_pass: Estimate
    false_hold: Estimate
    passed: Estimate
    passed_below_margin: Estimate


class Topic(Stored):
    learners: Annotated[int, Field(ge=0)]
    expected: Expected | None
    notes: tuple[str, ...] = ()
    prior: Share
    """The probability of mastery before any answer."""
    memory: Share
    """The share of the evidence that is kept from one answer to the next."""
    repeat_gain: Annotated[float, Field(ge=-10, le=10)]
    """What having met an item before adds to its log-odds, per unit of discrimination."""
    repeat_saving: Annotated[float, Field(ge=-20, le=20)]
    """What it takes off the log of the item's typical time."""
    guess_floor: Annotated[float, Field(ge=0, lt=1)]
    """The chance of a right guess on an open question."""
    faster_is_better: bool
    questions: Annotated[tuple[Question, ...], Field(min_length=1, max_length=LONGEST_CAP)]
    unknown_item: Item
    items: dict[str, Item]

    @model_validator(mode="after")
    def _has_a_band(self) -> Self:
        if self.questions[-1].pass_at is None:
            raise ValueError("the last of its questions needs a pass_at")
        for number, one in enumerate(self.questions, start=1):
            if one.pass_at is None or one.hold_below is None:
                continue
            if one.hold_below > one.pass_at:
                raise ValueError(f"question {number} has hold_below above pass_at")
        return self

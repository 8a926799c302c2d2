"""What mastery means and which errors are allowed, checked and named as the user typed them."""

import math
from typing import Annotated, Self

from pydantic import Field, model_validator

from tutorlens.errors import InputError
from tutorlens.stored import Stored

USUAL_ACCURACY, USUAL_MARGIN = 0.8, 0.05
USUAL_RATE, USUAL_CAP, LONGEST_CAP = 0.1, 40, 200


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
    questions: Annotated[float, Field(ge=1)] | None = None
    """A mean length, which then takes the place of `false_pass`."""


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
    minutes: Estimate | None = None
    questions_if_passed: Estimate | None = None
    questions_if_held: Estimate | None = None


def check_between(option: str, value: float, low: float, high: float) -> None:
    if not low < value < high:
        limit = f"above {low:g}" + (f" and below {high:g}" if high < math.inf else "")
        raise InputError(f"{option} is {value:g}. Give a number {limit}.")


def check_cap(max_questions: int) -> None:
    if max_questions not in range(1, LONGEST_CAP + 1):
        raise InputError(
            f"--max-questions is {max_questions}. Give a whole number from 1 to {LONGEST_CAP}."
        )


def standard_of(
    accuracy: float | None, score: float | None, time_limit: float | None, margin: float
) -> Standard:
    if accuracy is not None and (score is not None or time_limit is not None):
        raise InputError("Mastery has one meaning. Give --accuracy, or --time-limit with --score.")
    if (score is None) != (time_limit is None):
        raise InputError("--score and --time-limit go together: --time-limit 20 --score 0.5.")
    if time_limit is not None:
        check_between("--time-limit", time_limit, 0, math.inf)
    level = score if score is not None else USUAL_ACCURACY if accuracy is None else accuracy
    check_between("--accuracy" if score is None else "--score", level, 0, 1)
    room = min(level, 1 - level)
    if not 0 <= margin < room - 1e-9:
        raise InputError(
            f"--margin is {margin:g}, and the standard is {level:g}. Give a margin from 0 to "
            f"below {room:.3g}, so that a learner can lie beyond it on either side."
        )
    if score is None:
        return Standard(accuracy=level, margin=margin)
    return Standard(score=score, time_limit=time_limit, margin=margin)

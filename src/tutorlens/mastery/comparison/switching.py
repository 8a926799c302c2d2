"""What a team would see on changing from the rule that it has to another."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tutorlens.errors import InputError
from tutorlens.mastery.comparison.scoring import Classes, figures
from tutorlens.mastery.default.evidence import PAUSE_FACTOR, PAUSE_SECONDS
from tutorlens.mastery.default.rule import DefaultRule
from tutorlens.mastery.rates import Z, share_interval
from tutorlens.mastery.rule import Rule, as_rule
from tutorlens.mastery.sheet import Flags, Floats, Ints, Sheet

_FORMS: dict[str, tuple[int, Callable[[float], bool]]] = {
    "streak": (1, lambda length: length in range(1, 201)),
    "moving_average": (2, lambda share: 0 < share < 1),
    "bkt": (1, lambda share: 0 < share < 1),
}


@dataclass(frozen=True)
class Named:
    """A usual rule at one setting, such as `streak:3`."""

    rule: str
    numbers: tuple[float, ...]


def current_rule(given: Rule | str | os.PathLike[str]) -> Named | Rule:
    if not isinstance(given, str) or Path(given).is_file():
        return as_rule(given)
    name, _, setting = given.partition(":")
    count, allowed = _FORMS.get(name, (0, bool))
    try:
        numbers = tuple(map(float, setting.split(",")))
    except ValueError:
        numbers = ()
    if not numbers or len(numbers) != count or not all(map(allowed, numbers)):
        raise InputError(
            f"--current is {given!r}. Give streak:3, bkt:0.95, moving_average:0.8,0.7 (the weight "
            "on the past, then the threshold), or a rule's file."
        )
    return Named(name, numbers)


def ended_at(rule: DefaultRule, horizon: int) -> DefaultRule:
    """The rule with its last question's threshold brought forward to the horizon."""
    topics = {}
    for name, topic in rule.topics.items():
        *early, last = topic.questions[:horizon]
        last = last.model_copy(update={"pass_at": topic.questions[-1].pass_at, "hold_below": None})
        topics[name] = topic.model_copy(update={"questions": (*early, last)})
    return DefaultRule(standard=rule.standard, asked=rule.asked, topics=topics)


@dataclass(frozen=True, eq=False)
class Fared:
    name: str
    questions: Ints  # (runs,)
    passed: Flags  # (runs,)


def describe(fared: Fared, sheet: Sheet, classes: Classes) -> dict[str, Any]:
    """One rule's questions, minutes and errors: in all, and for passed and held learners."""
    minutes = _minutes(sheet, fared.questions)

    def group(members: Flags) -> dict[str, float | None]:
        return {
            "share": float(members.mean()),
            "questions": float(fared.questions[members].mean()) if members.any() else None,
            "minutes": float(minutes[members].mean()) if members.any() and minutes.any() else None,
        }

    wrong = {"false_pass": fared.passed[classes.below], "false_hold": ~fared.passed[classes.above]}
    described: dict[str, Any] = {
        "name": fared.name,
        **figures(fared.questions.mean(), *(one.mean() for one in wrong.values())),
        "minutes": float(minutes.mean()) if minutes.any() else None,
        "passed": group(fared.passed),
        "held": group(~fared.passed),
    }
    for rate, errors in wrong.items():
        interval = share_interval(float(errors.mean()), len(errors))
        described[f"{rate}_low"], described[f"{rate}_high"] = interval
    return described


def changes(current: Fared, new: Fared, classes: Classes) -> dict[str, float]:
    """New less current, with 95% intervals paired by learner."""
    more_passed = new.passed.astype(float) - current.passed
    differences = {
        "questions": new.questions.astype(float) - current.questions,
        "false_pass": more_passed[classes.below],
        "false_hold": -more_passed[classes.above],
    }
    found: dict[str, float] = {}
    for name, each in differences.items():
        # One imagined learner each way keeps a small class's interval from closing to a point.
        mean, spread = float(each.mean()), Z * (each.var() * len(each) + 2) ** 0.5 / len(each)
        found |= {name: mean, f"{name}_low": mean - spread, f"{name}_high": mean + spread}
    return {name: float(value) for name, value in found.items()}


def _minutes(sheet: Sheet, questions: Ints) -> Floats:
    """Time spent answering. A missing time counts as a usual one, and a break is cut short."""
    logged = sheet.seconds[sheet.answered]
    if np.isnan(logged).all():
        return np.zeros(sheet.runs)
    usual = float(np.nanmedian(logged))
    seconds = np.nan_to_num(sheet.seconds, nan=usual)
    longest = max(PAUSE_SECONDS, PAUSE_FACTOR * usual)
    asked = np.arange(len(seconds))[:, None] < questions
    return (np.minimum(seconds, longest) * asked).sum(axis=0) / 60

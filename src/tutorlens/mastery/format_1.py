"""Rule files of format 1, which release 0.1 fitted. Their decisions must never change.

With P the chance that a learner exactly at the standard gets this item right, an answer adds

    accuracy evidence:  discrimination * (P(knows) / P) * (right - P)
    speed evidence:     speed_weight * (right * credit - P * USUAL_CREDIT)
"""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from tutorlens.errors import InputError
from tutorlens.mastery.evidence import probability_of
from tutorlens.mastery.fitted_rule import LARGEST_HEAD_START, FittedRule, LogOdds, Weight, mark
from tutorlens.mastery.rule import ANOTHER_FIT, Answer, Decision, State
from tutorlens.mastery.standard import LONGEST_CAP, Expected
from tutorlens.stored import Share, Stored

NO_CREDIT, FULL_CREDIT = -1.0, 2.0
"""The speeds, in standard deviations of the item's log time, between which credit rises."""
USUAL_CREDIT = 0.36
"""The mean credit, which a right answer gets when its time is missing."""

PAUSE_SECONDS, PAUSE_FACTOR = 600.0, 10.0
"""A time beyond both this many seconds and this many usual times is a break, not slow work."""
_SUMS = 4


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


class Format1Rule(FittedRule):
    """Stops when the probability of mastery leaves a band that narrows with each question.

    A state's evidence is the mark of the fit that made it, a returning learner's head start, the
    accuracy and speed evidence, and then a mark for each item met, where repeats matter.
    """

    format_version: Literal[1] = 1
    topics: Annotated[dict[str, Topic], Field(min_length=1)]

    @property
    def uses_speed(self) -> bool:
        return any(topic.unknown_item.speed_weight for topic in self.topics.values())

    @cached_property
    def _marks(self) -> dict[str, float]:
        # Made of stored numbers alone, so that every release gives a file the same marks.
        return {
            name: mark(" ".join(one.baseline.hex() for one in topic.questions))
            for name, topic in self.topics.items()
        }

    def _could_make(self, state: State) -> bool:
        return state.evidence[0] == self._marks[state.topic]

    def _first_evidence(self, topic: str, head_start: float) -> tuple[float, ...]:
        return self._marks[topic], head_start, 0.0, 0.0

    def _accepts(self, state: State) -> bool:
        evidence = state.evidence
        return (
            _SUMS <= len(evidence) <= _SUMS + LONGEST_CAP
            and abs(evidence[1]) <= LARGEST_HEAD_START
            and max(abs(evidence[2]), abs(evidence[3])) < 1e6
        )

    def _steps(self, state: State, answers: Iterable[Answer]) -> State:
        topic = self._topic(state.topic)
        fit_mark, head_start, accuracy, speed, *met = state.evidence
        questions, cap, memory = state.questions, len(topic.questions), topic.memory
        if fit_mark != self._marks[state.topic] or questions >= cap:
            raise InputError(ANOTHER_FIT)

        decision: Decision = "continue"
        why, repeated = "not yet enough to decide", False
        for name, correct, seconds, options, _ in answers:
            if correct is None:
                continue
            if topic.repeat_gain or topic.repeat_saving:
                repeated = (item_mark := mark(name)) in met
                if not repeated:
                    met.append(item_mark)
            item = topic.items.get(name, topic.unknown_item)
            of_accuracy, of_speed = _evidence(topic, item, correct, seconds, options, repeated)
            accuracy, speed = memory * accuracy + of_accuracy, memory * speed + of_speed
            head_start *= memory
            question = topic.questions[questions]
            questions += 1
            log_odds = (
                question.baseline
                + question.accuracy_weight * accuracy
                + question.speed_weight * speed
                + head_start
            )
            if question.pass_at is not None and log_odds >= question.pass_at:
                decision, why = "mastered", "enough to pass"
            elif questions == cap:
                decision, why = "not_yet", "too low to pass at the last question"
            elif question.hold_below is not None and log_odds < question.hold_below:
                decision, why = "not_yet", "low enough to stop asking"
            else:
                continue
            break
        if questions == state.questions:
            return state

        probability = probability_of(log_odds)
        unknown = " The rule does not know this item." if item is topic.unknown_item else ""
        reason = f"After answer {questions}, mastery is {probability:.1%} likely: {why}.{unknown}"
        evidence = (fit_mark, head_start, accuracy, speed, *met)
        fit = state.fit or self._fit(state.topic)
        return State(
            "default", state.topic, questions, decision, probability, reason, evidence, fit
        )


def _evidence(
    topic: Topic,
    item: Item,
    correct: bool,
    seconds: float | None,
    options: int | None,
    repeated: bool,
) -> tuple[float, float]:
    """One answer's accuracy and speed evidence."""
    guess = item.guess if options is None else 1 / options if options > 1 else topic.guess_floor
    knows = probability_of(item.log_odds + item.discrimination * topic.repeat_gain * repeated)
    expected = guess + (1 - guess) * knows
    typical = item.typical_seconds
    if not correct:
        right = credit = 0.0
    elif seconds is None or (seconds > PAUSE_SECONDS and seconds > PAUSE_FACTOR * typical):
        right, credit = 1.0, USUAL_CREDIT
    else:
        usual = math.log(typical) - topic.repeat_saving * repeated
        speed = (usual - math.log(seconds)) / item.time_spread
        speed = speed if topic.faster_is_better else -speed
        right, credit = 1.0, _as_share((speed - NO_CREDIT) / (FULL_CREDIT - NO_CREDIT))
        if (worthless := item.worthless_seconds) is not None:
            slow = typical * math.exp(-NO_CREDIT * item.time_spread)
            right = _as_share((worthless - seconds) / max(worthless - slow, 1e-9))
    return (
        item.discrimination * knows / expected * (right - expected),
        item.speed_weight * (credit - expected * USUAL_CREDIT),
    )


def _as_share(value: float) -> float:
    return 0.0 if value < 0 else 1.0 if value > 1 else value

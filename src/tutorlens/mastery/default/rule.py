"""The default rule, one answer at a time."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Literal
from zlib import crc32

from pydantic import Field

from tutorlens.errors import InputError
from tutorlens.mastery.default.evidence import (
    FULL_CREDIT,
    NO_CREDIT,
    PAUSE_FACTOR,
    PAUSE_SECONDS,
    USUAL_CREDIT,
    probability_of,
)
from tutorlens.mastery.default.stored import LONGEST_CAP, Asked, Item, Standard, Topic
from tutorlens.mastery.rule import Rule
from tutorlens.mastery.state import Decision, State

if TYPE_CHECKING:
    from tutorlens.mastery.runs import Outcomes, Runs

# A returning learner may have learnt or forgotten, so the last visit only tilts this one.
_CARRIED_SHARE, _LARGEST_HEAD_START = 0.5, 1.5
_SUMS = 4


class DefaultRule(Rule):
    """Stops when the probability of mastery leaves a band that narrows with each question.

    A state's evidence is the mark of the fit that made it, a returning learner's head start, the
    accuracy and speed evidence, and then a mark for each item met, where repeats matter.
    """

    kind: Literal["default"] = "default"
    standard: Standard
    asked: Asked
    topics: Annotated[dict[str, Topic], Field(min_length=1)]

    def __repr__(self) -> str:
        return f"<Mastery rule for {self.standard}, with {len(self.topics)} topic(s)>"

    __str__ = __repr__

    @property
    def uses_speed(self) -> bool:
        return any(topic.unknown_item.speed_weight for topic in self.topics.values())

    def covers(self, topic: str) -> bool:
        return topic in self.topics

    def decide_runs(self, runs: Runs) -> Outcomes:
        from tutorlens.mastery.default.batch import decide_runs

        return decide_runs(self, runs)

    @cached_property
    def _marks(self) -> dict[str, float]:
        # Made of stored numbers alone, so that every release gives a file the same marks.
        return {
            name: _mark(" ".join(one.baseline.hex() for one in topic.questions))
            for name, topic in self.topics.items()
        }

    def _topic(self, name: str | None) -> Topic:
        if name in self.topics:
            return self.topics[name]
        known = ", ".join(map(repr, list(self.topics)[:8]))
        more = f" and {len(self.topics) - 8} more" if len(self.topics) > 8 else ""
        found = "none was given" if name is None else f"the rule has no topic {name!r}"
        raise InputError(f"topic: {found}. Give one of {known}{more}.")

    def _start(self, topic: str | None, earlier: State | None) -> State:
        if topic is None and len(self.topics) == 1:
            [topic] = self.topics
        probability = self._topic(topic).prior
        assert topic is not None
        head_start, reason = 0.0, "No answers yet."
        if earlier is not None:
            carried = _CARRIED_SHARE * (_log_odds(earlier.probability) - _log_odds(probability))
            head_start = max(-_LARGEST_HEAD_START, min(carried, _LARGEST_HEAD_START))
            probability = probability_of(_log_odds(probability) + head_start)
            reason = "No answers yet; the last visit counts in part."
        evidence = (self._marks[topic], head_start, 0.0, 0.0)
        return State("default", topic, 0, "continue", probability, reason, evidence)

    def _accepts(self, state: State) -> bool:
        evidence = state.evidence
        return (
            _SUMS <= len(evidence) <= _SUMS + LONGEST_CAP
            and abs(evidence[1]) <= _LARGEST_HEAD_START
            and max(abs(evidence[2]), abs(evidence[3])) < 1e6
        )

    def _step(
        self, state: State, item: str, correct: bool, seconds: float | None, options: int | None
    ) -> State:
        topic = self._topic(state.topic)
        fit_mark, head_start, accuracy, speed = state.evidence[:_SUMS]
        cap = len(topic.questions)
        if fit_mark != self._marks[state.topic] or state.questions >= cap:
            raise InputError(
                "state: it comes from another fit of the rule. Start again from the learner's "
                "answers, or give it as their earlier state."
            )

        asked = topic.items.get(item, topic.unknown_item)
        repeated, met = False, state.evidence[_SUMS:]
        if topic.repeat_gain or topic.repeat_saving:
            item_mark = _mark(item)
            repeated = item_mark in met
            if not repeated:
                met += (item_mark,)
        guess = (
            asked.guess if options is None else 1 / options if options > 1 else topic.guess_floor
        )
        knows = probability_of(asked.log_odds + asked.discrimination * topic.repeat_gain * repeated)
        expected = guess + (1 - guess) * knows
        right, credit = _right_answer(topic, asked, seconds, repeated) if correct else (0.0, 0.0)

        memory = topic.memory
        accuracy = memory * accuracy + asked.discrimination * knows / expected * (right - expected)
        speed = memory * speed + asked.speed_weight * (credit - expected * USUAL_CREDIT)
        head_start *= memory
        question = topic.questions[state.questions]
        log_odds = (
            question.baseline
            + question.accuracy_weight * accuracy
            + question.speed_weight * speed
            + head_start
        )

        questions = state.questions + 1
        decision: Decision
        if question.pass_at is not None and log_odds >= question.pass_at:
            decision, why = "mastered", "enough to pass"
        elif questions == cap:
            decision, why = "not_yet", "too low to pass at the last question"
        elif question.hold_below is not None and log_odds < question.hold_below:
            decision, why = "not_yet", "low enough to stop asking"
        else:
            decision, why = "continue", "not yet enough to decide"
        probability = probability_of(log_odds)
        unknown = " The rule does not know this item." if asked is topic.unknown_item else ""
        reason = f"After answer {questions}, mastery is {probability:.1%} likely: {why}.{unknown}"
        evidence = (fit_mark, head_start, accuracy, speed, *met)
        return State("default", state.topic, questions, decision, probability, reason, evidence)


def _right_answer(
    topic: Topic, item: Item, seconds: float | None, repeated: bool
) -> tuple[float, float]:
    """How fully it counts as right, and its credit for speed."""
    if seconds is None or (
        seconds > PAUSE_SECONDS and seconds > PAUSE_FACTOR * item.typical_seconds
    ):
        return 1.0, USUAL_CREDIT
    usual = math.log(item.typical_seconds) - topic.repeat_saving * repeated
    speed = (usual - math.log(seconds)) / item.time_spread
    credit = ((speed if topic.faster_is_better else -speed) - NO_CREDIT) / (FULL_CREDIT - NO_CREDIT)
    right = 1.0
    if item.worthless_seconds is not None:
        slow = item.typical_seconds * math.exp(-NO_CREDIT * item.time_spread)
        right = (item.worthless_seconds - seconds) / max(item.worthless_seconds - slow, 1e-9)
    return max(0.0, min(right, 1.0)), max(0.0, min(credit, 1.0))


def _log_odds(probability: float) -> float:
    return math.log((probability + 1e-9) / (1 - probability + 1e-9))


def _mark(text: str) -> float:
    """A number for a text, which any language's JSON keeps exactly."""
    return float(crc32(text.encode(errors="replace")))

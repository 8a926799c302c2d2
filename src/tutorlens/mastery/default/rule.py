"""The default rule, one answer at a time."""

from __future__ import annotations

import math
from collections.abc import Iterable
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
from tutorlens.mastery.rule import ANOTHER_FIT, Answer, Decision, Rule, State, digest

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

    @cached_property
    def _fits(self) -> dict[str, str]:
        """Filled as topics are met, since a large rule would take a while."""
        return {}

    def _fit(self, topic: str) -> str:
        if topic not in self._fits:
            self._fits[topic] = digest(self.standard, self.asked, self._topic(topic))
        return self._fits[topic]

    def _could_make(self, state: State) -> bool:
        return state.evidence[0] == self._marks[state.topic]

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
        return State(
            "default", topic, 0, "continue", probability, reason, evidence, self._fit(topic)
        )

    def _accepts(self, state: State) -> bool:
        evidence = state.evidence
        return (
            _SUMS <= len(evidence) <= _SUMS + LONGEST_CAP
            and abs(evidence[1]) <= _LARGEST_HEAD_START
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
                repeated = (item_mark := _mark(name)) in met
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


def _log_odds(probability: float) -> float:
    return math.log((probability + 1e-9) / (1 - probability + 1e-9))


def _mark(text: str) -> float:
    """A number for a text, which any language's JSON keeps exactly."""
    return float(crc32(text.encode(errors="replace")))

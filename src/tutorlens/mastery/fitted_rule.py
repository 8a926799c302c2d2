"""The rule that `mastery fit` makes: its file, and one learner stepped live."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self
from zlib import crc32

from pydantic import Field, model_validator

from tutorlens.errors import InputError
from tutorlens.mastery import evidence as ev
from tutorlens.mastery.rule import (
    ANOTHER_FIT,
    CONTINUE,
    DECISIONS,
    MASTERED,
    Answer,
    Rule,
    State,
    digest,
)
from tutorlens.mastery.standard import LONGEST_CAP, Asked, Expected, Standard
from tutorlens.stored import Share, Stored

if TYPE_CHECKING:
    from tutorlens.mastery.runs import Outcomes
    from tutorlens.model.sequences import Sequences

NEVER = 1000.0
"""A bound beyond any log-odds."""
LogOdds = Annotated[float, Field(ge=-NEVER, le=NEVER)]
# No weight is negative: that is why a wrong answer can never do better than a right one.
Weight = Annotated[float, Field(ge=0, le=1000)]
Count = Annotated[int, Field(ge=0, le=LONGEST_CAP)]
Shift = Annotated[float, Field(ge=-20, le=20)]
Chance = Annotated[float, Field(ge=0, lt=1)]

# A returning learner may have learnt or forgotten, so the last visit only tilts this one.
_CARRIED_SHARE, LARGEST_HEAD_START = 0.5, 1.5
# Only study cards can fill a state this far. Later ones are then not remembered.
_LONGEST_EVIDENCE = ev.SUMS + 1000 * ev.RECORD
_UNCOUNTED = {
    ev.ECHO: " This answer does not count, since its item was just seen.",
    ev.TOO_FAST: " This answer does not count, since it was too fast to have been read.",
}


class FittedRule(Rule):
    """What a default rule of any format has."""

    kind: Literal["default"] = "default"
    standard: Standard
    asked: Asked
    topics: dict[str, Any]

    def __repr__(self) -> str:
        return f"<Mastery rule for {self.standard}, with {len(self.topics)} topic(s)>"

    __str__ = __repr__

    def covers(self, topic: str) -> bool:
        return topic in self.topics

    @property
    @abstractmethod
    def uses_speed(self) -> bool: ...

    @abstractmethod
    def _first_evidence(self, topic: str, head_start: float) -> tuple[float, ...]: ...

    @cached_property
    def _fits(self) -> dict[str | None, str]:
        """Filled as topics are met, since a large rule would take a while."""
        return {}

    def _fit(self, topic: str) -> str:
        key = topic if topic in self.topics else None
        if key not in self._fits:
            self._fits[key] = digest(self.standard, self.asked, self._topic(topic))
        return self._fits[key]

    def _topic(self, name: str | None) -> Any:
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
            carried = _CARRIED_SHARE * (log_odds_of(earlier.probability) - log_odds_of(probability))
            head_start = max(-LARGEST_HEAD_START, min(carried, LARGEST_HEAD_START))
            probability = ev.probability_of(log_odds_of(probability) + head_start)
            reason = "No answers yet; the last visit counts in part."
        evidence, reason = self._first_evidence(topic, head_start), reason + self._if_new(topic)
        return State(
            "default", topic, 0, "continue", probability, reason, evidence, self._fit(topic)
        )

    def _if_new(self, topic: str) -> str:
        return "" if topic in self.topics else " The topic is new, so the fallback rule decides."


class Item(NamedTuple):
    log_odds: Shift
    """Of knowing the answer, for a learner who is exactly at the standard."""
    discrimination: Annotated[float, Field(ge=0, le=100)]
    guess: Chance
    lucky: Chance
    """One over the usual number of options."""
    typical_seconds: Annotated[float, Field(gt=0)]
    speed_weight: Weight
    concept: Annotated[int, Field(ge=0)]
    """Its number in the topic, or 0 for none."""


class Question(NamedTuple):
    """How the sums are read after this many answers that count."""

    baseline: LogOdds
    ever: Weight
    lately: Weight
    just_now: Weight
    speed: Weight
    rust: Weight
    pass_at: LogOdds
    hold_below: LogOdds


class Reading(Stored):
    """How a topic's answers are turned into sums. `evidence.absorb` takes them in this order."""

    echo_rows: Count
    studied_first: bool
    """Whether an item's first question follows its study card, which `step` may not be told of."""
    overlap: Weight
    concept_overlap: Weight
    repeat_gain: Shift
    repeat_saving: Shift
    time_spread: Shift
    """Negative where the slower learners are the stronger."""

    @model_validator(mode="after")
    def _has_spread(self) -> Self:
        if abs(self.time_spread) < 0.01:
            raise ValueError("time_spread cannot be 0")
        return self

    def numbers(self, standard: Standard) -> tuple[float, ...]:
        return (*(float(value) for _, value in self), standard.time_limit or 0.0)


class Topic(Stored):
    learners: Annotated[int, Field(ge=0)]
    expected: Expected | None = None
    current: Expected | None = None
    """The same for the rule that it was compared with."""
    notes: tuple[str, ...] = ()
    prior: Share
    """The probability of mastery before any answer."""
    reading: Reading
    fewest_items: Annotated[int, Field(ge=1, le=3)]
    earliest_hold: Count
    last_pass_at: LogOdds
    questions: Annotated[tuple[Question, ...], Field(min_length=1, max_length=LONGEST_CAP)]
    unknown_item: Item
    items: dict[str, Item]

    def table(self) -> list[tuple[float, ...]]:
        """A line for each number of answers that count, from none."""
        return [(log_odds_of(self.prior), *[0.0] * ev.FEATURES, NEVER, -NEVER), *self.questions]

    def limits(self, standard: Standard) -> tuple[float, ...]:
        limits = len(self.questions), self.last_pass_at, self.earliest_hold, self.fewest_items
        return (*map(float, limits), float(standard.score is not None))


class DefaultRule(FittedRule):
    """Stops when the probability of mastery crosses a boundary.

    A state's evidence is `evidence.SUMS` numbers, and then a record for each item and concept met.
    """

    format_version: Literal[2] = 2
    expected: Expected | None = None
    """Over all topics, by their learners."""
    current_name: str | None = None
    current: Expected | None = None
    topics: Annotated[dict[str, Topic], Field(min_length=1)]
    fallback: Topic
    """For a topic that the log did not have."""

    @property
    def uses_speed(self) -> bool:
        return any(one.speed for topic in self.topics.values() for one in topic.questions)

    def covers(self, topic: str) -> bool:
        return True

    def decide_runs(self, runs: Sequences) -> Outcomes:
        from tutorlens.mastery.runs import topic_by_topic
        from tutorlens.mastery.stopping_boundary import decide

        return topic_by_topic(runs, lambda name, own: decide(self._topic(name), self.standard, own))

    def _topic(self, name: str | None) -> Topic:
        return super()._topic(name) if name is None else self.topics.get(name, self.fallback)

    def _first_evidence(self, topic: str, head_start: float) -> tuple[float, ...]:
        return tuple(head_start if place == ev.HEAD_START else 0.0 for place in range(ev.SUMS))

    def _could_make(self, state: State) -> bool:
        return False

    def _accepts(self, state: State) -> bool:
        # Another fit's state is never stepped, and may still be a returning learner's last.
        if state.fit != self._fit(state.topic):
            return True
        evidence = state.evidence
        return (
            len(evidence) in range(ev.SUMS, _LONGEST_EVIDENCE + 4 * LONGEST_CAP * ev.RECORD, 4)
            and 0 <= evidence[ev.COUNTED] <= evidence[ev.QUESTIONS] == state.questions
            and abs(evidence[ev.HEAD_START]) <= LARGEST_HEAD_START
            and max(map(abs, evidence)) < 1e12
            and min(evidence[ev.SUMS + ev.TRIES :: ev.RECORD], default=0) >= 0
        )

    @cached_property
    def _terms(self) -> dict[str, tuple[Topic, Any, Any, Any]]:
        """What a step needs, under each topic's digest."""
        return {}

    def _steps(self, state: State, answers: Iterable[Answer]) -> State:
        fit = state.fit or ""
        if fit not in self._terms:
            own, standard = self._topic(state.topic), self.standard
            self._terms[fit] = own, own.reading.numbers(standard), own.table(), own.limits(standard)
        topic, reading, table, limits = self._terms[fit]
        if state.questions >= limits[0]:
            raise InputError(ANOTHER_FIT)
        sums, decision, counted = list(state.evidence), CONTINUE, None
        for name, correct, seconds, options, time in answers:
            if correct is None and len(sums) > _LONGEST_EVIDENCE:
                continue
            item = topic.items.get(name, topic.unknown_item)
            at, group = _record(sums, mark(name)), item[-1] and _record(sums, -float(item[-1]))
            met = sums[at : at + ev.RECORD]
            concept = sums[group : group + ev.RECORD] if group else [0.0] * ev.RECORD
            right = math.nan if correct is None else float(correct)
            lucky = math.nan if options is None else 1 / options if options > 1 else 0.0
            status = ev.absorb(
                sums, met, concept, item, reading, right, seconds or math.nan, lucky, time or 0.0
            )
            sums[at : at + ev.RECORD] = met
            if group:
                sums[group : group + ev.RECORD] = concept
            if status != ev.STUDIED:
                counted, known = status, item is not topic.unknown_item
                decision, log_odds = ev.judge(sums, status, table[int(sums[ev.COUNTED])], limits)
                if decision != CONTINUE:
                    break

        questions, probability, reason = int(sums[ev.QUESTIONS]), state.probability, state.reason
        if counted is not None:
            probability = ev.probability_of(log_odds)
            why = self._why(decision, questions >= limits[0], sums[ev.DIFFERENT] < limits[3])
            reason = f"After answer {questions}, mastery is {probability:.1%} likely: {why}."
            reason += _UNCOUNTED.get(counted, "")
            if not known:
                reason += self._if_new(state.topic) or " The rule does not know this item."
        return State(
            "default",
            state.topic,
            questions,
            DECISIONS[decision],
            probability,
            reason,
            tuple(sums),
            fit,
        )

    def _why(self, decision: int, at_cap: bool, few_items: bool) -> str:
        if decision == MASTERED:
            return "enough to pass"
        if few_items and (at_cap or decision == CONTINUE):
            return "too few different items have counted for a pass"
        if decision == CONTINUE:
            return "not yet enough to decide"
        if at_cap:
            return "not enough to pass at the last question"
        if self.asked.practice:
            return "practice alone is unlikely to be enough, so help is needed"
        return "low enough to stop asking"


def _record(sums: list[float], key: float) -> int:
    """Where the record with this key begins. One is added if there is none."""
    keys = sums[ev.SUMS :: ev.RECORD]
    if key in keys:
        return ev.SUMS + ev.RECORD * keys.index(key)
    sums += (key, 0.0, 0.0, 0.0)
    return len(sums) - ev.RECORD


def log_odds_of(probability: float) -> float:
    return math.log((probability + 1e-9) / (1 - probability + 1e-9))


def mark(text: str) -> float:
    """A number for a text, which any language's JSON keeps exactly."""
    return float(crc32(text.encode(errors="replace")))

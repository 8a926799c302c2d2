"""The policy that users ship: its file, and one learner live. It loads no array library."""

from __future__ import annotations

import json
import os
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b
from itertools import accumulate, compress
from math import exp
from operator import ge, itemgetter
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from tutorlens.errors import InputError
from tutorlens.model import equations as eq
from tutorlens.model.learner_model import (
    BLANK,
    LEARNER_KEY,
    LearnerModel,
    LearnerState,
    StoredLearnerState,
)
from tutorlens.policies import schedule as scoring
from tutorlens.stored import (
    FileType,
    Share,
    Stored,
    StoredFile,
    checked_state,
    tidy_name,
)

LogWeight = Annotated[float, Field(ge=-200, le=200)]
Card = tuple[float, tuple[float, ...], float, float, bool]
"""An item as it stands for a learner: its weight, its row of the table, the time and step at which
it was last shown, and whether a probe may ask it."""

_MAY_BE_PROBED = itemgetter(4)
_ROLES = (None, "practice", "study", "test")
_LEAST_KEYS = {"item", "correct"}
_ANSWER_KEYS = _LEAST_KEYS | {"response_time", "time", "role", "options"}


class Forecast(Stored):
    """Of the items that a learner knows `delay` seconds after practice, against today's tutor."""

    delay: Annotated[float, Field(ge=0)]
    items: Annotated[float, Field(gt=0)]
    """That a learner could know, on average over the topics."""
    deployed: float
    value: float
    lift: float
    lift_low: float
    lift_high: float
    verdict: Literal["higher", "lower", "same", "unknown"]


class ItemPolicy(Stored):
    appeal: tuple[LogWeight, LogWeight, LogWeight] = (0.0, 0.0, 0.0)
    """For each of `schedule.GROUPS`."""
    concept: str | None = None
    pool: int | None = 0
    """A learner stays in the pool of their first item. With none, it is chosen only if allowed."""
    studied_first: bool = False
    earliest: Annotated[int, Field(ge=0)] = 0
    """How many of the topic's items a learner meets before this one."""


class Prerequisite(Stored):
    items: tuple[str, ...]
    needed: tuple[str, ...]
    least: tuple[float, float, float, float]
    """Among `needed`: the showings, right answers, items met and items got right."""

    def is_met(self, topic: str, records: Mapping[Any, Any]) -> bool:
        if any((eq.ITEM, topic, name) in records for name in self.items):
            return True
        needed = [records.get((eq.ITEM, topic, name), BLANK) for name in self.needed]
        shown, right = ([one[count] for one in needed] for count in (eq.SHOWN, eq.RIGHT))
        done = sum(shown), sum(right), sum(map(bool, shown)), sum(map(bool, right))
        return all(map(ge, done, self.least))


class TopicPolicy(Stored):
    repeats: bool
    items: Annotated[dict[str, ItemPolicy], Field(min_length=1)]
    prerequisites: tuple[Prerequisite, ...] = ()

    def item(self, name: str) -> ItemPolicy:
        return self.items.get(name) or self._usual

    @cached_property
    def _usual(self) -> ItemPolicy:
        studied = sum(one.studied_first for one in self.items.values())
        return ItemPolicy(studied_first=2 * studied > len(self.items))

    @cached_property
    def swayed(self) -> dict[str, list[str]]:
        """For each item, those whose cards change when it is shown."""
        concepts: dict[str | None, list[str]] = {}
        for name, one in self.items.items():
            concepts.setdefault(one.concept, []).append(name)
        swayed = {
            name: [name] if one.concept is None else concepts[one.concept]
            for name, one in self.items.items()
        }
        for gate in self.prerequisites:
            for name in (*gate.needed, *gate.items):
                swayed[name] = list(dict.fromkeys([*swayed.get(name, [name]), *gate.items]))
        return swayed

    @cached_property
    def gates(self) -> dict[str, list[Prerequisite]]:
        gates: dict[str, list[Prerequisite]] = {}
        for one in self.prerequisites:
            for name in one.items:
                gates.setdefault(name, []).append(one)
        return gates

    @cached_property
    def is_ordered(self) -> bool:
        return any(one.earliest for one in self.items.values())


class Choice(NamedTuple):
    item: str
    role: Literal["practice", "study"]
    """`study`: show the item with its answer."""
    propensity: float
    """The chance of this item here, as a probe or otherwise."""
    probe: bool
    success: float
    """The predicted chance of a right answer."""


@dataclass(frozen=True, slots=True)
class PolicyState:
    """One learner in one topic. It grows with the items met, not with the answers."""

    topic: str
    learner: LearnerState
    _dealer: object = field(compare=False)
    _met: int = field(compare=False)
    _hand: dict[str, Card] = field(compare=False)
    """Follows from the rest, and saves scoring every item again at each choice."""

    @property
    def questions(self) -> int:
        return self.learner.questions

    def to_dict(self) -> dict[str, Any]:
        return {"topic": self.topic, **self.learner.to_dict()}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), allow_nan=False)

    def __repr__(self) -> str:
        return f"<PolicyState in {self.topic!r} after {self.questions} question(s)>"


class StoredPolicyState(StoredLearnerState):
    """A state as JSON. Send it back as it was given."""

    topic: str


class Selector(StoredFile):
    """A recommended policy. Its fields are the policy file."""

    noun: ClassVar[str] = "policy"

    format_version: Literal[1] = 1
    kind: Literal["schedule"] = "schedule"
    description: tuple[str, ...]
    forecast: Forecast
    explore: Share
    table: dict[str, tuple[LogWeight, ...]]
    """For each of `schedule.SITUATIONS`, a log weight for each of `schedule.WAITS`."""
    slopes: dict[str, LogWeight]
    topics: Annotated[dict[str, TopicPolicy], Field(min_length=1)]
    model: LearnerModel
    """Keeps a learner's records, and gives `Choice.success`."""

    @model_validator(mode="after")
    def _whole(self) -> Self:
        widths = {*map(len, self.table.values())}
        if self.table.keys() != set(scoring.SITUATIONS) or widths != {len(scoring.WAITS)}:
            raise ValueError("table must have a log weight for each situation and wait")
        if self.slopes.keys() != set(scoring.SLOPES):
            raise ValueError(f"slopes must be {', '.join(scoring.SLOPES)}")
        listed = {
            (topic, name, one.concept)
            for topic, own in self.topics.items()
            for name, one in own.items.items()
        }
        if not listed <= set(self.model.catalogue.entries()):
            raise ValueError("topics must hold only the model's items, with their concepts")
        return self

    def __repr__(self) -> str:
        items = sum(len(topic.items) for topic in self.topics.values())
        return f"<Selector over {items:,} item(s) in {len(self.topics):,} topic(s)>"

    __str__ = __repr__

    def start(
        self,
        topic: str | None = None,
        *,
        earlier: PolicyState | None = None,
        answers: Iterable[Mapping[str, Any]] = (),
    ) -> PolicyState:
        """A learner's first state in a topic, which may be left out if there is only one.

        Args:
            earlier: Their last state, of any topic. Within a topic, just carry on from it.
            answers: What they did in this topic before, oldest first. Each has `item` and
                `correct`, and may have `response_time`, `time`, `role` and `options`.
        """
        if topic is None and earlier is None and len(self.topics) > 1:
            raise InputError(f"topic: the policy has {self._some_topics()}. Name one.")
        learner = self.model.start() if earlier is None else self._checked(earlier).learner
        usual = next(iter(self.topics)) if earlier is None else earlier.topic
        return self.step_through(
            self._state(usual if topic is None else tidy_name(topic), learner), answers
        )

    def choose(
        self,
        state: PolicyState,
        *,
        time: Any = None,
        allowed: Iterable[str] | None = None,
        seed: int | None = None,
    ) -> Choice:
        """The next item to show.

        Args:
            time: Now, as seconds since 1970 or a datetime. By default, just after the last
                question, so give it if learners take breaks.
            allowed: Choose only among these items, which may be new.
            seed: Makes the draw repeatable. Give each learner their own.
        """
        state, model = self._checked(state), self.model
        hand = state._hand if allowed is None else self._allowed(state, allowed)
        learner, cards, wait = state.learner, hand.values(), scoring.wait
        now, count = model.now(learner, time) if model.timed else 0.0, float(learner.questions)
        weights = [weight * row[wait(now - at, count - step)] for weight, row, at, step, _ in cards]
        if not (total := sum(weights)):
            if not weights:
                raise InputError("allowed: there is no item to choose. Name at least one.")
            weights, total = [1.0] * len(weights), len(weights)
        probed = list(map(_MAY_BE_PROBED, cards))
        if 0 < (asking := sum(compress(weights, probed))) < total:
            # An audit compares a question with other questions. So whether to study follows from
            # the state, and a propensity is then exact both in all and among items of its role.
            asks = _uniform(_history_mark(learner), count) < asking / total
            weights = [weight * (may == asks) for weight, may in zip(weights, probed, strict=True)]
            total, asking = sum(weights), asks
        askable = probed.count(True)
        explore, drawn = self.explore if asking else 0.0, _uniform(seed, count)
        if probe := drawn < explore:
            at = _place(probed, drawn / explore)
        else:
            at = _place(weights, (drawn - explore) / (1 - explore))
        item, topic = list(hand)[at], state.topic
        record = learner.records.get((eq.ITEM, topic, item), BLANK)
        study = scoring.is_study(record, self.topics[topic].item(item).studied_first)
        return Choice(
            item,
            "study" if study else "practice",
            min((1 - explore) * weights[at] / total + explore * probed[at] / (askable or 1), 1.0),
            probe,
            model.predict(learner, item, topic=topic, time=time),
        )

    def step(
        self,
        state: PolicyState,
        item: str,
        correct: bool | None,
        seconds: float | None = None,
        *,
        time: Any = None,
        role: str | None = None,
        options: int | None = None,
    ) -> PolicyState:
        """The state after an item was shown, at `time`. A study card has no answer."""
        if role not in _ROLES:
            raise InputError(f"role: found {role!r}. Give practice, study or test.")
        if correct is None and role in ("practice", "test"):
            raise InputError("correct: found None. Give True or False, or the role 'study'.")
        state, item = self._checked(state), tidy_name(item)
        topic, answer = state.topic, None if role == "study" else correct
        learner = self.model.update(
            state.learner, item, answer, seconds, topic=topic, time=time, options=options
        )
        own, hand = self.topics[topic], state._hand.copy()
        met = state._met + ((eq.ITEM, topic, item) not in state.learner.records)
        if item not in hand or (met > state._met and (met == 1 or own.is_ordered)):
            return self._state(topic, learner)
        for name in own.swayed.get(item, (item,)):
            if name in hand:
                hand[name] = self._card(own, topic, learner.records, met, name)
        return PolicyState(topic, learner, self, met, hand)

    def step_through(self, state: PolicyState, answers: Iterable[Mapping[str, Any]]) -> PolicyState:
        """`step` for each of some answers, as `start` takes them."""
        for one in answers:
            if not isinstance(one, Mapping) or not _LEAST_KEYS <= one.keys() <= _ANSWER_KEYS:
                raise InputError(
                    f"answers: found {one!r}. Give a dict with item and correct, and perhaps "
                    "response_time, time, role and options."
                )
            given = {key: one.get(key) for key in ("time", "role", "options")}
            state = self.step(state, one["item"], one["correct"], one.get("response_time"), **given)
        return state

    def read_state(
        self, stored: str | bytes | Mapping[str, Any] | StoredPolicyState
    ) -> PolicyState:
        """Read back what `PolicyState.to_json` or `to_dict` gave."""
        checked = checked_state(StoredPolicyState, stored)
        return self._state(checked.topic, self.model.read_state(checked))  # type: ignore[arg-type]

    def topic_for(self, topic: str) -> TopicPolicy:
        if topic not in self.topics:
            raise InputError(f"topic: found {topic!r}, and the policy has {self._some_topics()}.")
        return self.topics[topic]

    @cached_property
    def slope_list(self) -> list[float]:
        return [self.slopes[name] for name in scoring.SLOPES]

    @cached_property
    def _rows(self) -> list[tuple[float, ...]]:
        return [tuple(map(exp, self.table[name])) for name in scoring.SITUATIONS]

    def _some_topics(self) -> str:
        more = f" and {len(self.topics) - 5:,} more" if len(self.topics) > 5 else ""
        return ", ".join(map(repr, list(self.topics)[:5])) + more

    def _checked(self, state: PolicyState) -> PolicyState:
        if not isinstance(state, PolicyState):
            raise InputError(
                f"state: found a {type(state).__name__}. Read a stored state with read_state."
            )
        return state if state._dealer is self else self.read_state(state.to_dict())

    def _state(self, topic: str, learner: LearnerState) -> PolicyState:
        own = self.topic_for(topic)
        met = [name for level, home, name in learner.records if (level, home) == (eq.ITEM, topic)]
        pools = {own.items[name].pool for name in met if name in own.items} - {None}
        pools = pools or {one.pool for one in own.items.values()} - {None}
        names = [name for name, one in own.items.items() if one.pool in pools]
        names += [name for name in met if name not in own.items]
        hand = {name: self._card(own, topic, learner.records, len(met), name) for name in names}
        return PolicyState(topic, learner, self, len(met), hand)

    def _card(
        self, own: TopicPolicy, topic: str, records: Mapping[Any, Any], met: int, name: str
    ) -> Card:
        item, record = own.item(name), records.get((eq.ITEM, topic, name), BLANK)
        concept = records.get((eq.CONCEPT, topic, item.concept), BLANK)
        barred = met < item.earliest
        for gate in own.gates.get(name, ()):
            barred = barred or not gate.is_met(topic, records)
        may = scoring.is_open(record, own.repeats, barred)
        return (
            may * exp(scoring.standing(record, concept, item.appeal, self.slope_list)),
            self._rows[scoring.situation(record)],
            *scoring.last_shown(record),
            may and not scoring.is_study(record, item.studied_first),
        )

    def _allowed(self, state: PolicyState, allowed: Iterable[str]) -> dict[str, Card]:
        if isinstance(allowed, str | bytes) or not isinstance(allowed, Iterable):
            raise InputError(f"allowed: found {allowed!r}. Give a list of items.")
        hand, topic, records = state._hand, state.topic, state.learner.records
        return {
            name: hand.get(name) or self._card(self.topics[topic], topic, records, state._met, name)
            for name in (one if one in hand else tidy_name(one) for one in allowed)
        }


def _uniform(seed: object, count: float) -> float:
    """The count goes in so that one seed for a whole course does not repeat one draw."""
    bits = os.urandom(8) if seed is None else blake2b(f"{seed}:{count}".encode()).digest()[:8]
    return (int.from_bytes(bits) >> 11) * 2.0**-53


def _history_mark(learner: LearnerState) -> tuple[float, float]:
    """Differs between learners, and is the same after a state's trip through JSON."""
    record = learner.records.get(LEARNER_KEY, BLANK)
    return float(record[eq.SHOWN_AT]), float(record[eq.EVIDENCE]) + 0.0


def _place(weights: list[Any], share: float) -> int:
    totals = list(accumulate(weights))
    return bisect_right(totals, share * totals[-1] * (1 - 1e-15))


POLICY_FILES = FileType(
    "policy", "`tutorlens recommend`", {("schedule", 1): f"{__name__}:Selector"}
)


def load_policy(path: str | os.PathLike[str]) -> Selector:
    """Read the file that `recommend` or `Selector.save` wrote."""
    return POLICY_FILES.load(path)


def as_selector(policy: object) -> Selector:
    return POLICY_FILES.given(policy, Selector)

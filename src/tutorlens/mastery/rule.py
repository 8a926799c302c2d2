"""What every kind of rule can do, and its file. Deciding needs no array library."""

from __future__ import annotations

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field

from tutorlens.errors import InputError
from tutorlens.stored import (
    FileType,
    Share,
    Stored,
    StoredFile,
    checked_amount,
    checked_state,
    checked_time,
    tidy_name,
)

if TYPE_CHECKING:
    from tutorlens.mastery.runs import Outcomes
    from tutorlens.model.sequences import Sequences

ANOTHER_FIT = (
    "state: it comes from another fit of the rule. Start again from the learner's answers, or "
    "give it as their earlier state."
)

Answer = tuple[str, bool | None, float | None, int | None, float | None]
"""An item, whether it was right (None for a study card), seconds, options and time."""
Decision = Literal["continue", "mastered", "not_yet"]
DECISIONS: tuple[Decision, ...] = ("continue", "mastered", "not_yet")
CONTINUE, MASTERED, NOT_YET = range(3)


@dataclass(frozen=True, slots=True)
class State:
    """What `Rule.start` and `Rule.step` give. `Rule.read_state` reads it back from JSON."""

    kind: str
    topic: str
    questions: int
    decision: Decision
    probability: float
    """The probability of mastery."""
    reason: str
    evidence: tuple[float, ...]
    """The answers so far, summed up in the way of this kind of rule. Always finite."""
    fit: str | None = None
    """A digest of the rule that made it. States stored by release 0.1 have none."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "topic": self.topic,
            "questions": self.questions,
            "decision": self.decision,
            "probability": self.probability,
            "reason": self.reason,
            "evidence": list(self.evidence),
            "fit": self.fit,
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), allow_nan=False)


class StoredState(Stored):
    """A state as JSON. Send it back as it was given."""

    kind: str
    topic: str
    questions: Annotated[int, Field(ge=0, le=10**9)]
    decision: Decision
    probability: Share
    reason: str
    evidence: tuple[float, ...]
    fit: str | None = None


def _checked(answer: Sequence[Any]) -> Answer:
    item, correct, seconds, options, *time = answer
    if correct not in (True, False, None):
        raise InputError(f"correct: found {correct!r}. Give True, False, or None for study.")
    choices = checked_amount("options", options, "the number of choices, 0")
    return (
        tidy_name(item),
        None if correct is None else bool(correct),
        checked_amount("seconds", seconds, "a positive time") or None,
        None if choices is None else int(choices),
        checked_time(time[0]) if time else None,
    )


def digest(*parts: Stored) -> str:
    """The same in every release: it leaves out defaults, so a new field does not change it."""
    values = [part.model_dump(exclude_defaults=True) for part in parts]
    return sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


class Rule(StoredFile, ABC):
    """A mastery rule. Its fields are the rule file; a kind fills in the abstract methods."""

    noun: ClassVar[str] = "rule"

    format_version: int = 1
    kind: str

    def start(self, topic: str | None = None, *, earlier: State | None = None) -> State:
        """The state before the first answer. `earlier` is a returning learner's last state.

        `topic` may be left out where the rule has only one.
        """
        topic = None if topic is None else tidy_name(topic)
        if earlier is None:
            return self._start(topic, None)
        self._check_kind(earlier)
        if topic is not None and topic != earlier.topic:
            raise InputError(
                f"earlier: this state is of topic {earlier.topic!r}, not {topic!r}. "
                "Give the learner's state in the same topic, or none."
            )
        return self._start(earlier.topic, earlier)

    def step(
        self,
        state: State,
        item: str,
        correct: bool | None,
        seconds: float | None = None,
        *,
        options: int | None = None,
        time: Any = None,
    ) -> State:
        """The state after one more answer. A state that has been decided stays as it is.

        `seconds` is the response time; None, NaN and 0 mean that it is missing. `options` is the
        number of choices shown (0 for an open question), where that varies for an item. `time` is
        when the question was shown: seconds since 1970, or a datetime. `correct` is None for a
        card that was only studied, which is no question.
        """
        return self.step_through(state, [(item, correct, seconds, options, time)])

    def step_through(self, state: State, answers: Iterable[Sequence[Any]]) -> State:
        """`step` for each (item, correct, seconds, options[, time]), as far as the decision."""
        self._check_kind(state)
        if state.fit != self._fit(state.topic) and (state.fit or not self._could_make(state)):
            raise InputError(ANOTHER_FIT)
        checked = map(_checked, answers)
        return self._steps(state, checked) if state.decision == "continue" else state

    def step_each(
        self, states: Iterable[State], answers: Iterable[Sequence[Any] | None]
    ) -> list[State]:
        """Step a batch of learners: for each, an answer as `step_through` takes it, or None."""
        return [
            self.step_through(state, [answer]) if answer and state.decision == "continue" else state
            for state, answer in zip(states, answers, strict=True)
        ]

    def read_state(self, stored: str | bytes | Mapping[str, Any] | StoredState) -> State:
        """Read back what `State.to_json` or `State.to_dict` gave."""
        checked = checked_state(StoredState, stored)
        state = State(**vars(checked))
        self._check_kind(state)
        if not self._accepts(state):
            raise InputError(
                "state: its evidence does not come from this rule. Send a state back unchanged, "
                "or start again from the learner's answers."
            )
        return state

    def decide_runs(self, runs: Sequences) -> Outcomes:
        """What `start` and `step` give at the end of each run that `runs.by_run` made."""
        from tutorlens.mastery.runs import step_through_runs

        return step_through_runs(self, runs)

    def covers(self, topic: str) -> bool:
        """Whether the rule can decide in this topic."""
        return True

    def _check_kind(self, state: State) -> None:
        if not isinstance(state, State):
            raise InputError(
                f"state: found a {type(state).__name__}. Read a stored state with rule.read_state."
            )
        if state.kind != self.kind:
            raise InputError(
                f"state: it comes from a {state.kind!r} rule, and this is a {self.kind!r} rule. "
                "Start again from the learner's answers."
            )

    @abstractmethod
    def _fit(self, topic: str) -> str:
        """The `digest` of all that decides in this topic, which each state carries."""

    @abstractmethod
    def _could_make(self, state: State) -> bool:
        """Whether a state with no `fit` agrees with this rule, as far as its evidence shows."""

    @abstractmethod
    def _start(self, topic: str | None, earlier: State | None) -> State: ...

    @abstractmethod
    def _steps(self, state: State, answers: Iterable[Answer]) -> State:
        """Called on undecided states only, with each time positive and finite, or None."""

    @abstractmethod
    def _accepts(self, state: State) -> bool:
        """Whether a state from outside has evidence that `_steps` can safely work on."""


RULE_FILES = FileType(
    "rule",
    "`tutorlens mastery fit` or `mastery solve`",
    {
        ("default", 1): "tutorlens.mastery.format_1:Format1Rule",
        ("default", 2): "tutorlens.mastery.fitted_rule:DefaultRule",
        ("paper", 1): "tutorlens.mastery.paper.rule:PaperRule",
    },
)


def load_rule(path: str | os.PathLike[str]) -> Rule:
    """Read the file that `Rule.save`, `mastery fit` or `mastery solve` wrote."""
    return RULE_FILES.load(path)


def as_rule(rule: object) -> Rule:
    return RULE_FILES.given(rule, Rule)  # type: ignore[type-abstract]

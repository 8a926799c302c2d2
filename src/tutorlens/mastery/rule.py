"""What every kind of rule can do. Deciding needs nothing heavier than this module imports."""

from __future__ import annotations

import json
import math
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import TYPE_CHECKING, Annotated, Any, Literal
from unicodedata import normalize

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tutorlens.errors import InputError
from tutorlens.files import whole_file
from tutorlens.mastery.state import Decision, State

if TYPE_CHECKING:
    from tutorlens.mastery.runs import Outcomes, Runs

FORMAT_VERSION = 1
ANOTHER_FIT = (
    "state: it comes from another fit of the rule. Start again from the learner's answers, or "
    "give it as their earlier state."
)
_WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0")

Answer = tuple[str, bool, float | None, int | None]
Share = Annotated[float, Field(ge=0, le=1)]


class Stored(BaseModel):
    """A part of a rule file. An unknown key is refused, since it may be a misspelt setting."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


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


def tidy_name(name: object) -> str:
    """An id as the log's reader spells it, so that a live answer finds its item."""
    if type(name) is str and name.isascii() and name.isalnum():
        return name
    text = normalize("NFC", str(name)).replace("\xa0", " ").strip()
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def _amount(name: str, given: Any, wanted: str) -> float | None:
    """A plain float, since a NumPy one would spread into the state and break its JSON."""
    if given is None:
        return None
    try:
        amount = float(given)
    except (TypeError, ValueError):
        amount = -1
    if amount < 0:
        raise InputError(f"{name}: found {given!r}. Give {wanted} or None.")
    return amount if amount < math.inf else None


def _checked(answer: Answer) -> Answer:
    item, correct, seconds, options = answer
    if correct not in (True, False):
        raise InputError(f"correct: found {correct!r}. Give True or False.")
    seconds = _amount("seconds", seconds, "a positive time")
    choices = _amount("options", options, "the number of choices, 0")
    return (
        tidy_name(item),
        bool(correct),
        seconds or None,
        None if choices is None else int(choices),
    )


def digest(*parts: Stored) -> str:
    """The same in every release: it leaves out defaults, so a new field does not change it."""
    values = [part.model_dump(exclude_defaults=True) for part in parts]
    return sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    place = ".".join(str(part) for part in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message


class Rule(Stored, ABC):
    """A mastery rule. Its fields are the rule file; a kind fills in the abstract methods."""

    format_version: Literal[1] = 1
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
        correct: bool,
        seconds: float | None = None,
        *,
        options: int | None = None,
    ) -> State:
        """The state after one more answer. A state that has been decided stays as it is.

        `seconds` is the response time; None, NaN and 0 mean that it is missing. `options` is the
        number of choices shown (0 for an open question), where that varies for an item.
        """
        return self.step_through(state, [(item, correct, seconds, options)])

    def step_through(self, state: State, answers: Iterable[Answer]) -> State:
        """`step` for each (item, correct, seconds, options) in turn, as far as the decision."""
        self._check_kind(state)
        if state.fit != self._fit(state.topic) and (state.fit or not self._could_make(state)):
            raise InputError(ANOTHER_FIT)
        checked = map(_checked, answers)
        return self._steps(state, checked) if state.decision == "continue" else state

    def read_state(self, stored: str | bytes | Mapping[str, Any] | StoredState) -> State:
        """Read back what `State.to_json` or `State.to_dict` gave."""
        try:
            if isinstance(stored, str | bytes):
                checked = StoredState.model_validate_json(stored)
            else:
                checked = StoredState.model_validate(stored)
        except ValidationError as error:
            raise InputError(f"state: {first_problem(error)}. Send it back unchanged.") from None
        state = State(**vars(checked))
        self._check_kind(state)
        if not self._accepts(state):
            raise InputError(
                "state: its evidence does not come from this rule. Send a state back unchanged, "
                "or start again from the learner's answers."
            )
        return state

    def covers(self, topic: str) -> bool:
        """Whether the rule can decide in this topic."""
        return True

    def save(self, path: str | os.PathLike[str]) -> None:
        with whole_file(path, renews="rule") as draft:
            draft.write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8")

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

    @abstractmethod
    def decide_runs(self, runs: Runs) -> Outcomes:
        """What `start` and `step` would give at the end of each run, for a whole log at once."""

"""The model that users keep: its file, and one learner stepped live. It loads no array library."""

from __future__ import annotations

import json
import math
import os
import random
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self
from zlib import crc32

from pydantic import Field, model_validator

from tutorlens.errors import InputError
from tutorlens.model import equations as eq
from tutorlens.model.catalogue import Catalogue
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
    from tutorlens.stats.network import Network

Bounded = Annotated[float, Field(ge=-1e4, le=1e4)]
Record = tuple[float, ...]
Key = tuple[int, str, str]
"""A record's level, its topic, and its concept or item."""

BLANK: Record = (0.0,) * eq.FIELDS
LEARNER_KEY = (eq.LEARNER, "", "")
_SHARES = ("kept_evidence", "slip", "form")
_POSITIVE = ("variance", "time.variance", "time.learner_prior", "pause", *_SHARES)
_POSITIVE_TRAITS = ("discrimination", "pace", "ease_variance", "lucky")
_LONGEST_LOG_SECONDS = 15.0


class Form(Stored):
    """The model under one form of memory."""

    name: str
    share: Share
    """How far held-out learners favour it."""
    weights: dict[str, Bounded]
    directions: dict[str, Bounded]
    traits: dict[str, tuple[Bounded, ...]]
    """Each has a value for each node of the catalogue."""
    errors: dict[str, tuple[Bounded, ...]]
    """For a weight, or a trait of all items, how it moves with each of some standard normals."""

    @model_validator(mode="after")
    def _whole(self) -> Self:
        for field, names in (("weights", eq.WEIGHTS), ("traits", eq.TRAITS)):
            for name in sorted(getattr(self, field).keys() ^ set(names)):
                raise ValueError(f"{field}.{name} is {'missing' if name in names else 'not known'}")
        for name, value in self.weights.items():
            if (value < 0 and name.startswith(_POSITIVE)) or (
                value > 1 and name.startswith(_SHARES)
            ):
                raise ValueError(f"weights.{name} cannot be {value}")
        for name in _POSITIVE_TRAITS:
            if min(self.traits[name], default=0) < 0:
                raise ValueError(f"traits.{name} cannot be negative")
        if (
            self.errors.keys() - {*eq.WEIGHTS, *eq.TRAITS}
            or len({*map(len, self.errors.values())}) > 1
        ):
            raise ValueError("errors must be of known weights and traits, and equally long")
        return self

    @cached_property
    def weight_list(self) -> list[float]:
        return [self.weights[name] for name in eq.WEIGHTS]

    @cached_property
    def node_traits(self) -> list[Record]:
        return list(zip(*(self.traits[name] for name in eq.TRAITS), strict=True))


class Correction(Stored):
    """A small network that adds to the log-odds of a prediction."""

    inner: dict[str, tuple[Bounded, ...]]
    outer: tuple[Bounded, ...]

    @model_validator(mode="after")
    def _whole(self) -> Self:
        widths = {len(self.outer), *map(len, self.inner.values())}
        if self.inner.keys() != set(eq.CUES) or len(widths) > 1:
            raise ValueError("inner must have every cue, each as long as outer")
        return self

    @cached_property
    def network(self) -> Network:
        import numpy as np

        from tutorlens.stats.network import Network

        inner = np.array([self.inner[cue] for cue in eq.CUES], np.float32)
        return Network(inner, np.array(self.outer, np.float32)[:, None])


@dataclass(frozen=True, slots=True)
class LearnerState:
    """What a model knows of one learner. It grows with the items met, not with the answers."""

    model: int
    """The mark of the fit that made it."""
    records: Mapping[Key, Record]

    @property
    def questions(self) -> int:
        return int(self.records.get(LEARNER_KEY, BLANK)[eq.SHOWN])

    def to_dict(self) -> dict[str, Any]:
        records = [[*key, list(record)] for key, record in self.records.items()]
        return {"model": self.model, "records": records}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), allow_nan=False)

    def __repr__(self) -> str:
        return f"<LearnerState after {self.questions} question(s)>"


class StoredLearnerState(Stored):
    """A state as JSON. Send it back as it was given."""

    model: int
    records: list[
        tuple[
            Annotated[int, Field(ge=eq.LEARNER, le=eq.ITEM)],
            str,
            str,
            Annotated[
                tuple[Annotated[float, Field(ge=-1e11, le=1e11)], ...],
                Field(min_length=eq.FIELDS, max_length=eq.FIELDS),
            ],
        ]
    ]

    @model_validator(mode="after")
    def _possible(self) -> Self:
        counts = (
            eq.PRECISION,
            eq.RIGHT,
            eq.WRONG,
            eq.STREAK,
            eq.SPACING,
            eq.STABILITY,
            eq.TIMED,
            eq.MASSED,
        )
        for *_, record in self.records:
            answers = record[eq.RIGHT] + record[eq.WRONG]
            if min(record[field] for field in counts) < 0 or record[eq.SHOWN] < answers:
                raise ValueError("records: a count is impossible")
        return self


class LearnerModel(StoredFile):
    """A fitted model of learners. Its fields are the model file, and its first form predicts."""

    noun: ClassVar[str] = "model"

    format_version: Literal[1] = 1
    kind: Literal["learner-model"] = "learner-model"
    timed: bool
    """Whether it forgets by the clock. If not, it goes by position and ignores `time`."""
    response_times: bool
    catalogue: Catalogue
    forms: Annotated[tuple[Form, ...], Field(min_length=1)]
    correction: Correction | None

    @model_validator(mode="after")
    def _aligned(self) -> Self:
        for place, form in enumerate(self.forms):
            for name, values in form.traits.items():
                if len(values) != self.catalogue.nodes:
                    raise ValueError(f"forms.{place}.traits.{name} does not match the catalogue")
        return self

    def __repr__(self) -> str:
        topics = self.catalogue.topics
        items = sum(len(topic.items) for topic in topics.values())
        return f"<LearnerModel of {items:,} item(s) in {len(topics):,} topic(s)>"

    __str__ = __repr__

    @cached_property
    def mark(self) -> int:
        """Made of stored numbers alone, so that every release gives a file the same mark."""
        return crc32(" ".join(float(one).hex() for one in self.forms[0].weight_list).encode())

    def start(self) -> LearnerState:
        """A learner of whom nothing is known."""
        return LearnerState(self.mark, MappingProxyType({}))

    def predict(
        self,
        state: LearnerState,
        item: str,
        *,
        topic: str | None = None,
        concept: str | None = None,
        time: Any = None,
        options: int | None = None,
        direction: str | None = None,
    ) -> float:
        """The chance of a right answer.

        Args:
            topic: Needed only for an item that is new, or in several topics.
            concept: That of an item that is new.
            time: When the question is shown: seconds since 1970, or a datetime. By default, just
                after the last question.
            options: The number of choices, 0 for an open question. By default, as the item is
                usually asked.
        """
        path, traits, _ = self.path(state, item, topic, concept)
        now, lucky, shift = self.context(state, traits, time, options, direction)
        believed = eq.belief(path, traits, self.forms[0].weight_list, now, lucky, shift)
        if self.correction is None:
            return believed[0]
        cues, network = [0.0] * len(eq.CUES), self.correction.network
        eq.write_cues(path, traits, believed, now, shift, cues)
        return eq.sigmoid(cues[1] + float(network.outputs(cues)[0]))

    def update(
        self,
        state: LearnerState,
        item: str,
        correct: bool | None,
        seconds: float | None = None,
        *,
        topic: str | None = None,
        concept: str | None = None,
        time: Any = None,
        options: int | None = None,
        direction: str | None = None,
    ) -> LearnerState:
        """The state after one more answer. `correct` is None for a card that was only studied."""
        if correct not in (True, False, None):
            raise InputError(f"correct: found {correct!r}. Give True, False, or None for study.")
        seconds = checked_amount("seconds", seconds, "a positive time")
        before, traits, keys = self.path(state, item, topic, concept)
        path: Any = tuple(map(list, before))
        eq.absorb(
            path,
            traits,
            self.forms[0].weight_list,
            *self.context(state, traits, time, options, direction),
            math.nan if correct is None else float(correct),
            math.log(seconds) if seconds else math.nan,
            keys[eq.CONCEPT] is not None,
            True,
        )
        changed = {key: tuple(record) for key, record in zip(keys, path, strict=True) if key}
        return LearnerState(state.model, MappingProxyType(state.records | changed))  # type: ignore[operator]

    step = update

    def sample(
        self,
        state: LearnerState,
        item: str,
        *,
        topic: str | None = None,
        time: Any = None,
        options: int | None = None,
        seed: int | None = None,
    ) -> tuple[bool, float | None]:
        """An answer that this learner might give, and its seconds if the log had any."""
        path, traits, _ = self.path(state, item, topic, None)
        now, lucky, shift = self.context(state, traits, time, options, None)
        weights, draw = self.forms[0].weight_list, random.Random(seed)
        chance = eq.belief(path, traits, weights, now, lucky, shift)[0]
        correct = draw.random() < chance
        terms = eq.time_terms(path, now, chance, lucky, 1.0 - correct)
        usual = min(eq.expected_log_seconds(path, traits, weights, terms), _LONGEST_LOG_SECONDS)
        seconds = draw.lognormvariate(usual, weights[eq.TIME_VARIANCE] ** 0.5)
        return correct, seconds if self.response_times else None

    def read_state(self, stored: str | bytes | Mapping[str, Any]) -> LearnerState:
        """Read back what `LearnerState.to_json` or `to_dict` gave."""
        checked = checked_state(StoredLearnerState, stored)
        records = {(level, topic, name): record for level, topic, name, record in checked.records}
        state = LearnerState(checked.model, MappingProxyType(records))
        self._check(state)
        return state

    def path(
        self, state: LearnerState, item: str, topic: str | None, concept: str | None
    ) -> tuple[eq.Path, Record, tuple[Key, Key, Key | None, Key]]:
        """The learner's records down to an item, the item's traits, and the records' keys."""
        self._check(state)
        item, catalogue = tidy_name(item), self.catalogue
        topic = self._topic_of(item) if topic is None else tidy_name(topic)
        if (place := catalogue.places.get((topic, item))) is not None:
            concept = catalogue.topics[topic].concepts[place - catalogue.spans[topic].start]
        elif concept is not None:
            concept = tidy_name(concept)
        keys = (
            LEARNER_KEY,
            (eq.TOPIC, topic, ""),
            None if concept is None else (eq.CONCEPT, topic, concept),
            (eq.ITEM, topic, item),
        )
        path: Any = tuple(state.records.get(key, BLANK) if key else BLANK for key in keys)
        return path, self.forms[0].node_traits[catalogue.nearest_node(topic, item, concept)], keys

    def now(self, state: LearnerState, time: Any) -> float:
        given, learner = checked_time(time), state.records.get(LEARNER_KEY, BLANK)
        if given is not None and self.timed:
            return given
        return learner[eq.SHOWN_AT] + eq.UNTIMED_SECONDS * (learner[eq.SHOWN] > 0)

    def context(
        self, state: LearnerState, traits: Record, time: Any, options: Any, direction: Any
    ) -> tuple[float, float, float]:
        """The `now`, `lucky` and `shift` of the equations."""
        choices = checked_amount("options", options, "the number of choices, 0")
        lucky = traits[eq.LUCKY] if choices is None else 1 / choices if choices >= 2 else 0.0
        shift = 0.0 if direction is None else self.forms[0].directions.get(tidy_name(direction), 0)
        return self.now(state, time), lucky, shift

    def _topic_of(self, item: str) -> str:
        if len(self.catalogue.topics) == 1:
            return next(iter(self.catalogue.topics))
        first, *others = self.catalogue.topics_of_items.get(item, [""])
        if others:
            raise InputError(
                f"topic: the item {item!r} is in {first!r} and {others[0]!r}. Give its topic."
            )
        return first

    def _check(self, state: LearnerState) -> None:
        if not isinstance(state, LearnerState):
            raise InputError(
                f"state: found a {type(state).__name__}. Read a stored state with read_state."
            )
        if state.model != self.mark:
            raise InputError(
                "state: it comes from another fit. Start again from the learner's answers."
            )


_MODEL_FILES = FileType(
    "model", "`tutorlens model fit`", {("learner-model", 1): f"{__name__}:LearnerModel"}
)


def load_model(path: str | os.PathLike[str]) -> LearnerModel:
    """Read the file that `model fit` or `LearnerModel.save` wrote."""
    return _MODEL_FILES.load(path)


def as_model(model: object) -> LearnerModel:
    return _MODEL_FILES.given(model, LearnerModel)

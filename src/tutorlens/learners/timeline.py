"""One topic's rows as arrays, in the order that each learner met them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tutorlens.log.answer_log import ROLES, AnswerLog

Floats = NDArray[np.float64]
Codes = NDArray[np.int32]
Mask = NDArray[np.bool_]
Places = NDArray[np.int64]

SITTING_BREAK = 1800.0
"""Seconds without an answer that end a sitting."""

_SECONDS_PER_UNTIMED_ROW = 10.0


@dataclass(frozen=True)
class Timeline:
    """Every field has one entry for each row."""

    place: Places  # where the row is in the `AnswerLog`
    learner: Codes
    item: Codes  # a place in the topic's list of items
    correct: Floats  # NaN on study rows
    guess: Floats  # 1 / options, and 0 for an open question
    time: Floats  # evenly spaced where the log has no times
    log_seconds: Floats  # NaN where unknown
    practice: Mask
    probe: Mask

    def __len__(self) -> int:
        return len(self.place)

    def take(self, rows: Mask | Places) -> "Timeline":
        return Timeline(*(getattr(self, column.name)[rows] for column in fields(self)))

    @cached_property
    def learner_start(self) -> Places:
        """For each row, the first row of its learner."""
        begins = np.diff(self.learner, prepend=-1) != 0
        return np.maximum.accumulate(np.where(begins, np.arange(len(self)), 0))

    @cached_property
    def answered(self) -> Mask:
        return ~np.isnan(self.correct)

    @cached_property
    def position(self) -> Places:
        """How many answers the learner gave before each row."""
        before: Places = np.cumsum(self.answered) - self.answered
        return before - before[self.learner_start]

    @cached_property
    def next_attempt(self) -> Places:
        """For each answer, the learner's next answer to the same item, or -1."""
        answers = np.flatnonzero(self.answered)
        pair = self.learner[answers].astype(np.int64) << 32 | self.item[answers]
        order = np.argsort(pair, kind="stable")
        returns = np.flatnonzero(np.diff(pair[order]) == 0)
        following = np.full(len(self), -1)
        following[answers[order[returns]]] = answers[order[returns + 1]]
        return following

    @cached_property
    def first_attempt(self) -> Mask:
        first = self.answered.copy()
        first[self.next_attempt[self.next_attempt >= 0]] = False
        return first

    @cached_property
    def _introductions(self) -> tuple[Places, Places]:
        """The sorted learner-item pairs that were studied or practised, and the first such row."""
        rows = np.flatnonzero(self.practice | ~self.answered)
        pairs, first = np.unique(
            self.learner[rows].astype(np.int64) << 32 | self.item[rows], return_index=True
        )
        return np.append(pairs, np.iinfo(np.int64).max), np.append(rows[first], len(self))

    def introduced(self, rows: Places, items: Codes) -> Mask:
        """Whether the learner had studied or practised each of (rows, any) `items` before the
        row. A test introduces nothing."""
        pairs, first = self._introductions
        wanted = self.learner[rows, None].astype(np.int64) << 32 | items
        at = np.searchsorted(pairs, wanted)
        return (pairs[at] == wanted) & (first[at] < rows[:, None])


def timelines(log: AnswerLog, items: Mapping[str, Sequence[str]]) -> dict[str, Timeline]:
    """A timeline for each topic that `items` lists; it is empty where the log lacks the topic."""
    answers, rows = log.answers, log.answers.height

    def column(name: str, absent: float) -> Floats:
        if not log.has(name):
            return np.full(rows, absent)
        return answers[name].cast(pl.Float64).fill_null(absent).to_numpy()

    whole = Timeline(
        place=np.arange(rows),
        learner=log.codes("learner"),
        item=log.codes("item"),
        correct=column("correct", np.nan),
        guess=lucky_guess(column("options", 0.0)),
        time=column("time", 0.0) if log.has("time") else _even_times(log.codes("learner")),
        log_seconds=np.log(column("response_time", np.nan)),
        practice=log.codes("role") == ROLES.index("practice"),
        probe=column("probe", 0.0) > 0,
    )
    topic = log.codes("topic")
    order = np.argsort(topic, kind="stable")
    edges = np.searchsorted(topic[order], np.arange(len(log.names("topic")) + 1))
    spans = {name: order[edges[at] : edges[at + 1]] for at, name in enumerate(log.names("topic"))}
    item_codes = {name: code for code, name in enumerate(log.names("item"))}
    # The spare last slot takes the items that this log has never seen.
    local = np.zeros(len(item_codes) + 1, np.int32)
    found = {}
    for name, pool in items.items():
        local[[item_codes.get(item, -1) for item in pool]] = np.arange(len(pool))
        timeline = whole.take(spans.get(name, order[:0]))
        timeline.item[:] = local[timeline.item]
        found[name] = timeline
    return found


def logged_numbers(log: AnswerLog, column: str, line: Timeline) -> Floats:
    """A numeric column at the timeline's rows; NaN where it is absent, missing or infinite."""
    table = log.answers if log.has(column) else log.extra
    if column not in table.columns:
        return np.full(len(line), np.nan)
    numbers = table[column].gather(line.place).cast(pl.Float64).to_numpy()
    return np.where(np.isfinite(numbers), numbers, np.nan)


def at_most(rows: Places, most: int, rng: np.random.Generator) -> Places:
    """A sample in order. It has no fixed stride, which probes could match."""
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))


def lucky_guess(options: NDArray[np.number]) -> Floats:
    return np.where(options >= 2, 1 / np.maximum(options, 2), 0.0)


def _even_times(learner: Codes) -> Floats:
    return (np.arange(len(learner)) - np.searchsorted(learner, learner)) * _SECONDS_PER_UNTIMED_ROW

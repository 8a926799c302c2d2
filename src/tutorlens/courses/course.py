"""A course: some items, the rules for showing them, and when its learners sit down."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tutorlens.model import equations as eq
from tutorlens.model.batch import BatchModel, Learners
from tutorlens.model.sequences import Codes, Floats, Mask, Places, Sequences
from tutorlens.policies.eligibility import Eligibility
from tutorlens.policies.order import Barrier, Gate

_LONGEST_PAUSE = 300.0
"""Seconds. A longer gap is no part of a question, as in the model of time."""


@dataclass(frozen=True, eq=False)
class Sittings:
    """Each learner's, laid end to end.

    Lengths are in the seconds that the model expects of each question, so that a logged course and
    a rolled one are measured by the same clock.
    """

    edges: Places  # each learner's first sitting, and then the number of sittings
    starts: Floats
    lengths: Floats

    def __len__(self) -> int:
        return len(self.edges) - 1

    @cached_property
    def totals(self) -> Floats:
        return np.add.reduceat(self.lengths, self.edges[:-1])

    def take(self, learners: Places) -> Self:
        edges, own = _gathered(self.edges, learners)
        return replace(self, edges=edges, starts=self.starts[own], lengths=self.lengths[own])

    def lasting(self, seconds: float, learners: int, rng: np.random.Generator) -> Self:
        """Learners who practise for `seconds` in all, in sittings and breaks drawn from these."""
        breaks = np.delete(np.diff(self.starts) - self.lengths[:-1], self.edges[1:-1] - 1)
        shape = learners, int(2 * seconds / self.lengths.mean()) + 8
        lengths = rng.choice(self.lengths, shape)
        lengths[:, -1] = seconds
        lengths = np.diff(np.minimum(lengths.cumsum(axis=1), seconds), axis=1, prepend=0)
        pauses = rng.choice(np.maximum(breaks, 0), shape) if len(breaks) else np.zeros(shape)
        starts = (lengths + pauses).cumsum(axis=1) - lengths - pauses
        kept = lengths > 0
        edges = np.append(0, kept.sum(axis=1).cumsum())
        return replace(self, edges=edges, starts=starts[kept], lengths=lengths[kept])


@dataclass(frozen=True, eq=False)
class Course:
    """Arrays have an entry for each item."""

    topic: str
    items: Codes  # places in the catalogue, ascending
    repeats: bool
    studied_first: Mask
    retired: Mask
    earliest: Floats  # how many items a learner meets before it
    gates: Sequence[Gate]  # with places among `items`
    delay: float  # from the last question to when knowledge is counted
    changed: bool = False  # whether items were added or retired during the log

    @classmethod
    def of(cls, topic: str, first: int, rules: Eligibility, pool: int, delay: float) -> Self:
        """One pool of a topic, whose `first` item has that place in the catalogue."""
        own = np.flatnonzero(rules.pool == pool)
        retired = np.isfinite(rules.closes[own])
        # A prerequisite that nobody can meet any more bars nothing.
        gates = [
            replace(gate, items=np.flatnonzero(np.isin(own, gate.items)), needed=needed)
            for gate in rules.gates
            if len(needed := np.flatnonzero(np.isin(own, gate.needed))) == len(gate.needed)
            and not retired[needed].any()
        ]
        # Nor can an item wait for more items than may come before it.
        earliest = rules.earliest[own, 0]
        earliest = np.minimum(earliest, np.searchsorted(np.sort(earliest[~retired]), earliest))
        items, studied = (first + own).astype(np.int32), rules.studied_first[own]
        changed = bool(retired.any() or np.isfinite(rules.opens[own]).any())
        return cls(topic, items, rules.repeats, studied, retired, earliest, gates, delay, changed)

    def barred(self, learners: Learners) -> Mask:
        """The items that the order of teaching keeps back."""
        if not self.gates and not self.earliest.any():
            return np.zeros(learners.items.shape, bool)
        shown, right = (learners.field(eq.ITEM, name) for name in (eq.SHOWN, eq.RIGHT))
        barred = (shown > 0).sum(axis=1, keepdims=True) < self.earliest
        if self.gates:
            barred |= self._barrier.keeps_back(shown, right, as_logged=False)
        return np.asarray(barred)

    @cached_property
    def _barrier(self) -> Barrier:
        return Barrier(self.gates, len(self.items))


@dataclass(frozen=True, eq=False)
class Logged:
    """What some learners did in a course, with the tests left out."""

    rows: Sequences
    candidate: Codes  # each row's place among the course's items
    sittings: Sittings
    seconds: Floats  # what the model expects of each row
    pace: float  # real seconds for each of the model's

    @classmethod
    def of(cls, rows: Sequences, course: Course, model: BatchModel) -> Self:
        seconds = _expected_seconds(rows, model)
        gap = np.diff(rows.time, prepend=0)
        answering = np.roll(np.nan_to_num(np.exp(rows.log_seconds)), 1)
        begins = (gap - answering > _LONGEST_PAUSE) & rows.timed
        begins[rows.starts[:-1]] = True
        first = np.flatnonzero(begins)
        sittings = Sittings(
            np.searchsorted(first, rows.starts), rows.time[first], np.add.reduceat(seconds, first)
        )
        within = np.flatnonzero(~begins & (gap > 0))
        pace = gap[within].sum() / seconds[within - 1].sum() if len(within) and rows.timed else 1.0
        candidate = np.searchsorted(course.items, rows.item).astype(np.int32)
        return cls(rows, candidate, sittings, seconds, float(pace))

    def take(self, learners: Places) -> Self:
        """A learner may be taken more than once."""
        edges, own = _gathered(self.rows.starts, learners)
        numbers = np.repeat(np.arange(len(learners), dtype=np.int32), np.diff(edges))
        rows, sittings = replace(self.rows.take(own), learner=numbers), self.sittings.take(learners)
        return type(self)(rows, self.candidate[own], sittings, self.seconds[own], self.pace)


def _gathered(edges: Places, learners: Places) -> tuple[Places, Places]:
    """For some learners' stretches laid end to end: their edges, and where each entry was."""
    counts = np.diff(edges)[learners]
    taken = np.append(0, np.cumsum(counts))
    return taken, np.arange(taken[-1]) + np.repeat(edges[learners] - taken[:-1], counts)


def study_seconds(weights: Floats) -> float:
    return float(weights[eq.PAUSE + 2]) or eq.UNTIMED_SECONDS


def _expected_seconds(rows: Sequences, model: BatchModel) -> Floats:
    if not rows.timed:
        return np.full(len(rows), eq.UNTIMED_SECONDS)
    weights, terms = model.weights, model.replay(rows).walk(time_terms=True)[3]
    usual = (
        model.item_traits[rows.item, eq.LOG_SECONDS] + terms @ weights[eq.TIME : eq.TIME_VARIANCE]
    )
    pause = weights[eq.PAUSE + (rows.correct == 1)]
    asked = np.exp(usual + weights[eq.TIME_VARIANCE] / 2) + pause
    return np.where(rows.answered, asked, study_seconds(weights))

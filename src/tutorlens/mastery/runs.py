"""`Sequences` as runs: the practice and study rows of one learner in one topic.

Runs go topic by topic, and `learner` numbers them, so `starts` gives each one's first row.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from tutorlens.errors import InputError
from tutorlens.log.answer_log import AnswerLog
from tutorlens.mastery.fitted_rule import FittedRule
from tutorlens.mastery.rule import DECISIONS, Rule
from tutorlens.model import equations as eq
from tutorlens.model.catalogue import Catalogue
from tutorlens.model.sequences import Codes, Floats, Mask, Places, Sequences
from tutorlens.stats.sampling import fractions

NO_PRACTICE = "The log has no practice rows. Check --test, --study and its role column."
_NO_TOPIC = "all"
"""The topic of a log that has no topic column."""


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Where each run stood when it was decided, or when it ended."""

    decision: Any  # (runs,) place in DECISIONS
    questions: Codes
    probability: Floats

    @classmethod
    def blank(cls, runs: int) -> "Outcomes":
        return cls(np.zeros(runs, np.int8), np.zeros(runs, np.int32), np.zeros(runs))


def by_run(sequences: Sequences) -> Sequences:
    """Test rows are left out, as are runs with no question."""
    rows = np.flatnonzero(sequences.practice | ~sequences.answered)
    topic = sequences.paths[sequences.item[rows], eq.TOPIC]
    order = np.argsort(topic.astype(np.min_scalar_type(topic.max(initial=0))), kind="stable")
    rows, topic = rows[order], topic[order]
    begins = (np.diff(sequences.learner[rows], prepend=-1) != 0) | (np.diff(topic, prepend=0) != 0)
    run = np.cumsum(begins, dtype=np.int32) - 1
    asked = (np.bincount(run, sequences.practice[rows]) > 0)[run]
    return replace(sequences.take(rows[asked]), learner=run[asked])


def practice_runs(log: AnswerLog, sequences: Sequences | None = None) -> Sequences:
    if not (log.answers["role"] == "practice").any():
        raise InputError(NO_PRACTICE)
    return by_run(Sequences.of(log) if sequences is None else sequences)


def named_for(rule: Rule, runs: Sequences) -> Sequences:
    """A log without a topic column is taken to be of the rule's topic, if it has only one."""
    topics = runs.catalogue.topics
    if isinstance(rule, FittedRule) and len(rule.topics) == 1 and list(topics) == [_NO_TOPIC]:
        renamed = Catalogue.model_construct(topics={rule.start().topic: topics[_NO_TOPIC]})
        return replace(runs, catalogue=renamed)
    return runs


def joined(parts: Sequence[Sequences]) -> Sequences:
    """The runs of all parts, which share a catalogue."""
    names = [one.name for one in fields(Sequences)]
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in names
        if isinstance(getattr(parts[0], name), np.ndarray)
    }
    lengths = np.concatenate([np.diff(part.starts) for part in parts])
    columns["learner"] = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    return replace(parts[0], **columns)


def some_runs(runs: Sequences, kept: Mask) -> Sequences:
    return runs.take(np.repeat(kept, np.diff(runs.starts)))


def sampled_runs(runs: Sequences, hashes: Any, most: int) -> Sequences:
    """`hashes` has the learner's for each row of the log."""
    if len(runs.starts) - 1 <= most:
        return runs
    first = runs.starts[:-1]
    order = fractions(hashes[runs.place[first]], runs.paths[runs.item[first], eq.TOPIC])
    return some_runs(runs, order < np.partition(order, most)[most])


def lengths_of(runs: Sequences) -> Places:
    """Each run's questions."""
    return np.add.reduceat(runs.answered, runs.starts[:-1], dtype=np.int64)


def seconds_of(runs: Sequences) -> Floats:
    # Rounding gives back the logged number, which a rule may compare with a limit.
    return np.exp(runs.log_seconds).round(9)


def lags_of(runs: Sequences) -> Places:
    """For each row, the rows since its item was last shown; 0 the first time."""
    pair = runs.learner.astype(np.int64) << 32 | runs.item
    order = np.argsort(pair, kind="stable")
    lags = np.zeros(len(runs), np.int64)
    lags[order[1:]] = np.diff(order) * (np.diff(pair[order]) == 0)
    return lags


def padded(runs: Sequences, values: Floats) -> Floats:
    """The questions' values as (positions, runs), with NaN past a run's end."""
    run = np.repeat(np.arange(len(runs.starts) - 1), np.diff(runs.starts))[runs.answered]
    position = runs.position[runs.answered]
    table = np.full((position.max() + 1, run[-1] + 1), np.nan)
    table[position, run] = values[runs.answered]
    return table


def each_topic(runs: Sequences) -> Iterator[tuple[str, Sequences]]:
    names = list(runs.catalogue.topics)
    topic = runs.paths[runs.item, eq.TOPIC]
    edges = np.searchsorted(topic, np.arange(1, len(names) + 2))
    for name, first, beyond in zip(names, edges[:-1], edges[1:], strict=True):
        if first < beyond:
            yield name, runs.take(slice(first, beyond))


def topic_by_topic(runs: Sequences, decide: Callable[[str, Sequences], Outcomes]) -> Outcomes:
    parts = [Outcomes.blank(0), *(decide(name, own) for name, own in each_topic(runs))]
    return Outcomes(*map(np.concatenate, zip(*(vars(one).values() for one in parts), strict=True)))


def step_through_runs(rule: Rule, runs: Sequences) -> Outcomes:
    """For a rule with no compiled form, which reads neither study cards nor the clock."""
    runs = runs.take(runs.answered)
    entries, outcomes = list(runs.catalogue.entries()), Outcomes.blank(len(runs.starts) - 1)
    options = np.round(1 / np.where(runs.lucky == 0, np.inf, runs.lucky))
    items = [entries[item][1] for item in runs.item.tolist()]
    columns = items, runs.correct.tolist(), seconds_of(runs).tolist(), options.tolist()
    for run, span in enumerate(map(slice, runs.starts[:-1], runs.starts[1:])):
        state = rule.start(entries[runs.item[span.start]][0])
        state = rule.step_through(state, zip(*(one[span] for one in columns), strict=True))
        outcomes.decision[run] = DECISIONS.index(state.decision)
        outcomes.questions[run], outcomes.probability[run] = state.questions, state.probability
    return outcomes

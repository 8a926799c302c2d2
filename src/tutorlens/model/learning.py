"""What a fitted model says in plain terms: how much a question teaches, and how fast that fades."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tutorlens.model import equations as eq
from tutorlens.model.batch import BatchModel, Learners, plausible_models
from tutorlens.model.design import FEW_REPEATS
from tutorlens.model.fitting import sampled
from tutorlens.model.sequences import Codes, Floats, Places, Sequences
from tutorlens.results import Record

_DELAYS = (eq.SITTING_BREAK, 86_400.0, 7 * 86_400.0, 30 * 86_400.0)
_HEADLINE_DELAY = 86_400.0
_MOST_ROWS, _MOST_QUESTIONS, _MOST_TOPICS = 20_000, 3_000, 12
_DRAWS = 24
# Student's t for that many draws.
_REACH = 2.07
CHECKED_BY_ANSWERS, CHECKED_BY_LEARNERS = 200, 30


@dataclass(frozen=True)
class Effect(Record):
    """What one question adds to the chance of a right open answer `delay` seconds later."""

    delay: float
    value: float
    low: float
    high: float
    checked: bool
    """Whether enough answers came after such a delay. If not, it is an extrapolation."""


@dataclass(frozen=True)
class Learning(Record):
    on: str
    """`item`: on the item asked. `topic`: on the learner's next item in the topic."""
    lasting: Effect
    at_once: float
    """The same on the very next question, echo included."""
    by_delay: tuple[Effect, ...]


def describe_learning(
    forms: list[BatchModel], sequences: Sequences, hashes: NDArray[np.uint64], seed: int
) -> Learning:
    """Averaged over a sample of the log's own questions, each from the state that it met."""
    repeats = np.mean(gaps_since(sequences, eq.ITEM)[sequences.answered] < np.inf) >= FEW_REPEATS
    gaps = gaps_since(sequences, eq.ITEM if repeats else eq.TOPIC)
    checked = {delay: is_checked([(sequences, gaps)], delay) for delay in _DELAYS}
    delays = [
        delay for delay in _DELAYS if (checked[delay] and sequences.timed) or delay == _DELAYS[0]
    ]

    sample, rng = sampled(sequences, hashes, _MOST_ROWS), np.random.default_rng(seed)
    topics = sorted(sample.topic_rows.values(), key=len, reverse=True)[:_MOST_TOPICS]
    share, questions = _MOST_QUESTIONS / sum(map(len, topics)), []
    for rows in topics:
        tested = sample.item[rows if repeats else np.roll(rows, -1)]
        kept = sample.answered[rows] & (rng.random(len(rows)) < share)
        questions.append((rows[kept], np.column_stack([sample.item[rows], tested])[kept]))

    at_once, *values = _effects(forms[0], sample, questions, [eq.UNTIMED_SECONDS, *delays])
    draws = [
        _effects(one, sample, questions, delays) for one in plausible_models(forms, _DRAWS, seed)
    ]
    errors = _REACH * np.sqrt(np.mean((np.array(draws) - values) ** 2, axis=0))
    effects = tuple(
        Effect(delay, float(value), float(value - error), float(value + error), checked[delay])
        for delay, value, error in zip(delays, values, errors, strict=True)
    )
    lasting = [effect for effect in effects if effect.delay <= _HEADLINE_DELAY][-1]
    return Learning("item" if repeats else "topic", lasting, float(at_once), effects)


def gaps_since(sequences: Sequences, level: int) -> Floats:
    """Seconds since the learner last met each row's node at a level; infinite if never.

    An item with no concept is its own.
    """
    paths = sequences.paths
    node = np.where(paths[:, level] >= 0, paths[:, level], paths[:, eq.ITEM])[sequences.item]
    pair = sequences.learner.astype(np.int64) << 32 | node
    order = np.argsort(pair, kind="stable")
    gaps = np.full(len(pair), np.inf)
    gaps[order[1:]] = np.where(np.diff(pair[order]) == 0, np.diff(sequences.time[order]), np.inf)
    return gaps


def is_checked(parts: list[tuple[Sequences, Floats]], delay: float) -> bool:
    """Whether enough answers came half the delay or more after their material was last met.

    Each part has some learners, and the gaps before their rows.
    """
    late = [
        rows.learner[rows.answered & (gaps >= delay / 2) & (gaps < np.inf)] for rows, gaps in parts
    ]
    answers, learners = sum(map(len, late)), sum(len(np.unique(one)) for one in late)
    return answers >= CHECKED_BY_ANSWERS and learners >= CHECKED_BY_LEARNERS


def _effects(
    model: BatchModel, sample: Sequences, questions: list[tuple[Places, Codes]], delays: list[float]
) -> Floats:
    replay = model.replay(sample)
    effects = [
        _effect(learners, sample.lucky[rows[span]], delays)
        for rows, candidates in questions
        for span, learners in replay.states(rows, candidates)
    ]
    return np.concatenate(effects, axis=1).mean(axis=1)


def _effect(learners: Learners, lucky: Floats, delays: list[float]) -> Floats:
    """Of asking the first candidate on the second, (delays, learners)."""
    first, chance = np.zeros(len(learners), np.int32), learners.predict(lucky[:, None])[:, 0]
    futures = (
        (-1.0, learners),
        (1 - chance, learners.update(first, 0.0, lucky=lucky)),
        (chance, learners.update(first, 1.0, lucky=lucky)),
    )
    return np.array(
        [
            sum(share * one.later(delay).predict()[:, 1] for share, one in futures)
            for delay in delays
        ]
    )

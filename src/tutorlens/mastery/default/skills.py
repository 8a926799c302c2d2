"""A learner's skill as a hidden Markov chain on a grid, and what their answers say about it."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tutorlens.mastery.sheet import Floats, Ints, Sheet, sigmoid

SPACING = 0.3
SKILLS = (np.arange(32) - 15.5) * SPACING
BUMPS = np.exp(-0.5 * ((SKILLS[:, None] - np.linspace(-4.2, 4.2, 13)) / 0.7) ** 2)
"""Smooth pieces, (skills, bumps), from which a distribution of skill is shaped."""
_RAREST = 1e-9
"""No chance is smaller, which keeps single-precision sums clear of slow subnormal numbers."""


def moves(wander: float, leap: float, leap_to: float, leap_spread: float) -> Floats:
    """From each skill to each, after one answer: a step either way, or a leap of insight."""
    target = np.exp(-0.5 * ((SKILLS - leap_to) / leap_spread) ** 2)
    size = len(SKILLS)
    chances = leap * np.triu(np.tile(target / target.sum(), (size, 1)), 1)
    chances += wander * (np.eye(size, k=1) + np.eye(size, k=-1)) + _RAREST
    return chances + np.diag(1 - chances.sum(axis=1))


@dataclass(frozen=True, eq=False)
class Cells:
    """A sheet's answers, grouped where the model gives them one chance of being right."""

    item: Ints  # (cells,)
    position: Floats  # (cells,) later positions are rounded, since practice then acts slowly
    repeated: Floats  # (cells,)
    guess: Floats  # (cells,) NaN where the number of options does not settle it
    order: Ints  # (runs,) longest first, so that those still answering are always a prefix
    rows: list[Ints]  # for each position: cell + cells * correct, of the runs still answering
    totals: sparse.csr_array  # (2 * cells, answers)

    @classmethod
    def of(cls, sheet: Sheet) -> "Cells":
        order = np.argsort(-sheet.lengths, kind="stable")
        sheet = sheet.select(order)
        answered = sheet.answered
        stage = np.round(np.log1p(np.nonzero(answered)[0]) * 6).astype(np.int64)
        options = sheet.options[answered].clip(0, 63)
        keys = ((sheet.item[answered] * 64 + stage) * 64 + options) * 2 + sheet.repeated[answered]
        _, first, cell = np.unique(keys, return_index=True, return_inverse=True)
        rows = cell + len(first) * sheet.correct[answered]
        ones, answers = np.ones(len(rows), np.float32), np.arange(len(rows))
        return cls(
            item=sheet.item[answered][first],
            position=np.bincount(cell, np.nonzero(answered)[0]) / np.bincount(cell),
            repeated=sheet.repeated[answered][first].astype(float),
            guess=sheet.guess(np.nan)[answered][first],
            order=order,
            rows=np.split(rows, np.cumsum(answered.sum(axis=1))[:-1]),
            totals=sparse.csr_array((ones, (rows, answers)), shape=(2 * len(first), len(rows))),
        )


def chances(slope: Floats, offset: Floats, guess: Floats) -> tuple[Floats, Floats]:
    """The chances of knowing and of being right, (cells, skills), in single precision."""
    slope, offset, guess = (one.astype(np.float32)[:, None] for one in (slope, offset, guess))
    knows = sigmoid((slope * SKILLS.astype(np.float32) + offset).clip(-9, 9))
    return knows, guess + (1 - guess) * knows


@dataclass(frozen=True, eq=False)
class Posterior:
    log_likelihood: float
    skills: Floats  # (answers, skills) position by position, given all of the run's answers
    ahead: list[Floats]  # for each position: likelihood of this answer and the later ones
    moves_gradient: Floats  # (skills, skills)


def posterior(cells: Cells, right: Floats, start: Floats, step: Floats) -> Posterior:
    """The forward-backward recursion. `start` is (skills,), or one for each run of `cells`."""
    table = np.concatenate([1 - right, right])
    step, ones = step.astype(np.float32), np.ones(len(SKILLS), np.float32)
    skills = np.empty((cells.totals.shape[1], len(SKILLS)), np.float32)
    beliefs = np.split(skills, np.cumsum([len(rows) for rows in cells.rows])[:-1])
    ahead, log_likelihood = [], 0.0
    before = np.broadcast_to(np.maximum(start, 1e-20), beliefs[0].shape).astype(np.float32)
    for rows, belief in zip(cells.rows, beliefs, strict=True):
        likelihood = table.take(rows, axis=0)
        np.multiply(before[: len(rows)], likelihood, out=belief)
        total = belief @ ones
        scale = (1 / total)[:, None]
        belief *= scale
        likelihood *= scale
        ahead.append(likelihood)
        log_likelihood += np.log(total).sum(dtype=float)
        before = belief @ step

    gradient, back = np.zeros(step.shape), np.ascontiguousarray(step.T)
    for position in range(len(ahead) - 2, -1, -1):
        later = ahead[position + 1]
        belief = beliefs[position][: len(later)]
        gradient += belief.T @ later
        future = later @ back
        belief *= future
        ahead[position][: len(later)] *= future
    return Posterior(log_likelihood, skills, ahead, gradient)

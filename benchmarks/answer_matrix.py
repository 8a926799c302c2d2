"""Run a simulated tutor over real people who each answered every item.

Their answers to the items that were not asked are known, so any policy's value is exact:

    matrix = read_matrix(folder / "licensure-exam.csv.gz")
    exam = ask_adaptively(matrix, tutor="softmax", seed=0)
    audit(exam.frame), exam.truth(choices=...)
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numba import njit

from tutorlens.simulation import state, tutors
from tutorlens.simulation.choices import BUILT_IN
from tutorlens.simulation.state import Records


@dataclass(frozen=True)
class Matrix:
    learners: pl.Series
    items: pl.Series
    correct: Records
    """Learners x items."""
    seconds: Records
    """Learners x items; NaN where the time is missing."""


def read_matrix(source: Path | pl.DataFrame) -> Matrix:
    """From a table of `learner, item, correct, response_time` that has every pair once."""
    table = source if isinstance(source, pl.DataFrame) else pl.read_csv(source)
    table = table.sort("learner", "item")
    learners, items = (table[name].unique(maintain_order=True) for name in ("learner", "item"))
    shape = len(learners), len(items)
    if not table.height == table.n_unique(["learner", "item"]) == math.prod(shape):
        raise ValueError("Every learner must have answered every item exactly once.")
    seconds = table["response_time"].cast(pl.Float64).to_numpy().reshape(shape)
    correct = table["correct"].cast(pl.Boolean).to_numpy().reshape(shape)
    return Matrix(learners, items, correct, np.where(seconds > 0, seconds, np.nan))


@dataclass(frozen=True)
class Exam:
    matrix: Matrix
    order: Records
    """The learners, in the order that they sat it."""
    asked: Records
    """Their items: learners in that order x questions."""

    @property
    def frame(self) -> pl.DataFrame:
        """The rows that the tutor asked, in order."""
        who, what = self.order.repeat(self.asked.shape[1]), self.asked.ravel()
        return pl.DataFrame(
            {
                "learner": self.matrix.learners.gather(who),
                "item": self.matrix.items.gather(what),
                "correct": self.matrix.correct[who, what],
                "response_time": pl.Series(self.matrix.seconds[who, what]).fill_nan(None),
            }
        )

    def truth(
        self, *, policies: Sequence[str] = BUILT_IN, choices: pl.DataFrame | None = None
    ) -> pl.DataFrame:
        """Exact values of `correct` and `log_time`; the latter is over answers with a time."""
        if unknown := set(policies) - set(BUILT_IN):
            raise ValueError(f"Give {sorted(unknown)} as choices.")
        log_time = np.log1p(1000 * self.matrix.seconds)
        findings = []
        for reward, cells in {"correct": self.matrix.correct, "log_time": log_time}.items():
            cells = cells[self.order].astype(float)
            # A value is a ratio, so its top and bottom are carried together.
            parts = np.stack([np.nan_to_num(cells), np.isfinite(cells)])
            logged = np.take_along_axis(parts, self.asked[None], axis=2)
            left = parts.sum(axis=2, keepdims=True) - logged.cumsum(axis=2) + logged
            uniform = left / (cells.shape[1] - np.arange(self.asked.shape[1]))
            # Without repeats, the least practised items are all the unanswered ones.
            sums = {name: (logged.sum(axis=(1, 2)), uniform.sum(axis=(1, 2))) for name in policies}
            for own in [] if choices is None else choices.partition_by("policy"):
                rows = own["row"].to_numpy()
                items = own["item"].cast(pl.String).cast(pl.Enum(self.matrix.items)).to_physical()
                chosen = parts[:, rows // self.asked.shape[1], items.to_numpy()]
                at_rows = logged.reshape(2, -1)[:, np.unique(rows)].sum(axis=1)
                sums[own["policy"][0]] = at_rows, chosen @ own["probability"].to_numpy()
            for name, pair in sums.items():
                deployed, value = (top / bottom for top, bottom in pair)
                findings.append((None, name, reward, deployed, value, value - deployed))
        names = dict.fromkeys(["topic", "policy", "reward"], pl.String)
        figures = dict.fromkeys(["deployed", "value", "lift"], pl.Float64)
        return pl.DataFrame(findings, schema=names | figures, orient="row")


@njit
def _ask(worlds, items, learners, traces, correct, luck, asked):
    chances = np.empty(len(items))
    for who in range(len(learners)):
        learner = learners[who]
        tutors.enrol(worlds[0], items, traces)
        for step in range(asked.shape[1]):
            tutors.fill_chances(worlds[0], items, learner, traces, chances)
            place = asked[who, step] = state.draw(chances, luck[who, step])
            tutors.count_answer(worlds[0], items, learner, traces, place, int(correct[who, place]))
            tutors.hand_in(items, learner, traces, place, correct[who, place], 0)
            tutors.see_answer(items, learner, traces)


def ask_adaptively(
    matrix: Matrix,
    *,
    tutor: str = "softmax",
    questions: int = 30,
    target: float = 0.75,
    temperature: float = 2.0,
    seed: int = 0,
) -> Exam:
    """Learners sit in a random order. The tutor starts knowing nothing, and never repeats."""
    people, size = matrix.correct.shape
    if tutor not in ("random", "softmax", "argmax") or not 0 < questions <= size:
        raise ValueError(f"Use the random, softmax or argmax tutor and 1 to {size} questions.")
    chance, world = np.random.default_rng(seed), np.zeros(1, state.WORLD)
    world["tutor"] = world["later_tutor"] = tutors.CODES[tutor]
    world["target"], world["temperature"] = target, temperature
    learners = np.zeros(people, state.LEARNER)
    learners["unseen_item"] = -1
    order, asked = chance.permutation(people), np.empty((people, questions), np.int64)
    items, traces = np.zeros(size, state.ITEM), np.zeros(size, state.TRACE)
    items["prerequisite"] = -1
    _ask(world, items, learners, traces, matrix.correct[order], chance.random(asked.shape), asked)
    return Exam(matrix, order, asked)

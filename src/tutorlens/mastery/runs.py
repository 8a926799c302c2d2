"""A log as runs: the answers of one learner in one topic, in order, as flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tutorlens.errors import InputError
from tutorlens.log.answer_log import AnswerLog

NO_PRACTICE = "The log has no practice rows. Check --test, --study and its role column."


@dataclass(frozen=True, eq=False)
class Runs:
    """Run `r` is the answers from `starts[r]` up to `starts[r + 1]`. No run is empty."""

    topic_names: Sequence[str]
    item_names: Sequence[str]
    starts: NDArray[np.int64]  # (runs + 1,)
    learner: NDArray[np.int32]  # (runs,) place in the log's learner names
    topic: NDArray[np.int32]  # (runs,) place in topic_names
    item: NDArray[np.int32]  # (answers,) place in item_names
    correct: NDArray[np.bool_]  # (answers,)
    seconds: NDArray[np.float64]  # (answers,) NaN where missing
    options: NDArray[np.int16]  # (answers,) 0 for an open question, -1 where the log does not say
    timed: bool
    """Whether the log has response times at all."""

    @classmethod
    def of(cls, log: AnswerLog, keep: pl.Expr) -> Self:
        """The rows that `keep` picks, by learner and then topic."""
        missing = {
            "response_time": pl.lit(None, pl.Float64),
            "options": pl.lit(-1, pl.Int16),
        }
        rows = (
            log.answers.lazy()
            .with_columns(**{name: fill for name, fill in missing.items() if not log.has(name)})
            .filter(keep)
            .select(
                pl.col("learner", "topic", "item").to_physical().cast(pl.Int32),
                "correct",
                *missing,
            )
            .collect()
        )
        topic_names = log.names("topic")
        run = rows["learner"].cast(pl.Int64) * len(topic_names) + rows["topic"]
        if not run.is_sorted():
            order = np.argsort(run.to_numpy(), kind="stable")
            rows, run = rows[order], run[order]
        firsts = np.flatnonzero(np.diff(run.to_numpy(), prepend=-1))
        return cls(
            topic_names,
            log.names("item"),
            np.append(firsts, rows.height),
            rows["learner"].to_numpy()[firsts],
            rows["topic"].to_numpy()[firsts],
            rows["item"].to_numpy(),
            rows["correct"].to_numpy(),
            rows["response_time"].to_numpy(),
            rows["options"].to_numpy(),
            log.has("response_time"),
        )

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.starts)

    def by_topic(self) -> dict[str, NDArray[np.int64]]:
        """The places of each topic's runs."""
        order = np.argsort(self.topic, kind="stable")
        codes, firsts = np.unique(self.topic[order], return_index=True)
        groups = np.split(order, firsts)[1:]
        return {self.topic_names[code]: group for code, group in zip(codes, groups, strict=True)}

    def select(self, members: NDArray[np.int64], longest: int) -> Self:
        """The runs at the places `members`, each cut to its first `longest` answers."""
        lengths = np.minimum(self.lengths[members], longest)
        starts = np.append(0, np.cumsum(lengths))
        rows = np.repeat(self.starts[members] - starts[:-1], lengths) + np.arange(starts[-1])
        return replace(
            self,
            starts=starts,
            learner=self.learner[members],
            topic=self.topic[members],
            item=self.item[rows],
            correct=self.correct[rows],
            seconds=self.seconds[rows],
            options=self.options[rows],
        )


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Where each run stood when it was decided, or when it ended."""

    decision: NDArray[np.int8]  # (runs,) place in DECISIONS
    questions: NDArray[np.int32]  # (runs,)
    probability: NDArray[np.float64]  # (runs,)


def practice_runs(log: AnswerLog) -> Runs:
    """What a mastery rule sees: study and test rows are not questions of the set."""
    runs = Runs.of(log, pl.col("role") == "practice")
    if not len(runs.topic):
        raise InputError(NO_PRACTICE)
    return runs

"""A log as runs: the answers of one learner in one topic, in order, as flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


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

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.starts)


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Where each run stood when it was decided, or when it ended."""

    decision: NDArray[np.int8]  # (runs,) place in DECISIONS
    questions: NDArray[np.int32]  # (runs,)
    probability: NDArray[np.float64]  # (runs,)

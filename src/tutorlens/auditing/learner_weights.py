"""Weights by person, which add up over shards and over the topics that a person visits."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tutorlens.auditing.scores import Floats
from tutorlens.auditing.sums import quotient, unit_starts


@dataclass(frozen=True)
class LearnerWeights:
    hashes: NDArray[np.uint64]  # (learners,) ascending
    totals: NDArray[np.float64]  # (policies, learners)

    @classmethod
    def of(cls, learner: NDArray[np.uint64], weight: Floats) -> Self:
        """From (policies, rows) weights. It is fastest with a learner's rows adjacent."""
        learner, weight = _sum_runs(learner, weight)
        order = np.argsort(learner, kind="stable")
        return cls(*_sum_runs(learner[order], weight[:, order]))

    def __add__(self, other: Self) -> Self:
        return self.of(np.r_[self.hashes, other.hashes], np.hstack([self.totals, other.totals]))

    def effective(self) -> NDArray[np.float64]:
        """For each policy, how many equally weighted learners they are worth (Kish 1965)."""
        worth = quotient(self.totals.sum(axis=1) ** 2, (self.totals**2).sum(axis=1))
        return np.minimum(np.nan_to_num(worth), len(self.hashes))


def _sum_runs(
    learner: NDArray[np.uint64], weight: Floats
) -> tuple[NDArray[np.uint64], NDArray[np.float64]]:
    starts = unit_starts(learner)
    return learner[starts], np.add.reduceat(weight, starts, axis=1, dtype=np.float64)

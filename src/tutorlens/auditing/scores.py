"""What a method hands to the estimators: a few numbers for each practice row."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]


@dataclass(frozen=True)
class Outcome:
    """One quantity that follows a choice, as logged and as modelled."""

    observed: Floats  # (rows,) NaN where the row does not count, such as a missing time
    fitted: Floats  # (rows,) the outcome model at the logged item
    direct: Floats  # (policies, rows) the outcome model averaged over each policy's choice


@dataclass(frozen=True)
class RewardScores:
    """A reward's value is the mean of `total`, or for a ratio, that over the mean of `per`."""

    total: Outcome
    per: Outcome | None = None


@dataclass(frozen=True)
class RowScores:
    """One topic's scored rows for some learners. Rows of a learner are adjacent and in order."""

    place: NDArray[np.integer]  # (rows,) the row's place in the `AnswerLog` that was scored
    learner: NDArray[np.uint64]  # (rows,) the learner's hash
    position: NDArray[np.integer]  # (rows,) the learner's earlier answers in this topic
    weight: Floats  # (policies, rows) the policy's probability of the logged item over the tutor's
    rewards: Mapping[str, RewardScores]
    diagnostics: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    """Sums over these rows. Shards add them up, and the method turns them into its checks."""

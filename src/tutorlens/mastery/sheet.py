"""The first answers of some runs as a rectangle: a row for each position, a column for each run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tutorlens.mastery.runs import Runs

Floats = NDArray[Any]
Ints = NDArray[Any]
Flags = NDArray[np.bool_]


def sigmoid(log_odds: Floats) -> Floats:
    return 1 / (1 + np.exp(-np.maximum(log_odds, -80)))


@dataclass(frozen=True, eq=False)
class Sheet:
    """Arrays are (positions, runs). Past a run's length they repeat its last answer."""

    item_names: Sequence[str]
    lengths: Ints  # (runs,)
    item: Ints
    correct: Flags
    seconds: Floats
    options: Ints

    @classmethod
    def of(cls, runs: Runs, members: Ints, longest: int) -> Self:
        """The runs at the places `members`. Only the items that they use are named."""
        starts = runs.starts[members]
        lengths = np.minimum(runs.starts[members + 1] - starts, longest)
        rows = starts + np.minimum(np.arange(lengths.max())[:, None], lengths - 1)
        item = runs.item[rows]
        used = np.bincount(item.ravel()) > 0
        return cls(
            [runs.item_names[code] for code in np.flatnonzero(used).tolist()],
            lengths,
            (np.cumsum(used) - 1)[item],
            runs.correct[rows],
            runs.seconds[rows],
            runs.options[rows],
        )

    @property
    def runs(self) -> int:
        return len(self.lengths)

    @cached_property
    def answered(self) -> Flags:
        return np.arange(len(self.item))[:, None] < self.lengths

    @cached_property
    def repeated(self) -> Flags:
        """Whether the item came up earlier in the run."""
        item = self.item.astype(np.min_scalar_type(len(self.item_names)))
        repeated = np.zeros(item.shape, bool)
        for lag in range(1, len(item)):
            repeated[lag:] |= item[lag:] == item[:-lag]
        return repeated

    @property
    def has_repeats(self) -> bool:
        """Whether items come up again often enough to learn what that does."""
        return bool(self.repeated[self.answered].mean() >= 0.02)

    def guess(self, floor: float) -> Floats:
        """The chance of a right guess: one in the number of options, or else `floor`."""
        return np.where(self.options > 1, 1 / np.maximum(self.options, 1), floor)

    def select(self, runs: Ints | Flags, longest: int | None = None) -> Self:
        lengths = np.minimum(self.lengths[runs], longest or len(self.item))
        cells = (slice(lengths.max()), runs)
        return replace(
            self,
            lengths=lengths,
            item=np.ascontiguousarray(self.item[cells]),
            correct=np.ascontiguousarray(self.correct[cells]),
            seconds=np.ascontiguousarray(self.seconds[cells]),
            options=np.ascontiguousarray(self.options[cells]),
        )

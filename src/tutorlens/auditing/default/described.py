"""What a policy sees, from a description of each (row, item) pair."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tutorlens.learners import features
from tutorlens.learners.features import ITEM_BLOCK, Features
from tutorlens.policies.histories import Histories


@dataclass(frozen=True)
class DescribedHistories(Histories):
    _features: Features

    @cached_property
    def skill(self) -> NDArray[np.float32]:
        """(rows,) the learner's skill in this topic, in logits about 0."""
        return self._features[:, 0, features.SKILL].copy()

    @cached_property
    def difficulty(self) -> NDArray[np.float32]:
        """(actions,) in logits, on the scale of `skill`."""
        return -self._column(features.EASE)[0]

    @cached_property
    def right(self) -> NDArray[np.int32]:
        """This learner's right answers to the item so far."""
        return self._count(features.LOG_RIGHT)

    @cached_property
    def answers(self) -> NDArray[np.int32]:
        """This learner's answers to the item so far."""
        return self.right + self._count(features.LOG_WRONG)

    @cached_property
    def seconds_since(self) -> NDArray[np.float32]:
        """Since this learner last saw the item; infinite if never. Untimed rows are 10 s apart."""
        seen = self._column(ITEM_BLOCK + features.SEEN) > 0
        return np.where(seen, np.expm1(self._column(ITEM_BLOCK + features.LOG_GAP)), np.inf)

    def _count(self, field: int) -> NDArray[np.int32]:
        return (np.exp(self._column(ITEM_BLOCK + field)) - 0.5).astype(np.int32)

    def _column(self, feature: int) -> NDArray[np.float32]:
        return np.repeat(
            self._features[..., feature], len(self.items) // self._features.shape[1], 1
        )

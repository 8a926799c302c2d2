"""What a policy gets to see."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tutorlens.model import equations as eq

if TYPE_CHECKING:
    from tutorlens.model.batch import Learners


@dataclass(frozen=True)
class Histories:
    """What was known before each of a batch of choices, all from one topic.

    Arrays are (rows, actions) unless they say otherwise. An action is an item; where the policy
    also chooses the format, each item comes once for each format. The audit and a rollout fill
    this from the learner model's states, and the simulator overrides it with the truth.
    """

    topic: str
    items: Sequence[str]  # (actions,)
    direction: Sequence[str] | None  # (actions,) where the policy chooses it
    options: Sequence[int] | None  # (actions,) where the policy chooses it
    row: NDArray[np.int64]  # (rows,) the row of the input, counted from 0
    position: NDArray[np.int64]  # (rows,) the learner's earlier answers in this topic
    eligible: NDArray[np.bool_]
    success: NDArray[np.floating]  # the predicted chance of a right answer
    learners: Learners  # with a candidate for each action

    @classmethod
    def of(
        cls, learners: Learners, topic: str, eligible: NDArray[np.bool_], row: Any = None
    ) -> Histories:
        """For learners who all have the same candidates, outside any log."""
        catalogue = learners.model.catalogue
        names, first = catalogue.topics[topic].items, catalogue.spans[topic].start
        own = learners.records[:, learners.slots[0, 0, eq.TOPIC]]
        return cls(
            topic,
            [names[place - first] for place in learners.items[0].tolist()],
            None,
            None,
            np.arange(len(learners)) if row is None else row,
            (own[:, eq.RIGHT] + own[:, eq.WRONG]).astype(np.int64),
            eligible,
            learners.predict(),
            learners,
        )

    @cached_property
    def skill(self) -> NDArray[Any]:
        """(rows,) the learner's skill in this topic, in logits about 0."""
        return self.learners.among(np.zeros((len(self.row), 1), np.int32)).skill()[0][:, 0]

    @cached_property
    def difficulty(self) -> NDArray[Any]:
        """(actions,) in logits, on the scale of `skill`."""
        return -self.learners.model.item_traits[self.learners.items[0], eq.EASE]

    @cached_property
    def right(self) -> NDArray[np.int32]:
        """This learner's right answers to the item so far."""
        return self.learners.field(eq.ITEM, eq.RIGHT).astype(np.int32)

    @cached_property
    def answers(self) -> NDArray[np.int32]:
        """This learner's answers to the item so far."""
        return self.right + self.learners.field(eq.ITEM, eq.WRONG).astype(np.int32)

    @cached_property
    def seconds_since(self) -> NDArray[Any]:
        """Since this learner last saw the item; infinite if never. Untimed rows are 10 s apart."""
        gap = self.learners.now[:, None] - self.learners.field(eq.ITEM, eq.SHOWN_AT)
        return np.where(self.learners.field(eq.ITEM, eq.SHOWN) > 0, np.maximum(gap, 0), np.inf)

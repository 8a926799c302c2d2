"""A schedule over arrays, and a saved policy as an ordinary `Policy`."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from math import exp
from types import FunctionType
from typing import TYPE_CHECKING

import numpy as np

from tutorlens.errors import InputError
from tutorlens.model import equations as eq
from tutorlens.model.compiling import model_helper, model_kernel
from tutorlens.model.sequences import Codes, Floats
from tutorlens.policies import schedule as scoring
from tutorlens.policies.histories import Histories

if TYPE_CHECKING:
    from tutorlens.policies.selector import Selector

for _equation in vars(scoring).values():
    if isinstance(_equation, FunctionType) and _equation.__module__ == scoring.__name__:
        model_helper(_equation)


@dataclass(frozen=True, eq=False)
class Schedule:
    """A saved policy's numbers for some items. Called, it gives a `Policy`'s preferences."""

    table: Floats  # (`SITUATIONS`, `WAITS`)
    slopes: Floats
    appeal: Floats  # (items, `GROUPS`)
    concept: Codes  # (items,) numbered from 0; -1 for none
    studied_first: Floats
    explore: float
    timed: bool

    @classmethod
    def of(cls, selector: Selector, topic: str, items: list[str]) -> Schedule:
        own = selector.topic_for(topic)
        cards = [own.item(item) for item in items]
        numbers = {name: at for at, name in enumerate(dict.fromkeys(one.concept for one in cards))}
        return cls(
            np.array([selector.table[name] for name in scoring.SITUATIONS]),
            np.array(selector.slope_list),
            np.array([one.appeal for one in cards]),
            np.array([-1 if one.concept is None else numbers[one.concept] for one in cards]),
            np.array([one.studied_first for one in cards]),
            selector.explore,
            selector.model.timed,
        )

    def __call__(self, histories: Histories) -> Floats:
        learners, eligible = histories.learners, histories.eligible
        # Where a policy also chooses the format, an item is several actions.
        first = np.unique(learners.items[0], return_index=True)[1]
        weights = np.empty(eligible.shape)
        _weigh(
            (np.exp(self.table), self.slopes, self.appeal, self.timed),
            (learners.records, learners.slots, learners.now),
            self.concept.astype(np.int32),
            first,
            np.empty((self.concept.max() + 2, eq.FIELDS)),
            weights,
        )
        probed = eligible & ~(self.studied_first & (learners.field(eq.ITEM, eq.SHOWN) == 0))
        shares = _shares(weights * eligible)
        asking = (shares * probed).sum(axis=1, keepdims=True)
        return shares + self.explore * (asking * _shares(probed) - shares * probed)


@dataclass(frozen=True, eq=False)
class SavedChoices:
    """The preferences of a policy file, in any topic."""

    selector: Selector

    def require_known_items(self, items: Mapping[str, Collection[str]]) -> None:
        """`items` are a log's, by topic. Some may be new."""
        for topic, own in items.items():
            known = self.selector.topics.get(topic)
            if known is None or known.items.keys().isdisjoint(own):
                raise InputError(
                    f"The saved policy knows no item of the topic {topic!r}. Read the log as it "
                    "was read for `tutorlens recommend`, or choose other topics with --topic."
                )

    def __call__(self, histories: Histories) -> Floats:
        topic, items = self.selector.topic_for(histories.topic), list(histories.items)
        eligible = histories.eligible
        if topic.is_ordered:
            met = histories.learners.field(eq.ITEM, eq.SHOWN) > 0
            count = met.sum(axis=1, keepdims=True) * len(set(items)) / len(items)
            eligible = eligible & (met | (count >= [topic.item(one).earliest for one in items]))
        schedule = Schedule.of(self.selector, histories.topic, items)
        return schedule(replace(histories, eligible=eligible))


def _shares(weights: Floats) -> Floats:
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)


@model_kernel
def _weigh(
    schedule: tuple[Floats, Floats, Floats, bool],
    learners: tuple[Floats, Codes, Floats],
    concept: Codes,
    distinct: Codes,
    concepts: Floats,
    weights: Floats,
) -> None:
    """Concepts are the policy's own, so their counts are summed here from their items'."""
    table, slopes, appeal, timed = schedule
    records, slots, now = learners
    for who in range(len(now)):
        for one in range(len(concepts)):
            concepts[one, eq.RIGHT] = concepts[one, eq.WRONG] = 0.0
        for at in distinct:
            if concept[at] >= 0:
                for field in (eq.RIGHT, eq.WRONG):
                    concepts[concept[at], field] += records[who, slots[who, at, eq.ITEM], field]
        for at in range(len(concept)):
            record = records[who, slots[who, at, eq.ITEM]]
            time, step = scoring.last_shown(record)
            wait = scoring.wait(timed * (now[who] - time), records[who, 0, eq.SHOWN] - step)
            standing = scoring.standing(record, concepts[concept[at]], appeal[at], slopes)
            weights[who, at] = table[scoring.situation(record), wait] * exp(standing)

"""Which items a policy may choose at a row: those then in use for such learners."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tutorlens.learners.features import ITEM_BLOCK, LOG_RIGHT, LOG_WRONG, Features
from tutorlens.learners.timeline import SITTING_BREAK, Codes, Floats, Mask, Places, Timeline

_STRAY_REPEATS = 0.002
"""Up to this share of repeats, such as reloaded pages, a tutor counts as never repeating."""

_MISSED_SITTINGS = 12.0
"""An item was out of use where, at its usual rate, this many sittings should have had it."""

_STUDIED_IN_TOPIC, _STUDIED_WITH_TOPIC, _STUDIED_ALONE = 0.8, 0.5, 0.9
"""The share of first questions that must follow study: for a topic to count as studied first, for
an item of such a topic, and for an item of another. They fall short of 1 because a log can begin
after some cards were studied."""

_TOPIC_PRIOR_QUESTIONS = 2.0


@dataclass(frozen=True)
class Eligibility:
    repeats: bool
    pool: Codes  # (items,) items that share no learner lie in different pools; -1: never practised
    opens: Floats  # (items,) when the item came into use
    closes: Floats
    studied_first: Mask  # (items,) the tutor asks it only after the learner has studied it

    def pool_of_rows(self, line: Timeline, rows: Places) -> Codes:
        return self.pool[line.item[rows]]

    def allows(self, line: Timeline, rows: Places, items: Codes, features: Features) -> Mask:
        """For (rows, any) `items` and their description."""
        time = line.time[rows, None]
        allowed = self.pool[items] == self.pool_of_rows(line, rows)[:, None]
        if np.isfinite(self.opens).any() or np.isfinite(self.closes).any():
            allowed &= (self.opens[items] <= time) & (time <= self.closes[items])
        if self.studied_first.any():
            allowed &= ~self.studied_first[items] | line.introduced(rows, items)
        if not self.repeats:
            allowed &= features[..., ITEM_BLOCK + LOG_RIGHT] == 0
            allowed &= features[..., ITEM_BLOCK + LOG_WRONG] == 0
        return allowed

    def facts(self) -> dict[str, int | bool]:
        return {
            "repeats": self.repeats,
            "pools": len(np.unique(self.pool[self.pool >= 0])),
            "items_added": int(np.isfinite(self.opens).sum()),
            "items_retired": int(np.isfinite(self.closes).sum()),
            "items_studied_first": int(self.studied_first.sum()),
        }


def find_eligibility(
    line: Timeline, items: int, *, timed: bool, repeats: bool | None
) -> Eligibility:
    practice = line.take(line.practice)
    if repeats is None:
        # Probes may repeat where the tutor does not, so they speak only if there is nothing else.
        chosen = line.practice if practice.probe.all() else line.practice & ~line.probe
        repeats = bool(np.mean(~line.first_attempt[chosen]) > _STRAY_REPEATS)
    pool = _pools(practice, items)
    opens, closes = np.full(items, -np.inf), np.full(items, np.inf)
    if timed:
        opens, closes = _times_in_use(practice, pool)
    return Eligibility(repeats, pool, opens, closes, studied_first(line, items))


def studied_first(line: Timeline, items: int) -> Mask:
    """The items whose first question to a learner follows their study of it."""
    if line.answered.all():
        return np.zeros(items, bool)
    rows = np.flatnonzero(line.practice)
    rows = rows[line.take(rows).first_attempt]
    item = line.item[rows]
    studied = line.introduced(rows, item[:, None])[:, 0]
    overall = studied.sum() / max(len(rows), 1)
    asked = np.bincount(item, minlength=items)
    share = (np.bincount(item, studied, items) + _TOPIC_PRIOR_QUESTIONS * overall) / (
        asked + _TOPIC_PRIOR_QUESTIONS
    )
    needed = _STUDIED_WITH_TOPIC if overall >= _STUDIED_IN_TOPIC else _STUDIED_ALONE
    return (asked > 0) & (share >= needed)


def _distinct(keys: Places) -> Places:
    """In any order. Many times quicker than NumPy's `unique` on a million keys."""
    return pl.Series(keys).unique().to_numpy()


def _pools(practice: Timeline, items: int) -> Codes:
    """The connected parts of the graph that joins each learner's items."""
    anchor = practice.item[practice.learner_start].astype(np.int64)
    one, other = np.divmod(_distinct(anchor * items + practice.item), items)
    pool = np.arange(items, dtype=np.int32)
    while (pool[one] != pool[other]).any():
        lower = np.minimum(pool[one], pool[other])
        np.minimum.at(pool, np.r_[pool[one], pool[other]], np.r_[lower, lower])
        while (pool != pool[pool]).any():
            pool = pool[pool]
    return np.where(np.bincount(practice.item, minlength=items) > 0, pool, -1).astype(np.int32)


def _times_in_use(practice: Timeline, pool: Codes) -> tuple[Floats, Floats]:
    """Counted in whole sittings, since a tutor may well keep an item for late in a sitting."""
    items, time = len(pool), practice.time
    begins = (np.diff(time, prepend=-np.inf) > SITTING_BREAK) | (
        np.diff(practice.learner, prepend=-1) != 0
    )
    sitting = np.cumsum(begins) - 1
    began, ended, sitting_pool = (
        time[begins],
        time[np.roll(begins, -1)],
        pool[practice.item[begins]],
    )
    first, last = np.full(items, np.inf), np.full(items, -np.inf)
    np.minimum.at(first, practice.item, time)
    np.maximum.at(last, practice.item, time)
    had_it = np.bincount(_distinct(sitting * items + practice.item) % items, minlength=items)

    opens, closes = np.full(items, -np.inf), np.full(items, np.inf)
    for one in np.unique(sitting_pool):
        own, sittings = np.flatnonzero(pool == one), sitting_pool == one
        before = np.searchsorted(np.sort(ended[sittings]), first[own])
        after = sittings.sum() - np.searchsorted(np.sort(began[sittings]), last[own], "right")
        # Its first and last sittings define the span, so they are no evidence of the rate in it.
        rate = np.maximum(had_it[own] - 2, 0) / np.maximum(sittings.sum() - before - after, 1)
        opens[own] = np.where(before * rate > _MISSED_SITTINGS, first[own], -np.inf)
        closes[own] = np.where(after * rate > _MISSED_SITTINGS, last[own], np.inf)
    return opens, closes

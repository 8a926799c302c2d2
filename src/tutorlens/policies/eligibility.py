"""Which items a policy may choose at a row: those then in use for such learners."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from tutorlens.model import equations as eq
from tutorlens.model.batch import Learners
from tutorlens.model.design import STRAY_REPEATS
from tutorlens.model.sequences import Codes, Floats, Mask, Places, Sequences
from tutorlens.policies.order import MISSED_CHANCES, Barrier, Gate, Prerequisites, find_order

_STUDIED_IN_TOPIC, _STUDIED_WITH_TOPIC, _STUDIED_ALONE = 0.8, 0.5, 0.9
"""The share of first questions that must follow study: for a topic to count as studied first, for
an item of such a topic, and for an item of another. They fall short of 1 because a log can begin
after some cards were studied."""

_TOPIC_PRIOR_QUESTIONS = 2.0


@dataclass(frozen=True)
class Eligibility:
    """For one topic. Arrays have an entry for each of its items."""

    repeats: bool
    pool: Codes  # items that share no learner lie in different pools; -1: never practised
    opens: Floats  # when the item came into use
    closes: Floats
    studied_first: Mask  # the tutor asks it only after the learner has studied it
    pretested: bool  # so having answered an item does not show that it was taught
    gates: Sequence[Gate]
    earliest: Floats
    """(items, 2) how many items a learner has always met, and got right, before they meet this
    one; 0 where something explains that."""

    def allows(self, learners: Learners, pool: Codes | None = None) -> Mask:
        """(learners, items), where each learner's candidates are all of the topic's items.

        Without each learner's `pool`, they are future learners, who get all items still in use.
        """
        if pool is None:
            allowed = np.tile((self.pool >= 0) & np.isinf(self.closes), (len(learners), 1))
        else:
            allowed, time = self.pool == pool[:, None], learners.now[:, None]
            if np.isfinite(self.opens).any() or np.isfinite(self.closes).any():
                allowed &= (self.opens <= time) & (time <= self.closes)
        if self.repeats and not self.gates and not self.studied_first.any():
            return allowed
        shown, right = (learners.field(eq.ITEM, name) for name in (eq.SHOWN, eq.RIGHT))
        answers = right + learners.field(eq.ITEM, eq.WRONG)
        allowed &= ~self.studied_first | (shown > answers * self.pretested)
        if self.gates:
            allowed &= ~self._barrier.keeps_back(shown, right, as_logged=pool is not None)
        return allowed if self.repeats else allowed & (answers == 0)

    @cached_property
    def _barrier(self) -> Barrier:
        return Barrier(self.gates, len(self.pool))

    def is_ahead(self, learners: Learners, items: Codes) -> Mask:
        """Whether each of (learners, any) items would come sooner than the log has ever had it."""
        if not self.earliest.any():
            return np.zeros(items.shape, bool)
        met, right = (learners.field(eq.ITEM, name) > 0 for name in (eq.SHOWN, eq.RIGHT))
        done = np.column_stack([met.sum(axis=1), right.sum(axis=1)])
        return (done[:, None] < self.earliest[items]).any(axis=2) & ~np.take_along_axis(
            met, items, 1
        )

    def facts(self) -> dict[str, Any]:
        return {
            "repeats": self.repeats,
            "pools": len(np.unique(self.pool[self.pool >= 0])),
            "items_added": int(np.isfinite(self.opens).sum()),
            "items_retired": int(np.isfinite(self.closes).sum()),
            "items_studied_first": int(self.studied_first.sum()),
            "prerequisites": [gate.facts() for gate in self.gates],
            "items_in_unexplained_order": int(self.earliest.any(axis=1).sum()),
        }


def find_eligibility(
    sequences: Sequences,
    topic: str,
    ease: Floats,
    *,
    repeats: bool | None = None,
    prerequisites: Prerequisites | None = None,
) -> Eligibility:
    """From a log's rows of one topic, and the `ease` of that topic's items."""
    line, items = sequences.of_topic(topic), len(ease)
    practice = line.take(line.practice)
    if repeats is None:
        # Probes may repeat where the tutor does not, so they speak only if there is nothing else.
        chosen = line.practice if practice.probe.all() else line.practice & ~line.probe
        repeats = bool(np.mean(~line.first_attempt[chosen]) > STRAY_REPEATS)
    pool = _pools(practice, items)
    opens, closes = np.full(items, -np.inf), np.full(items, np.inf)
    if line.timed:
        opens, closes = _times_in_use(practice, pool)
    studied = studied_first(line, items)
    tested = line.answered & ~line.practice
    pretested = bool(tested.any() and line.earlier_sum(1.0 * tested)[line.practice].any())
    gates, earliest = find_order(line, sequences.catalogue.topics[topic], ease, prerequisites)
    # An item that must be studied first, or that came into use late, has its reason to wait.
    earliest[studied | np.isfinite(opens)] = 0
    return Eligibility(repeats, pool, opens, closes, studied, pretested, gates, earliest)


def studied_first(line: Sequences, items: int) -> Mask:
    """The items whose first question to a learner follows their study of it."""
    if line.answered.all():
        return np.zeros(items, bool)
    taught = line.take(line.practice | ~line.answered)
    first = taught.first_attempt
    item, studied = taught.item[first], ~taught.first_showing[first]
    overall = studied.sum() / max(len(item), 1)
    asked = np.bincount(item, minlength=items)
    share = (np.bincount(item, studied, items) + _TOPIC_PRIOR_QUESTIONS * overall) / (
        asked + _TOPIC_PRIOR_QUESTIONS
    )
    needed = _STUDIED_WITH_TOPIC if overall >= _STUDIED_IN_TOPIC else _STUDIED_ALONE
    return (asked > 0) & (share >= needed)


def _distinct(keys: Places) -> Places:
    """In any order. Many times quicker than NumPy's `unique` on a million keys."""
    return pl.Series(keys).unique().to_numpy()


def _pools(practice: Sequences, items: int) -> Codes:
    """The connected parts of the graph that joins each learner's items."""
    anchor = practice.item[practice.learner_start].astype(np.int64)
    pairs = np.divmod(_distinct(anchor * items + practice.item), items)
    graph = coo_array((np.ones(len(pairs[0])), pairs), (items, items))
    pool = connected_components(graph, directed=False)[1]
    return np.where(np.bincount(practice.item, minlength=items) > 0, pool, -1).astype(np.int32)


def _times_in_use(practice: Sequences, pool: Codes) -> tuple[Floats, Floats]:
    """Counted in whole sittings, since a tutor may well keep an item for late in a sitting.

    Only the sittings of learners at the item's own stage count. Otherwise a cohort that starts
    together would make later material look newly added.
    """
    items, time, position = len(pool), practice.time, practice.position
    begins = (np.diff(time, prepend=-np.inf) > eq.SITTING_BREAK) | (position == 0)
    ends, sitting = np.roll(begins, -1), np.cumsum(begins) - 1
    usual = (
        pl.DataFrame({"item": practice.item, "time": time, "at": position, "sitting": sitting})
        .group_by("item")
        .agg(
            first=pl.min("time"),
            last=pl.max("time"),
            early=pl.col("at").quantile(0.25),
            late=pl.col("at").quantile(0.75),
            sittings=pl.col("sitting").n_unique(),
        )
    )
    began, ended, own_pool = time[begins], time[ends], pool[practice.item[begins]]
    entered, reached = position[begins], position[ends]
    # Most items were plainly in use throughout, which a count of all sittings shows at once.
    outside = np.searchsorted(np.sort(ended), usual["first"]) + len(began)
    outside -= np.searchsorted(np.sort(began), usual["last"], "right")
    rate = (usual["sittings"].to_numpy() - 2.0) / np.maximum(len(began) - outside, 1)
    opens, closes = np.full(items, -np.inf), np.full(items, np.inf)
    for item, first, last, early, late, had_it in usual.filter(
        outside * rate > MISSED_CHANCES / 2
    ).iter_rows():
        alike = (own_pool == pool[item]) & (reached >= early) & (entered <= late)
        within = (own_pool == pool[item]) & (ended >= first) & (began <= last)
        # Its first and last sittings define the span, so they are no evidence of the rate in it.
        own_rate = (had_it - 2) / within.sum()
        if (alike & (ended < first)).sum() * own_rate > MISSED_CHANCES:
            opens[item] = first
        if (alike & (began > last)).sum() * own_rate > MISSED_CHANCES:
            closes[item] = last
    return opens, closes

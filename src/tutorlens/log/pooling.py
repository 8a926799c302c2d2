"""Figures of the whole log, for code that may hold only one shard of it.

Such code passes its shard's share of a figure through `pooled`. On one machine that returns at
once. On a cluster, `together` stops each shard's task at the first figure that is not yet known,
merges the shares, and runs the tasks again. So every shard must ask for the same figures in the
same order: a branch around `pooled` may depend on pooled figures, never on the shard's own rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tutorlens.workers.tasks import Pending, Workers, on_each, shared

Merge = Callable[[list[Any]], Any]
_BITS_LEFT = (44, 33, 22, 11, 0)


class Whole:
    """For a log that is all here."""

    def pooled(self, share: Any, merge: Merge = sum) -> Any:
        return merge([share])

    def median(self, positive: pl.Series) -> Any:
        return positive.median()


ALL_HERE = Whole()


def union(shares: list[Any]) -> set[Any]:
    return set().union(*shares)


def together(
    workers: Workers, task: Callable[..., Any], shards: Sequence[Any], *arguments: Any
) -> list[Pending]:
    """Run `task(shard, *arguments, whole)` on every shard."""
    known: list[Any] = []
    while True:
        so_far = shared(workers, tuple(known))
        tried = [workers.submit(_attempt, task, so_far, shard, *arguments) for shard in shards]
        asked = on_each(workers, _question_in, tried)
        if not any(asked):
            return tried
        known.append(asked[0].merge([one.share for one in asked]))


@dataclass
class _Question(Exception):
    share: Any
    merge: Merge

    def __reduce__(self) -> tuple[Any, ...]:
        return _Question, (self.share, self.merge)


class _Replay(Whole):
    def __init__(self, known: Sequence[Any]) -> None:
        self.known = iter(known)

    def pooled(self, share: Any, merge: Merge = sum) -> Any:
        for figure in self.known:
            return figure
        raise _Question(share, merge)

    def median(self, positive: pl.Series) -> Any:
        """Exact. Positive floats sort as their bits do, so counts close in on the middle two."""
        bits, below = positive.drop_nulls().to_numpy().view(np.int64), 0
        for left in _BITS_LEFT:
            starts, counts = self.pooled(np.unique(bits >> left, return_counts=True), _add_counts)
            if left == _BITS_LEFT[0] and not (total := counts.sum()):
                return None
            ends = below + np.cumsum(counts)
            low, high = np.searchsorted(ends, [(total - 1) // 2, total // 2], "right")
            below = ends[low] - counts[low]
            bits = bits[(starts[low] <= bits >> left) & (bits >> left <= starts[high])]
        return pl.Series(starts[[low, high]].view(np.float64)).median()


def _add_counts(shares: list[Any]) -> tuple[Any, Any]:
    values, counts = map(np.concatenate, zip(*shares, strict=True))
    distinct, places = np.unique(values, return_inverse=True)
    return distinct, np.bincount(places, counts).astype(np.int64)


def _attempt(task: Callable[..., Any], known: Sequence[Any], *arguments: Any) -> Any:
    try:
        return task(*arguments, _Replay(known))
    except _Question as question:
        # A new one, without the traceback that holds the task's rows.
        return _Question(question.share, question.merge)


def _question_in(outcome: Any) -> _Question | None:
    return outcome if isinstance(outcome, _Question) else None

"""How soon the tutor brings an item back, which `next_correct` has to be read against."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tutorlens.auditing.scores import RowScores
from tutorlens.model.sequences import Floats, Places, Sequences

_LEAST_RETURNS = 30


def usual_return(line: Sequences, *, timed: bool) -> dict[str, Any]:
    rows = np.flatnonzero(line.practice & (line.next_attempt >= 0))
    later = line.next_attempt[rows]
    return {
        "rate": len(rows) / int(line.practice.sum()),
        "usual_answers": float(np.exp(np.log(line.position[later] - line.position[rows]).mean())),
        "median_seconds": float(np.median(line.time[later] - line.time[rows])) if timed else None,
    }


def return_sums(line: Sequences, rows: Places, scores: RowScores) -> Floats:
    """For each policy, over the returns: the weight, its square, and the weighted log wait."""
    assert scores.support is not None
    later = line.next_attempt[rows]
    wait = np.log((line.position[later] - line.position[rows])[later >= 0])
    weight = scores.support.weight[:, later >= 0].astype(float)
    return np.stack([weight.sum(axis=1), (weight**2).sum(axis=1), weight @ wait], axis=1)


def return_facts(sums: Floats, policies: Sequence[str]) -> dict[str, float | None]:
    """The geometric mean of the answers until a return, where the tutor plays the policy."""
    return {
        policy: float(np.exp(wait / weight)) if weight**2 > _LEAST_RETURNS * square else None
        for policy, (weight, square, wait) in zip(policies, sums, strict=True)
    }

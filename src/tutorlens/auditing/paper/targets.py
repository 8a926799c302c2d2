"""The paper's target policies (its section 4.4).

Each turns predicted success (states, items) into the probability of choosing each item.
"""

from collections.abc import Callable

import numpy as np

from tutorlens.auditing.paper.states import Floats


def _uniform(success: Floats) -> Floats:
    return np.full(success.shape, 1 / success.shape[1])


def _easiest(success: Floats) -> Floats:
    """Trees give some items the very same prediction. They share, so names decide nothing."""
    best = success == success.max(axis=1, keepdims=True)
    return best / best.sum(axis=1, keepdims=True)


def _hardest(success: Floats) -> Floats:
    return _easiest(-success)


POLICIES: dict[str, Callable[[Floats], Floats]] = {
    "uniform": _uniform,
    "easiest": _easiest,
    "hardest": _hardest,
}

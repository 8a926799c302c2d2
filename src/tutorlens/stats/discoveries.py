"""Which of many findings to report, so that few of those reported are false."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FALSE_SHARE = 0.05


def discoveries(p_values: NDArray[Any], tested: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Benjamini and Hochberg's procedure, over those `tested`."""
    ordered = np.sort(p_values[tested])
    passing = ordered[ordered * len(ordered) <= FALSE_SHARE * np.arange(1, len(ordered) + 1)]
    return tested & (p_values <= passing.max(initial=-1))


def probable(chances: NDArray[Any], tested: NDArray[np.bool_], least: float) -> NDArray[np.bool_]:
    """The same for posterior `chances` of being true. None is under `least`, however sure the
    others are."""
    ordered = -np.sort(-chances[tested & (chances >= least)])
    passing = ordered[np.cumsum(1 - ordered) <= FALSE_SHARE * np.arange(1, len(ordered) + 1)]
    return tested & (chances >= passing.min(initial=2))

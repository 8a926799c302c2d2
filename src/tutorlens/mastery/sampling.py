"""The bounded sample of a topic's learners that fitting and comparing work on."""

import numpy as np
from numpy.typing import NDArray

from tutorlens.log.hashing import fractions
from tutorlens.mastery.runs import Runs
from tutorlens.mastery.sheet import Ints, Sheet

_MOST_ANSWERS, _MOST_RUNS = 250_000, 20_000


def sample_runs(runs: Runs, members: Ints, hashes: NDArray[np.uint64], cap: int) -> Ints:
    """Some of `members`, in the order of their learners' hashes: any stride of it is a fold."""
    shuffled = members[np.argsort(fractions(hashes[runs.learner[members]], 0), kind="stable")]
    answers = np.cumsum(np.minimum(runs.lengths[shuffled], cap * 3 // 2))
    return shuffled[: min(int(np.searchsorted(answers, _MOST_ANSWERS)), _MOST_RUNS)]


def fitting_sheet(runs: Runs, sample: Ints, cap: int) -> Sheet:
    """Answers beyond the cap show what a learner's level was, so some are kept if there is room."""
    longest = np.clip(_MOST_ANSWERS * 0.7 // len(sample), max(cap * 3 // 2, 30), max(4 * cap, 60))
    return Sheet.of(runs, sample, int(longest))

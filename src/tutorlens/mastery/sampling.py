"""The bounded sample of a topic's learners that fitting and comparing work on."""

import numpy as np
from numpy.typing import NDArray

from tutorlens.mastery.runs import Runs
from tutorlens.mastery.sheet import Ints, Sheet
from tutorlens.stats.sampling import fractions

_MOST_ANSWERS, _MOST_RUNS, _LONGEST_RUN = 250_000, 20_000, 600


def sample_runs(runs: Runs, members: Ints, hashes: NDArray[np.uint64], cap: int) -> Ints:
    """Some of `members`, in the order of their learners' hashes: any stride of it is a fold."""
    shuffled = members[np.argsort(fractions(hashes[runs.learner[members]], 0), kind="stable")]
    answers = np.cumsum(np.minimum(runs.lengths[shuffled], cap * 3 // 2))
    return shuffled[: min(int(np.searchsorted(answers, _MOST_ANSWERS)), _MOST_RUNS)]


def fitting_sheet(runs: Runs, sample: Ints, cap: int) -> Sheet:
    """The leading runs of a sample, each as far as there is room for.

    Answers beyond the cap show what a learner's level was, and may be the only ones to an item.
    """
    longest = np.clip(_MOST_ANSWERS * 0.7 // len(sample), max(cap * 3 // 2, 30), max(4 * cap, 60))
    longest = max(int(longest), _covering_length(runs.select(sample[:2000], _LONGEST_RUN)))
    answers = np.cumsum(np.minimum(runs.lengths[sample], longest))
    room = min(int(np.searchsorted(answers, 2 * _MOST_ANSWERS)), 16 * _MOST_ANSWERS // longest)
    return Sheet.of(runs, sample[:room], longest)


def _covering_length(runs: Runs) -> int:
    """How far into the runs one must read to have met the items of nearly all answers."""
    position = np.arange(len(runs.item)) - np.repeat(runs.starts[:-1], runs.lengths)
    first_met = np.full(runs.item.max() + 1, _LONGEST_RUN)
    np.minimum.at(first_met, runs.item, position)
    return int(np.quantile(first_met[runs.item], 0.97) * 1.05) + 1

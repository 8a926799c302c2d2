"""Whether a tutor's own mastery rule ended the runs of a log."""

from dataclasses import dataclass

import numpy as np

from tutorlens.mastery.sheet import Flags, Ints, Sheet

LONG_RUN = 20
"""A run of this many answers shows a learner's level about as well as a fit needs."""


@dataclass(frozen=True)
class Cut:
    streak: int
    """The right answers in a row that ended most runs."""
    ran_on: int
    """Learners who gave a longer streak and were still asked a long run of questions."""


def streaks(correct: Flags) -> Ints:
    """The right answers in a row up to each position."""
    count = np.arange(1, len(correct) + 1)[:, None]
    return count - np.maximum.accumulate(np.where(correct, 0, count), axis=0)


def find_cut(sheet: Sheet, cap: int) -> Cut | None:
    """Runs that a rule ended finish on a wrong answer far less often than chance has them do."""
    looked_at = min(max(cap, LONG_RUN), len(sheet.item)) - 1
    answered = sheet.answered[:looked_at]
    ends = answered & ~sheet.answered[1 : looked_at + 1]
    wrong = answered & ~sheet.correct[:looked_at]
    by_chance = float(ends.sum(axis=1) @ (wrong.sum(axis=1) / answered.sum(axis=1)))
    lacking = by_chance - (ends & wrong).sum()
    if ends.sum() < 0.25 * sheet.runs or lacking < max(0.4 * by_chance, 3 * by_chance**0.5, 1):
        return None
    in_a_row = streaks(sheet.correct) * sheet.answered
    final = in_a_row[:looked_at][ends]
    streak = int(np.bincount(final[final > 0]).argmax())
    long_run = min(cap, LONG_RUN)
    ran_on = (sheet.lengths >= long_run) & (in_a_row[:long_run] > streak).any(axis=0)
    return Cut(streak, int(ran_on.sum()))

"""How a saved policy scores items, written once in plain Python.

The live selector runs these as they are, and `scheduling` compiles them for rollouts and audits.
An item's chance is in proportion to its weight, exp(table[situation, wait] + standing). Weights
read only a learner's counts and times, never a model's beliefs, so they are the same under any fit.
"""

from math import log1p

from tutorlens.model.equations import (
    LAST,
    RIGHT,
    SHOWN,
    SHOWN_AT,
    SITTING_BREAK,
    STABILITY,
    STEP,
    STREAK,
    WRONG,
    Numbers,
)

BOXES = (
    "new",
    "studied",
    "missed",
    "lapsed",  # missed, though it has been right
    "right_once",  # in a row, since a miss or study
    "right_twice",
    "right_more",
    "known_once",  # never missed or studied
    "known_more",
)
NEW, STUDIED, MISSED, LAPSED, RIGHT_ONCE, RIGHT_TWICE, RIGHT_MORE, KNOWN_ONCE, KNOWN_MORE = range(9)
COUNTS = ("1-2", "3-4", "5-7", "8+")
"""How often the item has been shown."""
SITUATIONS = tuple(f"{box}.{count}" for box in BOXES for count in COUNTS)
WAITS = ("0", "1", "2-3", "4-7", "8-15", "16+", "hours", "day", "days")
"""The other questions since the item was shown; or, from an earlier sitting, the time."""
LATER = WAITS.index("hours")
GROUPS = ("new", "missed", "right")
"""An item has an appeal of its own in each."""
SLOPES = ("shown", "stability", "concept_right", "concept_wrong")

NEVER = 1e18
"""When an item that is new was last shown, so that it has not waited."""
_COUNT_BANDS = len(COUNTS)


def box(record: Numbers) -> int:
    if not record[SHOWN]:
        return NEW
    if record[LAST] == 0:
        return STUDIED
    if record[LAST] < 0:
        return LAPSED if record[RIGHT] else MISSED
    if record[RIGHT] == record[SHOWN]:
        return KNOWN_ONCE if record[RIGHT] == 1 else KNOWN_MORE
    return RIGHT_ONCE + (record[STREAK] > 1) + (record[STREAK] > 2)


def situation(record: Numbers) -> int:
    shown = record[SHOWN]
    return box(record) * _COUNT_BANDS + (shown > 2) + (shown > 4) + (shown > 7)


def group(record: Numbers) -> int:
    return 0 if not record[SHOWN] else 2 if record[LAST] > 0 else 1


def last_shown(record: Numbers) -> tuple[float, float]:
    """The time, and the learner's count of questions."""
    return (record[SHOWN_AT], record[STEP]) if record[SHOWN] else (NEVER, NEVER)


def wait(gap: float, between: float) -> int:
    if gap > SITTING_BREAK:
        return 8 if gap > 259_200.0 else 7 if gap > 43_200.0 else 6
    if between > 7.0:
        return 5 if between > 15.0 else 4
    if between > 1.0:
        return 3 if between > 3.0 else 2
    return 1 if between > 0.0 else 0


def sloped(record: Numbers, concept: Numbers) -> tuple[float, float, float, float]:
    """`SLOPES`."""
    return (
        log1p(record[SHOWN]),
        log1p(record[STABILITY]),
        log1p(concept[RIGHT]),
        log1p(concept[WRONG]),
    )


def standing(record: Numbers, concept: Numbers, appeal: Numbers, slopes: Numbers) -> float:
    """The part of an item's log weight that does not change while it waits."""
    shown, stability, right, wrong = sloped(record, concept)
    total = appeal[group(record)] + slopes[0] * shown + slopes[1] * stability
    return max(-100.0, min(total + slopes[2] * right + slopes[3] * wrong, 100.0))


def is_open(record: Numbers, repeats: bool, barred: bool) -> bool:
    """Whether an item may be shown. The order of teaching can have `barred` only a new one."""
    if record[SHOWN]:
        return repeats or not record[RIGHT] + record[WRONG]
    return not barred


def is_study(record: Numbers, studied_first: bool) -> bool:
    """Whether to show the item with its answer, in place of asking it."""
    return studied_first and not record[SHOWN]

"""The records that the compiled simulator works on, and its source of chance.

Numba's cache watches only the file that holds a kernel. After editing a function that kernels in
other files call, delete this package's `__pycache__`.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba.extending import register_jitable

from tutorlens.compiled import kernel as cached_kernel

Record = Any
"""One element of an array of the types below. Compiled code reads its fields as attributes."""
Records = Any

# No kernel allocates, so reference counting is off: it would cost more than the arithmetic.
kernel = cached_kernel(error_model="numpy", _nrt=False)
compiled = register_jitable(error_model="numpy", _nrt=False, no_cfunc_wrapper=True)


def _record(**fields: str) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


WORLD = _record(
    # The fields of `learners.Kind`, with the form as a place in `learners.FORMS`.
    form="i8",
    learning="f8",
    boost="f8",
    struggle="f8",
    echo="f8",
    transfer="f8",
    interference="f8",
    fatigue="f8",
    mood_sd="f8",
    item_sd="f8",
    concept_sd="f8",
    # The tutor, as a place in `tutors.TUTORS`, before and after `change_time`.
    tutor="i8",
    later_tutor="i8",
    change_time="f8",
    study="?",
    size="i8",  # the topic's items
    # As in `Settings`.
    target="f8",
    temperature="f8",
    repeats="?",
    streak="i8",
    dropout="f8",
    break_days="f8",
)

ITEM = _record(
    difficulty="f8",
    discrimination="f8",
    slowness="f8",
    concept_start="i8",
    concept_stop="i8",
    # What the tutor is told.
    stated_difficulty="f8",
    prerequisite="i8",  # the `concept_start` of the concept that comes first; -1 for none
    # Its Elo rating.
    rating="f8",
    rated="i8",
)

LEARNER = _record(
    key="u8",  # the source of all this learner's random draws in this topic
    skill="f8",
    slowness="f8",
    aptitude="f8",
    retention="f8",  # seconds
    break_chance="f8",
    length="i8",  # rows that they will give in this topic; cut short when they leave
    answered="i8",
    clock="f8",  # when the next question is shown
    sitting_answers="i8",
    mood="f8",
    slot="i8",  # where their traces are kept while they are active
    # What the tutor is told, and what it has counted.
    arm_target="f8",
    placement="f8",
    studied="i8",
    right="i8",
    wrong="i8",
    streak="i8",
    difficulty_sum="f8",  # stated, of the items that they were asked
    # Their Elo rating, and the answer that it does not yet include.
    rating="f8",
    rated="i8",
    unseen_item="i8",
    unseen_correct="?",
    unseen_shown_at="f8",
    unseen_answered_at="f8",
)

# One learner's state for one item.
TRACE = _record(
    # The fields of `learners.Memory`.
    prior="f8",
    strength="f8",
    stability="f8",
    reserve="f8",
    shown_at="f8",
    showings="i4",
    # What the tutor has counted.
    right="i4",
    wrong="i4",
    streak="i4",
    position="i4",  # of its last showing, among the learner's rows
    locked="?",  # until it is studied, or its prerequisite is met
    # What the Elo tutors have worked out.
    estimate="f8",
    noted_at="f8",
    noted="i8",
)

ANSWER = _record(
    time="f8",
    propensity="f8",
    learner="i4",
    item="i4",
    milliseconds="i4",
    learner_rating="f4",
    item_rating="f4",
    direction="i1",
    options="i1",
    correct="?",
    probe="?",
    study="?",
)

# A question that a policy would ask. Negative `direction` or `options` leaves it to the tutor.
QUESTION = _record(row="i8", item="i8", direction="i8", options="i8")

# Each use of chance has its own stream, so two replays of a row share their draws step by step.
# The numbers are part of what a seed means.
CHOICE, COIN, OUTCOME, PACE, STICKS, QUIT, BREAK, GAP, PAUSE, MOOD = range(10)
ITEM_OFFSET, CONCEPT_OFFSET, DROPOUT, KNOWN_BEFORE = 10, 11, 12, 26


def switch(functions: Sequence[Callable[..., Any]]) -> Callable[..., Any]:
    """`functions[place](*arguments)` for compiled code, which cannot index a list of functions."""
    first = functions[0]
    rest: Any = switch(functions[1:]) if len(functions) > 1 else None

    def last(place: int, *arguments: Any) -> Any:
        return first(*arguments)

    def either(place: int, *arguments: Any) -> Any:
        return first(*arguments) if place == 0 else rest(place - 1, *arguments)

    chosen = either if rest else last
    # Cached machine code is linked by name.
    chosen.__qualname__ = f"switch_from{first.__name__}"
    return compiled(chosen)


@compiled
def uniform(key: np.uint64, step: int, stream: int) -> float:
    """A number in (0, 1) that depends on its arguments alone."""
    bits = key + np.uint64(step * 64 + stream + 1) * np.uint64(0x9E3779B97F4A7C15)
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return ((bits >> np.uint64(12)) + 0.5) * 2.0**-52


@compiled
def normal(key: np.uint64, step: int, stream: int) -> float:
    radius = math.sqrt(-2.0 * math.log(uniform(key, step, stream)))
    return radius * math.cos(2.0 * math.pi * uniform(key, step, stream + 32))


@compiled
def sigmoid(log_odds: float) -> float:
    return 1.0 / (1.0 + math.exp(-log_odds))


@compiled
def draw(chances: Records, fraction: float) -> int:
    """The place at which the running sum of `chances` passes `fraction`."""
    chosen = 0
    for place in range(len(chances)):
        if chances[place] > 0.0:
            chosen = place
            fraction -= chances[place]
            if fraction < 0.0:
                break
    return chosen

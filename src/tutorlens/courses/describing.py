"""A schedule in a few sentences that a teacher could follow, from what it does when rolled."""

from collections.abc import Iterator, Sequence

import numpy as np

from tutorlens.courses import kernels
from tutorlens.courses.course import Course
from tutorlens.courses.search import FEATURES, Tuning
from tutorlens.model.sequences import Floats
from tutorlens.policies import schedule as scoring
from tutorlens.policies.schedule import BOXES, COUNTS, LATER, WAITS

_KINDS = {
    "A card just studied": [scoring.STUDIED],
    "A missed item": [scoring.MISSED, scoring.LAPSED],
    "An item right once since a miss": [scoring.RIGHT_ONCE],
    "An item right twice or more since a miss": [scoring.RIGHT_TWICE, scoring.RIGHT_MORE],
    "An item never missed": [scoring.KNOWN_ONCE, scoring.KNOWN_MORE],
}
_WHEN = (
    "at once",
    "after one other question",
    "after 2 or 3 other questions",
    "after 4 to 7 other questions",
    "after 8 to 15 other questions",
    "after 16 or more other questions",
)
_RARE, _MOSTLY, _SELDOM = 0.01, 0.7, 0.3
_CLEAR_PREFERENCE = 0.5
"""In log weight for a standard deviation of ease."""


def describe(
    tuning: Tuning, courses: Sequence[Course], visits: Floats, met: float, met_today: float
) -> Iterator[str]:
    """`met` is the items that a learner meets, on average."""
    items = np.concatenate([course.items for course in courses])
    ease, appeal = tuning.features[items, FEATURES.index("ease")], tuning.appeal[items, 0]
    slope = ease @ appeal / max(ease @ ease, 1e-9)
    if any(course.gates or course.earliest.any() for course in courses):
        order = "in an order that today's tutor allows"
    elif abs(slope) > _CLEAR_PREFERENCE:
        order = f"{'easier' if slope > 0 else 'harder'} ones first"
    else:
        order = "easy and hard alike"
    study = ", each studied first" * any(course.studied_first.any() for course in courses)
    yield f"Bring in about {met:,.0f} items (today {met_today:,.0f}), {order}{study}."
    if any(course.repeats for course in courses):
        yield from _returns(visits)
    else:
        yield "Ask no item twice, as today."
    if tuning.explore:
        yield f"Choose {100 * tuning.explore:g}% of questions at random, as probes."


def _returns(visits: Floats) -> Iterator[str]:
    asked = visits[: kernels.CELLS].reshape(len(BOXES), len(COUNTS), len(WAITS)).sum(axis=1)
    left = visits[kernels.CELLS :].reshape(len(BOXES), len(COUNTS)).sum(axis=1)
    for kind, boxes in _KINDS.items():
        waits = asked[boxes].sum(axis=0)
        if (cases := waits.sum() + left[boxes].sum()) < _RARE * asked.sum():
            continue
        soon, later = waits[:LATER].sum(), waits[LATER:].sum()
        when = _WHEN[np.searchsorted(waits[:LATER].cumsum(), soon / 2)]
        if later > 2 * soon:
            when = "in a later sitting"
        elif later > soon / 2:
            when += ", or in a later sitting"
        if (share := waits.sum() / cases) < _SELDOM:
            yield f"{kind}: mostly leave it alone."
        else:
            how_often = "" if share > _MOSTLY else " about half the time,"
            yield f"{kind}: ask it again{how_often} {when}."

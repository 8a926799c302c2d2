"""The constants by which a default rule reads one answer. They are part of file format 1.

With P the chance that a learner exactly at the standard gets this item right, an answer adds

    accuracy evidence:  discrimination * (P(knows) / P) * (right - P)
    speed evidence:     speed_weight * (right * credit - P * USUAL_CREDIT)

The first is the slope of the answer's log-likelihood at the standard. The credit runs from 0 to 1
with the answer's speed for this item. A wrong answer earns none, however fast or slow it was.

Where mastery is a score, `right` falls from 1 to 0 between the time at which the credit runs out
and the item's `worthless_seconds`, so that accuracy alone cannot pass a very slow learner.
"""

import math

NO_CREDIT, FULL_CREDIT = -1.0, 2.0
"""The speeds, in standard deviations of the item's log time, between which credit rises."""
USUAL_CREDIT = 0.36
"""The mean credit, which a right answer gets when its time is missing."""

PAUSE_SECONDS, PAUSE_FACTOR = 600.0, 10.0
"""A time beyond both this many seconds and this many usual times is a break, not slow work."""


def probability_of(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds if log_odds > -80 else 80))

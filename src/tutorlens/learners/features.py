"""The description of a (row, item) pair, from the learner's records alone.

Its columns run: the learner; the item for this learner; the item's record; its concept's record;
what a tutor may go by; and last, any context that the caller adds. Unseen items and concepts have
zeros. Only the columns that other modules read have names.
"""

from math import log1p

import numpy as np
from numpy.typing import NDArray

from tutorlens.learners import records as record
from tutorlens.learners.records import flattened, helper, recency_boost
from tutorlens.learners.timeline import SITTING_BREAK, Floats

Features = NDArray[np.float32]

SKILL = 1
LEARNER_FEATURES = 14
EASE = 15
ITEM_BLOCK, CONCEPT_BLOCK = 24, 40
SEEN, LOG_RIGHT, LOG_WRONG, LOG_GAP = range(4)  # within either block
LIVE_CHANCE, LIVE_LOGIT = 50, 51  # by Elo, with the item's rating as it then stood
ELO_CHANCE, JUST_ASKED = 52, 54
USUAL_NEXT, LOGGED_RATING = 56, 57
LEARNING_FEATURES = 50
"""The columns before this bear on how the learner will answer."""
FEATURES = 58


@helper
def describe_learner(
    records: Floats, me: int, general_skill: float, now: float, out: Features
) -> None:
    same_sitting = now - records[me, record.LATEST] <= SITTING_BREAK
    out[0] = 1
    out[SKILL] = records[me, record.SKILL]
    out[2] = general_skill
    out[3] = log1p(records[me, record.STEPS])
    out[4] = log1p(records[me, record.IN_SITTING] * same_sitting)
    out[5] = records[me, record.SURPRISE] * same_sitting
    out[6] = records[me, record.FORM] * same_sitting
    out[7] = records[me, record.REPEAT_SURPRISE] / (records[me, record.REPEATS] + 15)
    # A learner who was given few options looks fast, so slowness comes with the help received, and
    # with how much of either is known yet.
    first, repeat = record.FIRST_TIMES, record.REPEAT_TIMES
    for part in range(3):
        out[8 + part] = records[me, first + part] / (records[me, first] + 2)
        out[11 + part] = records[me, repeat + part] / (records[me, repeat] + 4)


@helper
def describe_item(
    records: Floats,
    own: int,
    shared: int,
    me: int,
    ease: float,
    live_difficulty: float,
    usual_difficulty: float,
    now: float,
    out: Features,
) -> None:
    """Fill the columns after the learner's. The two difficulties are plain Elo's."""
    for feature in range(LEARNER_FEATURES, FEATURES):
        out[feature] = 0
    out[14] = flattened(records[me, record.SKILL] + ease, records[me, record.SKILL_DOUBT])
    out[EASE] = ease
    live = records[me, record.ELO_SKILL] - live_difficulty
    usual = records[me, record.ELO_SKILL] - usual_difficulty
    rest = 1.0
    if records[own, record.SHOWN] > 0:
        gap = _describe_record(records, own, now, out[ITEM_BLOCK:])
        warm = (SITTING_BREAK / (SITTING_BREAK + gap)) ** 2
        lag = records[me, record.STEPS] - records[own, record.STEP]
        out[16] = out[SKILL]
        out[17] = ease
        out[18] = out[7]
        out[19] = out[12]
        out[20] = records[own, record.SLOW]
        out[21] = records[own, record.BELIEF]
        out[22] = records[own, record.BELIEF] * warm
        out[23] = records[own, record.LOG_EFFORT]
        out[ITEM_BLOCK + 10] = warm / (1 + lag)
        out[ITEM_BLOCK + 11] = warm * records[own, record.LAST]
        out[ITEM_BLOCK + 12] = warm * ease
        out[ITEM_BLOCK + 13] = warm * records[own, record.LOG_EFFORT]
        out[ITEM_BLOCK + 14] = records[own, record.NOVELTY]
        out[ITEM_BLOCK + 15] = warm
        out[JUST_ASKED] = 5 / (5 + lag)
        rested = max(now - records[own, record.ANSWERED_AT], 0.0)
        live = usual = records[own, record.ELO] + recency_boost(rested)
        rest = min(rested / 120, 1.0)
    if records[shared, record.SHOWN] > 0:
        _describe_record(records, shared, now, out[CONCEPT_BLOCK:])
    out[LIVE_CHANCE], out[LIVE_LOGIT] = _chance_and_logit(live)
    out[ELO_CHANCE], out[53] = _chance_and_logit(usual)
    out[55] = rest


@helper
def _chance_and_logit(logit: float) -> tuple[float, float]:
    logit = min(max(logit, -6.0), 6.0)
    return 1 / (1 + np.exp(np.float32(-logit))), logit


@helper
def _describe_record(records: Floats, at: int, now: float, out: Features) -> float:
    """Fill a block, and give the seconds since its item or concept was shown."""
    gap = max(now - records[at, record.SHOWN_AT], 0.0)
    out[SEEN] = 1
    out[LOG_RIGHT] = records[at, record.LOG_RIGHT]
    out[LOG_WRONG] = records[at, record.LOG_WRONG]
    out[LOG_GAP] = np.log(np.float32(1 + gap))
    out[4] = records[at, record.OFFSET]
    out[5] = records[at, record.LAST]
    out[6] = records[at, record.LOG_SPACED]
    out[7] = (60 / (60 + gap)) ** 2
    out[8] = (600 / (600 + gap)) ** 2
    out[9] = (86400 / (86400 + gap)) ** 2
    return gap

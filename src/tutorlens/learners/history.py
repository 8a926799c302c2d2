"""What was known about a learner and any item just before each row.

One walk down a learner's rows keeps a record for each item and concept, and describes any
(row, item) pair from those records alone, so a later row can never change an earlier description.
No one tracker suits all learners, so a record holds several: a Gaussian offset from the learner's
skill, the belief of knowledge tracing, plain counts, and the Elo variant that tutors often use
(PFAE; Papoušek, Pelánek and Stanislav 2014).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import exp, isnan, log, log1p, sqrt

import numpy as np
from numba import njit
from numpy.typing import NDArray

from tutorlens.learners.ratings import Ratings
from tutorlens.learners.timeline import SITTING_BREAK, Codes, Floats, Places, Timeline

Features = NDArray[np.float32]

# Columns of a description. The first `LEARNING_FEATURES` bear on how the learner will answer. The
# rest bear only on what a tutor may choose, and the caller's `context` follows them.
CONSTANT, PRIOR_LOGIT, SKILL, EASE = 0, 1, 2, 3
ITEM_BLOCK, CONCEPT_BLOCK = 20, 36
SEEN, LOG_RIGHT, LOG_WRONG, LOG_GAP = 0, 1, 2, 3  # within either block
LEARNING_FEATURES = 46
FEATURES = 52

# Fields of an item's or a concept's record.
_SHOWN, _RIGHT, _WRONG, _LOG_RIGHT, _LOG_WRONG, _WHEN, _STEP, _OFFSET, _DOUBT = range(9)
_SPACED, _LOG_SPACED, _LAST, _BELIEF, _ELO, _SLOW, _EFFORT, _LOG_EFFORT, _NOVELTY = range(9, 18)
_RECORD_FIELDS = 18
# Fields of the learner's own record.
_SKILL, _SKILL_DOUBT, _STEPS, _IN_SITTING, _LATEST, _LATEST_ITEM, _SURPRISE, _FORM = range(8)
_REPEATS, _REPEAT_SURPRISE, _FIRST_TIMED, _FIRST_SLOW, _REPEAT_TIMED, _REPEAT_SLOW = range(8, 14)

_PAIRS_PER_CHUNK = 24_000


@dataclass(frozen=True)
class Supposed:
    """One more answer to suppose at each (row, item) pair; each field is (rows, candidates)."""

    item: Codes
    correct: Floats
    guess: Floats


@dataclass(frozen=True)
class History:
    """A topic's timeline with everything that a description is made from."""

    timeline: Timeline
    ratings: Ratings
    concept: Codes  # (items,) -1 for none
    general_skill: Floats  # (rows,) the learner's Elo rating over all topics
    context: Features  # (rows, any) copied to the end of each description
    successor: Codes  # (items,) the item that usually comes next, or -1
    tutor_rating: Floats  # (periods, items) the tutor's own ratings
    period: Codes  # (rows,)

    def describe(
        self,
        rows: Places,
        candidates: Codes | None = None,
        *,
        delay: float = 0.0,
        supposed: Supposed | None = None,
    ) -> Iterator[tuple[slice, Features]]:
        """Describe `candidates` (rows, any), or every item, `delay` seconds after each of `rows`.

        `rows` ascend. Each chunk is a slice of `rows` and its (rows, candidates, features) array,
        which the next chunk overwrites.
        """
        line, items = self.timeline, len(self.concept)
        width = items if candidates is None else candidates.shape[1]
        size = max(1, min(len(rows), _PAIRS_PER_CHUNK // width))
        every_item = np.tile(
            np.arange(items, dtype=np.int32), (size if candidates is None else 0, 1)
        )
        out = np.empty((size, width, FEATURES + self.context.shape[1]), np.float32)
        # Rows of the records: items, concepts, a blank for "no concept", the learner, and three
        # spares for a supposed answer.
        concepts = int(self.concept.max()) + 1
        records = np.zeros((items + concepts + 5, _RECORD_FIELDS))
        concept_record = (items + np.where(self.concept < 0, concepts, self.concept)).astype(
            np.int32
        )
        supposed = supposed or Supposed(np.empty((0, 0), np.int32), *np.empty((2, 0, 0)))
        cursor = 0
        for begin in range(0, len(rows), size):
            span = slice(begin, min(begin + size, len(rows)))
            cursor = _walk(
                cursor,
                rows[span],
                every_item if candidates is None else np.ascontiguousarray(candidates[span]),
                float(delay),
                (supposed.item[span], supposed.correct[span], supposed.guess[span]),
                (line.learner_start, line.item, line.correct, line.guess, line.time),
                (line.log_seconds, self.general_skill, self.context, self.period),
                (self.ratings.difficulty, self.ratings.intensity, concept_record, self.successor),
                self.tutor_rating,
                self.ratings.skill_spread**2,
                records,
                out,
            )
            yield span, out[: span.stop - begin]

    def table(self, rows: Places, candidates: Codes) -> Features:
        """All of `describe` as one (rows, candidates, features) array."""
        out = np.empty((*candidates.shape, FEATURES + self.context.shape[1]), np.float32)
        for span, features in self.describe(rows, candidates):
            out[span] = features
        return out


# Without `nnan`, because NaN marks a study row or a missing time. Without reference counting,
# because the helpers allocate nothing and run once for each pair.
_compiled = njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"contract", "arcp", "afn"}, _nrt=False
)


@_compiled
def _sigmoid(logit: float) -> float:
    return 1 / (1 + exp(-logit))


@_compiled
def _nudge(logit: float, doubt: float, correct: float, guess: float) -> tuple[float, float]:
    """How far an answer moves a Gaussian belief about a logit, and the variance that is left."""
    knows = _sigmoid(logit / sqrt(1 + 0.39 * doubt))
    right = guess + (1 - guess) * knows
    doubt = 1 / (1 / doubt + (1 - guess) * knows * knows * (1 - knows) / right)
    return doubt * (correct - right) * knows / right, doubt


@_compiled
def _absorb(
    records: Floats,
    own: int,
    shared: int,
    me: int,
    difficulty: float,
    general_skill: float,
    now: float,
    correct: float,
    guess: float,
    slow: float,
) -> None:
    """Update the records of the item (`own`), its concept (`shared`) and the learner (`me`)."""
    if now - records[me, _LATEST] > SITTING_BREAK:
        records[me, _IN_SITTING] = records[me, _FORM] = 0
    records[me, _STEPS] += 1
    records[me, _IN_SITTING] += 1
    records[me, _LATEST] = now
    prior = records[me, _SKILL] - difficulty
    first = records[own, _SHOWN] == 0
    if first:
        records[own, _BELIEF] = prior
        records[own, _ELO] = general_skill - difficulty
    knows = _sigmoid(records[own, _BELIEF])
    answered = not isnan(correct)
    if answered:
        right = 0.03 + guess + (0.92 - guess) * knows
        surprise = correct - right
        records[me, _SURPRISE] = surprise
        records[me, _FORM] += 0.2 * (surprise - records[me, _FORM])
        if first:
            move, doubt = _nudge(prior, records[me, _SKILL_DOUBT], correct, guess)
            records[me, _SKILL] += move
            # Skill drifts, so the doubt about it never quite vanishes.
            records[me, _SKILL_DOUBT] = doubt + 0.002
        else:
            records[me, _REPEATS] += 1
            records[me, _REPEAT_SURPRISE] += surprise
        boost = 0.0 if first else 80 / max(now - records[own, _WHEN], 1.0)
        expected = guess + (1 - guess) * _sigmoid(records[own, _ELO] + boost)
        records[own, _ELO] += (3.4 if correct > 0 else 0.3) * (correct - expected)
        records[own, _SLOW] = 0.0
        if not isnan(slow):
            timed = _FIRST_TIMED if first else _REPEAT_TIMED
            records[me, timed] += 1
            records[me, timed + 1] += slow
            records[own, _SLOW] = slow - records[me, timed + 1] / records[me, timed]
    records[own, _EFFORT] += 1 - knows
    records[own, _LOG_EFFORT] = log1p(records[own, _EFFORT])
    if answered:
        knows *= 0.95 / right if correct > 0 else 0.05 / (1 - right)
    knows = min(knows + 0.3 * (1 - knows), 0.995)
    records[own, _BELIEF] = log(knows / (1 - knows))

    for at in (own, shared):
        if at < 0:
            continue
        gap = now - records[at, _WHEN] if records[at, _SHOWN] > 0 else 1e9
        if records[at, _SHOWN] == 0:
            records[at, _DOUBT] = 1.0
        if answered:
            practised = 0.8 * log1p(records[at, _SHOWN])
            logit = prior + records[at, _OFFSET] + practised
            move, doubt = _nudge(logit, records[at, _DOUBT], correct, guess)
            records[at, _OFFSET] += move
            records[at, _DOUBT] = doubt + 0.1
            records[at, _RIGHT] += correct
            records[at, _WRONG] += 1 - correct
            records[at, _LOG_RIGHT] = log1p(records[at, _RIGHT])
            records[at, _LOG_WRONG] = log1p(records[at, _WRONG])
            records[at, _LAST] = 1 - 2 * guess if correct > 0 else -1.0
        records[at, _SHOWN] += 1
        records[at, _NOVELTY] = 1 / sqrt(records[at, _SHOWN])
        records[at, _SPACED] += gap / (gap + 600)
        records[at, _LOG_SPACED] = log1p(records[at, _SPACED])
        records[at, _WHEN] = now
        records[at, _STEP] = records[me, _STEPS]


@_compiled
def _describe_record(
    records: Floats, at: int, now: float, out: Features, row: int, slot: int, block: int
) -> None:
    gap = max(now - records[at, _WHEN], 0.0)
    out[row, slot, block + SEEN] = 1
    out[row, slot, block + LOG_RIGHT] = records[at, _LOG_RIGHT]
    out[row, slot, block + LOG_WRONG] = records[at, _LOG_WRONG]
    out[row, slot, block + LOG_GAP] = np.log(np.float32(1 + gap))
    out[row, slot, block + 4] = records[at, _OFFSET]
    out[row, slot, block + 5] = records[at, _LAST]
    out[row, slot, block + 6] = records[at, _LOG_SPACED]
    out[row, slot, block + 7] = (60 / (60 + gap)) ** 2
    out[row, slot, block + 8] = (600 / (600 + gap)) ** 2
    out[row, slot, block + 9] = (86400 / (86400 + gap)) ** 2


@_compiled
def _describe_pair(
    records: Floats,
    own: int,
    shared: int,
    me: int,
    ease: float,
    general_skill: float,
    now: float,
    out: Features,
    row: int,
    slot: int,
) -> None:
    skill = records[me, _SKILL]
    sure = 1 / sqrt(1 + 0.39 * records[me, _SKILL_DOUBT])
    prior = (skill + ease) * sure
    for feature in range(12, FEATURES):
        out[row, slot, feature] = 0
    out[row, slot, PRIOR_LOGIT] = prior
    out[row, slot, EASE] = ease
    elo = general_skill + ease
    rest = 1.0
    if records[own, _SHOWN] > 0:
        _describe_record(records, own, now, out, row, slot, ITEM_BLOCK)
        gap = max(now - records[own, _WHEN], 1.0)
        warm = (SITTING_BREAK / (SITTING_BREAK + gap)) ** 2
        lag = records[me, _STEPS] - records[own, _STEP]
        out[row, slot, 12] = skill
        out[row, slot, 13] = ease
        out[row, slot, 14] = records[me, _REPEAT_SURPRISE] / (records[me, _REPEATS] + 15)
        out[row, slot, 15] = records[me, _REPEAT_SLOW] / (records[me, _REPEAT_TIMED] + 4)
        out[row, slot, 16] = records[own, _SLOW]
        out[row, slot, 17] = records[own, _BELIEF]
        out[row, slot, 18] = records[own, _BELIEF] * warm
        out[row, slot, 19] = records[own, _LOG_EFFORT]
        out[row, slot, ITEM_BLOCK + 10] = warm / (1 + lag)
        out[row, slot, ITEM_BLOCK + 11] = warm * records[own, _LAST]
        out[row, slot, ITEM_BLOCK + 12] = warm * ease
        out[row, slot, ITEM_BLOCK + 13] = warm * records[own, _LOG_EFFORT]
        out[row, slot, ITEM_BLOCK + 14] = records[own, _NOVELTY]
        out[row, slot, ITEM_BLOCK + 15] = warm
        out[row, slot, LEARNING_FEATURES] = 5 / (5 + lag)
        elo = records[own, _ELO] + 80 / gap
        rest = min(gap / 120, 1.0)
    if records[shared, _SHOWN] > 0:
        _describe_record(records, shared, now, out, row, slot, CONCEPT_BLOCK)
    elo = min(max(elo, -6.0), 6.0)
    out[row, slot, LEARNING_FEATURES + 1] = 1 / (1 + np.exp(np.float32(-elo)))
    out[row, slot, LEARNING_FEATURES + 2] = elo
    out[row, slot, LEARNING_FEATURES + 3] = rest


@_compiled
def _describe_learner(
    records: Floats, me: int, general_skill: float, now: float, out: Features, row: int, slot: int
) -> None:
    same_sitting = now - records[me, _LATEST] <= SITTING_BREAK
    out[row, slot, CONSTANT] = 1
    out[row, slot, SKILL] = records[me, _SKILL]
    out[row, slot, 4] = general_skill
    out[row, slot, 5] = log1p(records[me, _STEPS])
    out[row, slot, 6] = log1p(records[me, _IN_SITTING] * same_sitting)
    out[row, slot, 7] = records[me, _SURPRISE] * same_sitting
    out[row, slot, 8] = records[me, _FORM] * same_sitting
    out[row, slot, 9] = records[me, _REPEAT_SURPRISE] / (records[me, _REPEATS] + 15)
    out[row, slot, 10] = records[me, _FIRST_SLOW] / (records[me, _FIRST_TIMED] + 2)
    out[row, slot, 11] = records[me, _REPEAT_SLOW] / (records[me, _REPEAT_TIMED] + 4)


@_compiled
def _walk(
    cursor: int,
    rows: Places,
    candidates: Codes,
    delay: float,
    supposed: tuple[Codes, Floats, Floats],
    answers: tuple[Places, Codes, Floats, Floats, Floats],
    circumstances: tuple[Floats, Floats, Features, Codes],
    items: tuple[Floats, Floats, Codes, Codes],
    tutor_rating: Floats,
    skill_doubt: float,
    records: Floats,
    out: Features,
) -> int:
    """Describe `rows`, going on from `cursor`, the first row that `records` do not yet hold."""
    supposed_item, supposed_correct, supposed_guess = supposed
    learner_start, item, correct, guess, time = answers
    log_seconds, general_skill, context, period = circumstances
    difficulty, intensity, concept, successor = items
    me = len(records) - 4
    no_concept = me - 1
    for place in range(len(rows)):
        row = rows[place]
        if cursor <= learner_start[row]:
            cursor = learner_start[row]
            for at in range(me + 1):
                for field in range(_RECORD_FIELDS):
                    records[at, field] = 0
            records[me, _SKILL_DOUBT] = skill_doubt
            records[me, _LATEST_ITEM] = -1
        while cursor < row:
            asked = np.int64(item[cursor])
            _absorb(
                records,
                asked,
                np.int64(concept[asked]) if concept[asked] != no_concept else -1,
                me,
                difficulty[asked],
                general_skill[cursor],
                time[cursor],
                correct[cursor],
                guess[cursor],
                min(max(log_seconds[cursor] - intensity[asked], -3.0), 3.0)
                if not isnan(log_seconds[cursor])
                else np.nan,
            )
            records[me, _LATEST_ITEM] = asked
            cursor += 1
        now, rating = time[row] + delay, general_skill[row]
        latest = int(records[me, _LATEST_ITEM])
        for slot in range(candidates.shape[1]):
            candidate = np.int64(candidates[place, slot])
            own, shared, learner = candidate, np.int64(concept[candidate]), me
            if len(supposed_item):
                asked = np.int64(supposed_item[place, slot])
                for field in range(_RECORD_FIELDS):
                    records[me + 1, field] = records[asked, field]
                    records[me + 2, field] = records[concept[asked], field]
                    records[me + 3, field] = records[me, field]
                _absorb(
                    records,
                    me + 1,
                    me + 2 if concept[asked] != no_concept else -1,
                    me + 3,
                    difficulty[asked],
                    rating,
                    time[row],
                    supposed_correct[place, slot],
                    supposed_guess[place, slot],
                    np.nan,
                )
                own = me + 1 if candidate == asked else own
                shared = me + 2 if shared == concept[asked] else shared
                learner = me + 3
            if slot == 0 or learner != me:
                _describe_learner(records, learner, rating, now, out, place, slot)
            else:
                for feature in range(12):
                    out[place, slot, feature] = out[place, 0, feature]
            ease = -difficulty[candidate]
            _describe_pair(records, own, shared, learner, ease, rating, now, out, place, slot)
            out[place, slot, LEARNING_FEATURES + 4] = latest >= 0 and successor[latest] == candidate
            out[place, slot, LEARNING_FEATURES + 5] = tutor_rating[period[row], candidate]
            for feature in range(context.shape[1]):
                out[place, slot, FEATURES + feature] = context[row, feature]
    return cursor


@njit(cache=True, nogil=True, error_model="numpy")
def elo_skill(learner: Codes, difficulty: Floats, correct: Floats, guess: Floats) -> Floats:
    """Each learner's Elo rating before each row. Rows whose `correct` is NaN leave it alone."""
    before = np.zeros(len(learner))
    skill = answers = 0.0
    for row in range(len(learner)):
        if row and learner[row] != learner[row - 1]:
            skill = answers = 0.0
        before[row] = skill
        if not isnan(correct[row]):
            expected = guess[row] + (1 - guess[row]) * _sigmoid(skill - difficulty[row])
            skill += 0.8 / (1 + 0.05 * answers) * (correct[row] - expected)
            answers += 1
    return before

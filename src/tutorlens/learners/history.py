"""What was known about a learner and any item just before each row.

One walk down a learner's rows keeps their records, and describes (row, item) pairs from those
alone, so a later row can never change an earlier description.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tutorlens.learners.features import (
    FEATURES,
    LEARNER_FEATURES,
    LOGGED_RATING,
    USUAL_NEXT,
    Features,
    describe_item,
    describe_learner,
)
from tutorlens.learners.ratings import Ratings
from tutorlens.learners.records import FIELDS, LATEST_ITEM, SKILL_DOUBT, absorb, kernel
from tutorlens.learners.timeline import Codes, Floats, Places, Timeline

_PAIRS_PER_CHUNK = 24_000


@dataclass(frozen=True)
class Supposed:
    """One more answer to suppose at each (row, item) pair; each field is (rows, candidates)."""

    item: Codes
    correct: Floats
    guess: Floats


@dataclass(frozen=True)
class ItemTraits:
    """What a learner or a tutor may go by in an item, besides its fitted ratings."""

    concept: Codes  # (items,) -1 for none
    successor: Codes  # (items,) the item that usually comes next, or -1
    live_elo: Floats  # (periods, items) plain Elo difficulty as each period began
    usual_elo: Floats  # (items,) its mean over the log, by other learners' answers
    logged_rating: Floats  # (periods, items) the tutor's own, standardised; 0 where not logged


@dataclass(frozen=True)
class History:
    """A topic's timeline with everything that a description is made from."""

    timeline: Timeline
    ratings: Ratings
    traits: ItemTraits
    general_skill: Floats  # (rows,) the learner's Elo rating over all topics
    context: Features  # (rows, any) copied to the end of each description
    period: Codes  # (rows,)

    @property
    def items(self) -> int:
        return len(self.traits.concept)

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
        line, traits, items = self.timeline, self.traits, self.items
        width = items if candidates is None else candidates.shape[1]
        size = max(1, min(len(rows), _PAIRS_PER_CHUNK // width))
        every_item = np.tile(np.arange(items, dtype=np.int32), (size * (candidates is None), 1))
        out = np.empty((size, width, FEATURES + self.context.shape[1]), np.float32)
        # Rows of the records: items, concepts, a blank for "no concept", the learner, and three
        # spares for a supposed answer.
        concepts = int(traits.concept.max()) + 1
        records = np.zeros((items + concepts + 5, FIELDS))
        concept = items + np.where(traits.concept < 0, concepts, traits.concept).astype(np.int64)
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
                (self.ratings.difficulty, self.ratings.intensity, concept, traits.successor),
                (traits.live_elo, traits.usual_elo, traits.logged_rating),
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


@kernel
def _walk(
    cursor: int,
    rows: Places,
    candidates: Codes,
    delay: float,
    supposed: tuple[Codes, Floats, Floats],
    answers: tuple[Places, Codes, Floats, Floats, Floats],
    circumstances: tuple[Floats, Floats, Features, Codes],
    items: tuple[Floats, Floats, Places, Codes],
    tutor_ratings: tuple[Floats, Floats, Floats],
    skill_doubt: float,
    records: Floats,
    out: Features,
) -> int:
    """Describe `rows`, going on from `cursor`, the first row that `records` do not yet hold."""
    supposed_item, supposed_correct, supposed_guess = supposed
    learner_start, item, correct, guess, time = answers
    log_seconds, general_skill, context, period = circumstances
    difficulty, intensity, concept, successor = items
    live_elo, usual_elo, logged_rating = tutor_ratings
    me = len(records) - 4
    no_concept = me - 1
    for place in range(len(rows)):
        row = rows[place]
        if cursor <= learner_start[row]:
            cursor = learner_start[row]
            for at in range(me + 1):
                for field in range(FIELDS):
                    records[at, field] = 0
            records[me, SKILL_DOUBT] = skill_doubt
            records[me, LATEST_ITEM] = -1
        while cursor < row:
            asked = np.int64(item[cursor])
            absorb(
                records,
                asked,
                concept[asked] if concept[asked] != no_concept else -1,
                me,
                difficulty[asked],
                live_elo[period[cursor], asked],
                intensity[asked],
                time[cursor],
                log_seconds[cursor],
                correct[cursor],
                guess[cursor],
            )
            records[me, LATEST_ITEM] = asked
            cursor += 1
        now, latest = time[row] + delay, int(records[me, LATEST_ITEM])
        for slot in range(candidates.shape[1]):
            candidate, pair = np.int64(candidates[place, slot]), out[place, slot]
            own, shared, learner = candidate, concept[candidate], me
            if len(supposed_item):
                asked = np.int64(supposed_item[place, slot])
                for field in range(FIELDS):
                    records[me + 1, field] = records[asked, field]
                    records[me + 2, field] = records[concept[asked], field]
                    records[me + 3, field] = records[me, field]
                absorb(
                    records,
                    me + 1,
                    me + 2 if concept[asked] != no_concept else -1,
                    me + 3,
                    difficulty[asked],
                    live_elo[period[row], asked],
                    intensity[asked],
                    time[row],
                    np.nan,
                    supposed_correct[place, slot],
                    supposed_guess[place, slot],
                )
                own = np.int64(me + 1) if candidate == asked else own
                shared = me + 2 if shared == concept[asked] != no_concept else shared
                learner = me + 3
            if slot == 0 or learner != me:
                describe_learner(records, learner, general_skill[row], now, pair)
            else:
                for feature in range(LEARNER_FEATURES):
                    pair[feature] = out[place, 0, feature]
            live, usual = live_elo[period[row], candidate], usual_elo[candidate]
            describe_item(
                records, own, shared, learner, -difficulty[candidate], live, usual, now, pair
            )
            pair[USUAL_NEXT] = latest >= 0 and successor[latest] == candidate
            pair[LOGGED_RATING] = logged_rating[period[row], candidate]
            for feature in range(context.shape[1]):
                pair[FEATURES + feature] = context[row, feature]
    return cursor

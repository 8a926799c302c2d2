"""What a tutor may act on besides a learner's answers: the arm, the date, and its own ratings."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tutorlens.learners.elo import elo_difficulty
from tutorlens.learners.features import FEATURES
from tutorlens.learners.history import History, ItemTraits
from tutorlens.learners.ratings import Ratings
from tutorlens.learners.timeline import Codes, Floats, Mask, Places, Timeline, logged_numbers
from tutorlens.log.answer_log import AnswerLog

PERIODS = 64
# Each period's place in the log. Early ones are short, since ratings move fastest then.
PERIOD_STARTS = (np.arange(PERIODS) / PERIODS) ** 1.5
MOST_ARMS = 12
CALENDAR = FEATURES  # the feature that says how far through the log a row lies, from -1 to 1
FIRST_ARM = CALENDAR + 1  # then one feature for each arm, where there are several
_USUAL_SUCCESSOR_SHARE = 0.25


@dataclass(frozen=True)
class Circumstances:
    traits: ItemTraits
    period_edges: Floats  # (PERIODS - 1,) in time or, where there is none, in row order
    arms: tuple[str, ...]
    learner_rating: tuple[float, float] | None  # the centre and scale of the tutor's own

    def arm_of(self, log: AnswerLog, line: Timeline) -> Codes:
        """Each row's place in `arms`, or -1."""
        if not self.arms:
            return np.full(len(line), -1, np.int32)
        places = [self.arms.index(name) if name in self.arms else -1 for name in log.names("arm")]
        return np.array([*places, -1], np.int32)[log.codes("arm")[line.place]]

    def history(self, log: AnswerLog, line: Timeline, ratings: Ratings, skill: Floats) -> History:
        """`skill` is each of the log's rows' rating over all topics."""
        period = np.searchsorted(self.period_edges, _clock(log, line)).astype(np.int32)
        context = [(2 * PERIOD_STARTS[period] - 1) * log.has("time")]
        arm = self.arm_of(log, line)
        context += [arm == place for place in range(len(self.arms))]
        if self.learner_rating is not None:
            # From the row before, since some tutors log the rating that the answer has just moved.
            logged = np.roll(logged_numbers(log, "learner_rating", line), 1)
            logged[line.learner_start == np.arange(len(line))] = np.nan
            centre, scale = self.learner_rating
            context.append(np.nan_to_num((logged - centre) / scale))
        return History(
            timeline=line,
            ratings=ratings,
            traits=self.traits,
            general_skill=skill[line.place],
            context=np.stack(context, axis=1).astype(np.float32),
            period=period,
        )


def _clock(log: AnswerLog, line: Timeline) -> Floats:
    return line.time if log.has("time") else logged_numbers(log, "row", line)


def find_circumstances(
    log: AnswerLog, line: Timeline, concepts: pl.Series, among: Mask
) -> Circumstances:
    """What is summed over the whole log comes from the rows `among`, and describes the others.
    What goes by period comes from everyone, in earlier periods."""
    items = len(concepts)
    clock = _clock(log, line)
    edges = np.quantile(clock[line.practice], PERIOD_STARTS[1:])
    period = np.searchsorted(edges, clock).astype(np.int32)
    first = np.flatnonzero(line.first_attempt)
    first = first[np.argsort(clock[first], kind="stable")]

    def replay(rows: Places) -> Floats:
        answers = line.learner[rows], line.item[rows], line.correct[rows], period[rows]
        return elo_difficulty(*answers, periods=PERIODS, items=items)

    arms: tuple[str, ...] = ()
    if log.has("arm"):
        counts = log.answers["arm"].gather(line.place).drop_nulls().cast(str).value_counts()
        commonest = counts.sort("count", "arm", descending=[True, False]).head(MOST_ARMS)
        arms = tuple(commonest["arm"].sort()) if counts.height > 1 else ()
    logged = logged_numbers(log, "learner_rating", line)[among]
    return Circumstances(
        traits=ItemTraits(
            concept=_shared_concepts(concepts),
            successor=_usual_successors(line.take(line.practice & among), items),
            live_elo=replay(first),
            usual_elo=np.diff(PERIOD_STARTS, append=1) @ replay(first[among[first]]),
            logged_rating=_item_ratings(log, line, period, items, among),
        ),
        period_edges=edges,
        arms=arms,
        learner_rating=_centre_and_scale(logged) if np.isfinite(logged).any() else None,
    )


def _centre_and_scale(values: Floats) -> tuple[float, float]:
    return float(np.nanmean(values)), float(np.nanstd(values)) or 1.0


def _shared_concepts(concepts: pl.Series) -> Codes:
    """A concept of one item says nothing that the item does not."""
    shared = concepts.set(~concepts.is_duplicated(), None)
    return (shared.rank("dense").cast(pl.Int32) - 1).fill_null(-1).to_numpy()


def _usual_successors(practice: Timeline, items: int) -> Codes:
    goes_on = np.diff(practice.learner) == 0
    earlier = practice.item[:-1][goes_on].astype(np.int64)
    pairs, counts = np.unique(earlier * items + practice.item[1:][goes_on], return_counts=True)
    share = counts / np.bincount(earlier, minlength=items)[pairs // items]
    order = np.argsort(counts, kind="stable")
    usual = pairs[order][((share > _USUAL_SUCCESSOR_SHARE) & (counts >= 10))[order]]
    successor = np.full(items, -1, np.int32)
    successor[usual // items] = usual % items
    return successor


def _item_ratings(log: AnswerLog, line: Timeline, period: Codes, items: int, among: Mask) -> Floats:
    """Each item's mean logged rating in the latest earlier period that has one."""
    logged = logged_numbers(log, "item_rating", line)
    known, ratings = np.isfinite(logged), np.zeros((PERIODS, items))
    if not known[among].any():
        return ratings
    centre, scale = _centre_and_scale(logged[among])
    cell = (period * items + line.item)[known]
    counts, totals = (
        np.bincount(cell, weights, PERIODS * items).reshape(PERIODS, items)
        for weights in (None, (logged[known] - centre) / scale)
    )
    for past in range(PERIODS - 1):
        mean = totals[past] / np.maximum(counts[past], 1)
        ratings[past + 1] = np.where(counts[past] > 0, mean, ratings[past])
    return ratings

"""Checks on a topic's fitted models, each made on learners that the model has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tutorlens.auditing.default.circumstances import CALENDAR, PERIOD_STARTS
from tutorlens.auditing.default.fold import Fold
from tutorlens.learners.features import (
    CONCEPT_BLOCK,
    ELO_CHANCE,
    ITEM_BLOCK,
    JUST_ASKED,
    LOG_GAP,
    SEEN,
)
from tutorlens.learners.history import History
from tutorlens.learners.knowledge import calibration_by_delay
from tutorlens.learners.timeline import Codes, Floats, Mask, Places, Timeline, at_most
from tutorlens.policies.eligibility import Eligibility
from tutorlens.stats.scoring import calibration_error, calibration_sums

_ANSWERS_CHECKED = 100_000
_PAIRS_FOR_PROPENSITY = 300_000
_ROUNDING = 1.05
"""How far rounded propensities may add up beyond 1."""
_BORNE_OUT, _BORNE_OUT_IF_CERTAIN = 0.5, 0.1
"""The share of a claimed narrowing of the choice that the choice model should also find. A tutor
that takes its top item is the hardest to model, so less is asked of a column of ones."""
_ROWS_FOR_DRIFT, _PAIRS_FOR_DRIFT = 1500, 60_000
_LEAST_DELAYED_ANSWERS, _LEAST_DELAYED_LEARNERS = 200, 30
_NEW_KIND = 0.1
_LEAST_OWN_DATE = 0.3
_DATE_GAIN_WITH_NEW_KIND, _DATE_GAIN_ALONE = 0.005, 0.1
_DATES = np.linspace(0.1, 0.94, 8)
"""Shares of the way through the log. The start is left out, where any tutor's ratings settle."""


@dataclass(frozen=True)
class HeldOut:
    """One half of the learners, with the other half's models."""

    fold: Fold
    history: History
    among: Mask


@dataclass(frozen=True)
class Predicted:
    """Held-out answers beside the knowledge model's predictions."""

    correct: Floats
    chance: Floats
    gap: Floats  # seconds since the item or its concept was last seen; NaN if never
    learner: Codes

    def facts(self, *, timed: bool) -> dict[str, Any]:
        likelihood = np.where(self.correct > 0, self.chance, 1 - self.chance)
        return {
            "log_loss": float(-np.log(likelihood).mean()),
            "ece": calibration_error(calibration_sums(self.chance, self.correct)),
            "by_delay": calibration_by_delay(self.gap, self.chance, self.correct) if timed else [],
        }

    def why_no_gain(self, delay: float) -> str | None:
        delayed = self.gap >= delay / 2
        answers, learners = int(delayed.sum()), len(np.unique(self.learner[delayed]))
        if answers >= _LEAST_DELAYED_ANSWERS and learners >= _LEAST_DELAYED_LEARNERS:
            return None
        return (
            f"Only {answers:,} answers, from {learners:,} learners, came {delay / 7200:.3g} hours "
            "or more after the item was last seen, too few to check the knowledge model at that "
            f"delay. It takes {_LEAST_DELAYED_ANSWERS} from {_LEAST_DELAYED_LEARNERS} learners."
        )


def predict_held_out(halves: Sequence[HeldOut], asked_as: Codes) -> Predicted:
    parts = []
    for half in halves:
        line = half.history.timeline
        rows = spread_rows(half.among & line.answered, _ANSWERS_CHECKED)
        for span, described in half.history.describe(rows, line.item[rows, None]):
            features, at = described[:, 0], rows[span]
            _, known = half.fold.knowledge.predict(features, line.item[at], asked_as[at])
            gaps = [
                np.where(
                    features[:, block + SEEN] > 0, np.expm1(features[:, block + LOG_GAP]), np.nan
                )
                for block in (ITEM_BLOCK, CONCEPT_BLOCK)
            ]
            parts.append(
                (line.correct[at], known.mean.astype(float), np.fmin(*gaps), line.learner[at])
            )
    return Predicted(*map(np.concatenate, zip(*parts, strict=True)))


def check_propensity(
    halves: Sequence[HeldOut], eligibility: Eligibility, logged: Floats
) -> dict[str, Any]:
    """Whether to use the logged propensities, and any reason to doubt them.

    With true propensities, any policy's probability of the logged item over the propensity
    averages 1 at most: it is the share of that policy which the tutor could have played. Chance
    and the choice model are two such policies.
    """
    line = halves[0].history.timeline
    chosen = line.practice & ~line.probe & ~np.isnan(logged)
    if not chosen.any():
        return {"used": False, "reason": "it is empty"}
    ratios = []
    for half in halves:
        rows = spread_rows(half.among & chosen, _PAIRS_FOR_PROPENSITY // len(eligibility.pool))
        for span, features in half.history.describe(rows):
            eligible = _with_logged(eligibility, half, rows[span], features)
            modelled = half.fold.tutor.item_probabilities(features, eligible)
            of_logged = modelled[np.arange(len(features)), line.item[rows[span]]]
            ratios.append(np.stack([1 / eligible.sum(axis=1), of_logged]) / logged[rows[span]])
    # Capping can only lower the mean, and keeps one rare choice from deciding the check.
    capped = np.minimum(np.hstack(ratios), 50)
    means, noises = capped.mean(axis=1), 3 * capped.std(axis=1) / np.sqrt(capped.shape[1])
    for who, mean, noise in zip(("chance", "the choice model"), means, noises, strict=True):
        if mean > _ROUNDING + noise:
            reason = (
                f"{who} gives the logged items {mean:.2f} times its probability on average, where "
                "true propensities allow at most 1"
            )
            return {"used": False, "reason": reason}
    by_chance, by_model = means
    needed = _BORNE_OUT_IF_CERTAIN if logged[chosen].min() == 1 else _BORNE_OUT
    if by_model + noises[1] >= min(by_chance + needed * (1 - by_chance), 1 / _ROUNDING):
        return {"used": True, "reason": None}
    total = _fixed_total(line.take(chosen), logged[chosen])
    if total > _ROUNDING:
        reason = (
            f"each item always has the same value, and one learner's items add up to {total:.3g}, "
            "where probabilities add up to 1"
        )
        return {"used": False, "reason": reason}
    # No log can tell these two apart, and only using the column is safe under both.
    reason = (
        "either they are too large, or the tutor rules items out by something that is not logged"
    )
    return {"used": True, "reason": reason}


def _fixed_total(line: Timeline, propensity: Floats) -> float:
    """Where each item has one propensity throughout, their sum over a usual learner's items."""
    table = pl.DataFrame({"learner": line.learner, "item": line.item, "propensity": propensity})
    if table.n_unique(["item", "propensity"]) > table["item"].n_unique():
        return 0.0
    totals = table.unique().group_by("learner").agg(pl.col("propensity").sum())
    return float(np.median(totals["propensity"]))


def find_drift(
    halves: Sequence[HeldOut], eligibility: Eligibility, period_edges: Floats
) -> dict[str, Any]:
    """Whether knowing the date helps to predict held-out choices, and where the choices turn."""
    moves, overall, gains, shifts = [], [], [], []
    most = min(_ROWS_FOR_DRIFT, 50 + _PAIRS_FOR_DRIFT // len(eligibility.pool))
    for half in halves:
        line = half.history.timeline
        rows = spread_rows(half.among & line.practice, most)
        for span, features in half.history.describe(rows):
            eligible = _with_logged(eligibility, half, rows[span], features)
            logged = np.arange(len(features)), line.item[rows[span]]
            dated = half.fold.tutor.item_probabilities(features, eligible)[logged]
            by_date = []
            for date in _DATES:
                features[..., CALENDAR] = 2 * date - 1
                by_date.append(half.fold.tutor.item_probabilities(features, eligible))
            undated = np.mean(by_date, axis=0)[logged]
            gains.append(np.log((dated + 1e-4) / (undated + 1e-4)) * ~line.probe[rows[span]])
            moves.append(np.abs(np.diff(by_date, axis=0)).sum(axis=2) / 2)
            overall.append(np.abs(by_date[-1] - by_date[0]).sum(axis=1) / 2)
            kinds = features[..., [ELO_CHANCE, ITEM_BLOCK + SEEN, JUST_ASKED]]
            shifts.append(np.einsum("ri,rik->rk", by_date[-1] - by_date[0], kinds))
    gain, share = np.concatenate(gains), float(np.concatenate(overall).mean())
    # As a steady tutor's ratings wander, the date helps a little, but its kind of choice stays.
    new_kind = np.abs(np.vstack(shifts).mean(axis=0)).max() > _NEW_KIND
    needed = _DATE_GAIN_WITH_NEW_KIND if new_kind else _DATE_GAIN_ALONE
    changed = bool(gain.mean() > needed + 2 * gain.std() / np.sqrt(len(gain)))
    # Where everyone moves in step, the date is only the learners' progress under another name.
    history = halves[0].history
    progress = np.column_stack(
        [np.ones(len(history.period)), np.log1p(line.position), line.position]
    )
    unexplained = history.period - progress @ np.linalg.lstsq(progress, history.period)[0]
    changed &= bool(unexplained.var() > _LEAST_OWN_DATE * history.period.var())
    running = np.cumsum(np.hstack(moves).mean(axis=1))
    halfway = np.interp(running[-1] / 2, np.r_[0, running], _DATES)
    when = np.interp(halfway, PERIOD_STARTS[1:], period_edges)
    return {
        "changed": changed,
        "log_loss_saved": float(gain.mean()),
        "changed_choices": share,
        "around": str(np.datetime64(int(when), "s")) if changed else None,
    }


def _with_logged(eligibility: Eligibility, half: HeldOut, rows: Places, features: Any) -> Mask:
    line = half.history.timeline
    every_item = np.arange(len(eligibility.pool), dtype=np.int32)[None]
    return eligibility.allows(line, rows, every_item, features) | (
        every_item == line.item[rows, None]
    )


def spread_rows(among: Mask, most: int) -> Places:
    """The rows to check, which are the same whatever the seed."""
    return at_most(np.flatnonzero(among), max(most, 1), np.random.default_rng(0))

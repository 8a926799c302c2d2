"""Checks on the fitted models, each made on learners that the model has not seen."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tutorlens.auditing.default.context import CALENDAR
from tutorlens.auditing.default.fold import Fold
from tutorlens.auditing.default.model_error import ModelError
from tutorlens.log.answer_log import AnswerLog
from tutorlens.model.batch import Learners, Replay
from tutorlens.model.fitting import rough_fit, sampled, why_no_model
from tutorlens.model.sequences import Codes, Floats, Mask, Places, Sequences
from tutorlens.policies import imitation
from tutorlens.policies.eligibility import Eligibility
from tutorlens.stats.sampling import at_most
from tutorlens.stats.scoring import calibration_error, calibration_sums

_DELAYS = {
    "under 2 minutes": 120,
    "2 to 30 minutes": 1800,
    "30 minutes to 12 hours": 43200,
    "12 hours to 2 days": 172800,
    "over 2 days": np.inf,
}
_ROWS_FOR_AN_ARM, _LEAST_ROWS_OF_AN_ARM = 20_000, 200
_PAIRS_FOR_PROPENSITY = 300_000
_ROUNDING = 1.05
"""How far rounded propensities may add up beyond 1."""
_BORNE_OUT, _BORNE_OUT_IF_CERTAIN = 0.5, 0.1
"""The share of a claimed narrowing of the choice that the choice model should also find. A tutor
that takes its top item is the hardest to model, so less is asked of a column of ones."""
_ROWS_FOR_DRIFT, _PAIRS_FOR_DRIFT = 1500, 60_000
_NEW_KIND = 0.1
_LEAST_OWN_DATE = 0.3
_DATE_GAIN_WITH_NEW_KIND, _DATE_GAIN_ALONE = 0.005, 0.1
_DATES = np.linspace(0.1, 0.94, 8)
"""Shares of the way through the log. The start is left out, where any tutor's ratings settle."""


@dataclass(frozen=True)
class HeldOut:
    """One half of the learners, with the other half's models."""

    fold: Fold
    replay: Replay
    outcomes: Replay
    context: Floats

    @classmethod
    def of(cls, log: AnswerLog, rows: Sequences, fold: Fold) -> "HeldOut":
        replay, outcomes = fold.knowledge.replays(log, rows)
        return cls(
            fold, replay, outcomes, fold.knowledge.context.for_choices(log, replay.sequences)
        )

    def choices(
        self, topic: str, eligibility: Eligibility, among: Mask, most: int
    ) -> Iterator[tuple[Places, Learners, Floats, Mask, Codes]]:
        """For a sample of the topic's rows: them, their learners, success, eligible and logged."""
        own = self.replay.sequences.topic_rows[topic]
        rows = at_most(own[among[own]], most, np.random.default_rng(0))
        for some, learners, eligible, logged in imitation.choice_states(
            self.replay, topic, eligibility, rows
        ):
            eligible[np.arange(len(logged)), logged] = True
            yield rows[some], learners, learners.predict(), eligible, logged


def prediction_sums(chance: Floats, correct: Floats, gap: Floats) -> dict[str, Floats]:
    """`gap` is the seconds since the item or its concept was last seen, and infinite if never."""
    band = np.where(np.isinf(gap), len(_DELAYS), np.searchsorted(list(_DELAYS.values()), gap))
    by_delay = [np.bincount(band, one, len(_DELAYS) + 1) for one in (None, chance, correct)]
    return {
        "outcome_loss": np.array([-np.log(np.where(correct > 0, chance, 1 - chance)).sum()]),
        "outcome_calibration": calibration_sums(chance, correct),
        "by_delay": np.array(by_delay, float).T,
    }


def prediction_facts(sums: Mapping[str, Floats], *, timed: bool) -> dict[str, Any]:
    by_delay = zip([*_DELAYS, "never seen"], sums["by_delay"].tolist(), strict=True)
    return {
        "log_loss": float(sums["outcome_loss"][0] / sums["by_delay"][:, 0].sum()),
        "ece": calibration_error(sums["outcome_calibration"]),
        "by_delay": [
            {
                "delay": name,
                "answers": int(count),
                "predicted": chance / count,
                "actual": right / count,
            }
            for name, (count, chance, right) in by_delay
            if count and timed
        ],
    }


def check_propensity(
    halves: Sequence[HeldOut], topic: str, eligibility: Eligibility, by_place: Floats
) -> dict[str, Any]:
    """Whether to use the logged propensities, and any reason to doubt them.

    With true propensities, any policy's probability of the logged item over the propensity
    averages 1 at most: it is the share of that policy which the tutor could have played. Chance
    and the choice model are two such policies.
    """
    most = max(_PAIRS_FOR_PROPENSITY // len(eligibility.pool), 200)
    ratios, probes, lines = [], [], []
    for half in halves:
        line = half.replay.sequences
        told = by_place[line.place]
        for rows, learners, success, eligible, logged in half.choices(
            topic, eligibility, line.practice & (told > 0), most
        ):
            modelled = half.fold.tutor.probabilities(
                learners, success, eligible, half.context[rows]
            )
            of_logged = modelled[np.arange(len(rows)), logged]
            ratios.append(np.stack([1 / eligible.sum(axis=1), of_logged]) / told[rows])
            probes.append(line.probe[rows])
        own = line.take(line.topic_rows[topic])
        lines.append(own.take(own.practice & ~own.probe & (by_place[own.place] > 0)))
    if not any(map(len, lines)):
        return {"used": False, "reason": "it is empty"}
    ratio, probe = np.hstack(ratios), np.concatenate(probes)
    # A selector that explores logs one probability for both ways in which an item could come up.
    explores = bool(probe.any() and np.median(ratio[0, probe]) > 2)
    line = max(lines, key=len)
    verdict = _judge_propensity(ratio[:, explores | ~probe], line, by_place[line.place])
    return verdict | ({"includes_probes": True} if explores else {})


def _judge_propensity(ratios: Floats, line: Sequences, logged: Floats) -> dict[str, Any]:
    # Capping can only lower the mean, and keeps one rare choice from deciding the check.
    capped = np.minimum(ratios, 50)
    means, noises = capped.mean(axis=1), 3 * capped.std(axis=1) / np.sqrt(capped.shape[1])
    for who, mean, noise in zip(("chance", "the choice model"), means, noises, strict=True):
        if mean > _ROUNDING + noise:
            reason = (
                f"{who} gives the logged items {mean:.2f} times its probability on average, where "
                "true propensities allow at most 1"
            )
            return {"used": False, "reason": reason}
    by_chance, by_model = means
    needed = _BORNE_OUT_IF_CERTAIN if logged.min() == 1 else _BORNE_OUT
    if by_model + noises[1] >= min(by_chance + needed * (1 - by_chance), 1 / _ROUNDING):
        return {"used": True, "reason": None}
    total = _fixed_total(line, logged)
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


def _fixed_total(line: Sequences, propensity: Floats) -> float:
    """Where each item has one propensity throughout, their sum over a usual learner's items."""
    table = pl.DataFrame({"learner": line.learner, "item": line.item, "propensity": propensity})
    if table.n_unique(["item", "propensity"]) > table["item"].n_unique():
        return 0.0
    totals = table.unique().group_by("learner").agg(pl.col("propensity").sum())
    return float(np.median(totals["propensity"]))


def find_drift(
    halves: Sequence[HeldOut], eligibilities: Mapping[str, Eligibility]
) -> dict[str, Any]:
    """Whether knowing the date helps to predict held-out choices, and where the choices turn."""
    moves, overall, gains, shifts = [], [], [], []
    for half in halves:
        line, tutor = half.replay.sequences, half.fold.tutor
        for topic, eligibility in eligibilities.items():
            most = min(_ROWS_FOR_DRIFT, 50 + _PAIRS_FOR_DRIFT // len(eligibility.pool))
            most = most * len(line.topic_rows[topic]) // len(line)
            for rows, learners, success, eligible, logged in half.choices(
                topic, eligibility, line.practice & (most > 0), most
            ):
                every = np.tile(np.arange(success.shape[1]), (len(rows), 1))
                features = tutor.describe(learners, success, every, half.context[rows])
                by_date = []
                for date in (half.context[rows, CALENDAR, None], *(2 * _DATES - 1)):
                    features[..., imitation.CONTEXT + CALENDAR] = date
                    by_date.append(tutor.among(features, learners.items, eligible))
                asked, dated = (np.arange(len(rows)), logged), by_date.pop(0)
                saved = np.log((dated[asked] + 1e-4) / (np.mean(by_date, axis=0)[asked] + 1e-4))
                gains.append(saved * ~line.probe[rows])
                moves.append(np.abs(np.diff(by_date, axis=0)).sum(axis=2) / 2)
                overall.append(np.abs(by_date[-1] - by_date[0]).sum(axis=1) / 2)
                kinds = features[..., [imitation.SUCCESS, imitation.SEEN, imitation.JUST_ASKED]]
                shifts.append(np.einsum("ri,rik->rk", by_date[-1] - by_date[0], kinds))
    if not gains:
        return {"changed": False, "log_loss_saved": 0.0, "changed_choices": 0.0, "around": None}
    gain, share = np.concatenate(gains), float(np.concatenate(overall).mean())
    # As a steady tutor's ratings wander, the date helps a little, but its kind of choice stays.
    new_kind = np.abs(np.vstack(shifts).mean(axis=0)).max() > _NEW_KIND
    needed = _DATE_GAIN_WITH_NEW_KIND if new_kind else _DATE_GAIN_ALONE
    changed = bool(gain.mean() > needed + 2 * gain.std() / np.sqrt(len(gain)))
    # Where everyone moves in step, the date is only the learners' progress under another name.
    line = halves[0].replay.sequences
    calendar = halves[0].context[:, CALENDAR]
    progress = np.column_stack([np.ones(len(line)), np.log1p(line.position), line.position])
    unexplained = calendar - progress @ np.linalg.lstsq(progress, calendar)[0]
    changed &= bool(unexplained.var() > _LEAST_OWN_DATE * calendar.var())
    running = np.cumsum(np.hstack(moves).mean(axis=1))
    halfway = np.interp(running[-1] / 2, np.r_[0, running], _DATES)
    when = np.quantile(line.time, halfway)
    return {
        "changed": changed,
        "log_loss_saved": float(gain.mean()),
        "changed_choices": share,
        "around": str(np.datetime64(int(when), "s")) if changed else None,
    }


def arms_from_the_others(
    log: AnswerLog, rows: Sequences, fold: Fold, hashes: NDArray[np.uint64], error: ModelError
) -> dict[str, list[dict[str, Any]]]:
    """By topic, each arm's accuracy as a model fitted without it predicts it.

    It is a test of extrapolation with a known answer. The range allows the error of that model's
    parameters, and the systematic error that a finding would.
    """
    context = fold.knowledge.context
    checks: dict[str, list[dict[str, Any]]] = {topic: [] for topic in rows.catalogue.topics}
    arm, rng = context.arm_of(log, rows.place), np.random.default_rng(0)
    for place, name in enumerate(context.arms):
        within = np.isin(rows.learner, rows.learner[arm == place])
        own, others = (
            sampled(rows.take(one), hashes, _ROWS_FOR_AN_ARM) for one in (within, ~within)
        )
        if min(len(own), len(others)) < _LEAST_ROWS_OF_AN_ARM or why_no_model(others):
            continue
        model = rough_fit(others, 0)
        chance, *draws = (
            one.replay(own).chances for one in (model, *map(model.perturbed, [rng] * 8))
        )
        asked = own.practice & (context.arm_of(log, own.place) == place)
        for topic, used in own.topic_rows.items():
            used = used[asked[used]]
            if len(used) >= _LEAST_ROWS_OF_AN_ARM:
                estimate = float(chance[used].mean())
                variance = np.mean([(one[used].mean() - estimate) ** 2 for one in draws])
                variance += np.mean(chance[used] * (1 - chance[used])) / len(used) + error.size**2
                margin, actual = 2 * float(variance) ** 0.5, float(own.correct[used].mean())
                ends = {"estimate": estimate, "low": estimate - margin, "high": estimate + margin}
                checks[topic].append({"arm": name, "rows": len(used), "actual": actual, **ends})
    return checks

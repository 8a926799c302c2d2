"""Fitting the default method, and scoring shards with what was fitted.

A hash splits the learners in two. Everything fitted on one half scores only the other, so every row
counts and none is judged by a model that has seen it. The models span all topics, so that small
ones borrow strength.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tutorlens.auditing.default import checks
from tutorlens.auditing.default.context import require_settled
from tutorlens.auditing.default.draws import Drawer, Logged
from tutorlens.auditing.default.fold import MOST_ROWS, Fold, as_logged, fit_fold, fit_knowledge
from tutorlens.auditing.default.formats import Formats
from tutorlens.auditing.default.model_error import (
    FORMAT_ERROR,
    SHRINKAGE_ERROR,
    UNMODELLED_ERROR,
    ModelError,
    measure_error,
)
from tutorlens.auditing.default.ratings import LiveRatings
from tutorlens.auditing.default.returns import return_facts, return_sums, usual_return
from tutorlens.auditing.default.scoring import Scorer
from tutorlens.auditing.scores import RowScores, join_scores
from tutorlens.auditing.settings import Plan
from tutorlens.auditing.verdicts import FEWEST_TO_AUDIT
from tutorlens.errors import InputError
from tutorlens.log.answer_log import AnswerLog
from tutorlens.model import equations as eq
from tutorlens.model.batch import Replay
from tutorlens.model.fitting import sampled, why_no_model
from tutorlens.model.learning import CHECKED_BY_ANSWERS, CHECKED_BY_LEARNERS, gaps_since, is_checked
from tutorlens.model.sequences import Floats, Mask, Sequences, logged_numbers
from tutorlens.policies.eligibility import Eligibility, find_eligibility
from tutorlens.policies.rewards import Reward, RewardInputs
from tutorlens.stats.sampling import fractions
from tutorlens.stats.scoring import calibration_error
from tutorlens.workers.tasks import on_each
from tutorlens.workers.threads import local_workers

HALVES = (0, 1)
_HALF_SALT, _SCORED_SALT = 7002, 7003
_LEAST_ROWS, _LEAST_LEARNERS, _LEAST_OF_EACH_OUTCOME = 100, 4, 10
_LEAST_ANSWERS_OF_AN_ITEM = 10
_ROWS_FOR_ERRORS = 100_000
# Each row ranks every item. So beyond this many items, only a share of the learners is scored: at
# least this many of them, and this many pairs of a row and an item.
_MOST_ITEMS_FOR_ALL, _LEAST_SCORED_LEARNERS, _LEAST_SCORED_PAIRS = 1500, 300, 2e8
# Every plausible model is tried on this many rows of the log, and on this many of any topic.
_ROWS_FOR_VARIANTS, _TOPIC_ROWS_FOR_VARIANTS = 1500, 120


@dataclass(frozen=True)
class Half:
    """Some learners of a shard, as the models of the other half see them."""

    replay: Replay
    outcomes: Replay
    hashes: NDArray[np.uint64]  # of every learner code
    context: Floats
    chances: Floats  # with the learned correction
    gaps: Floats  # since the item or its concept was last met


@dataclass(frozen=True)
class DefaultMethod:
    plan: Plan
    topics: Mapping[str, "DefaultModels | str"]  # or the reason why a topic has none
    folds: Sequence[Fold]

    @classmethod
    def from_sample(cls, plan: Plan, sample: AnswerLog, topics: Sequence[str]) -> "DefaultMethod":
        settings, rows = plan.settings, Sequences.of(sample, plan.census.catalogue)
        require_settled(sample, settings.covariates)
        hashes = sample.learner_hashes(settings.seed)
        found = dict(screen_topics(plan, sample, topics, rows))
        reasons = {topic: one for topic, one in found.items() if isinstance(one, str)}
        audited = {topic: one for topic, one in found.items() if not isinstance(one, str)}
        if not audited:
            return cls(plan, reasons, ())
        halves = [sampled(rows.take(own), hashes, MOST_ROWS) for own in _halves(rows, hashes)]
        observed = _observe_all(plan, sample, rows, audited)
        formats, seeds = Formats.found_in(rows), [2 * settings.seed + own for own in HALVES]
        with local_workers() as workers:
            knowledge = on_each(
                workers,
                lambda own: fit_knowledge(sample, halves[own], hashes, settings, seeds[own]),
                HALVES,
            )
            ease = np.mean([one.model.item_traits[:, eq.EASE] for one, *_ in knowledge], axis=0)
            eligible = partial(
                find_eligibility,
                repeats={"yes": True, "no": False, "auto": None}[settings.repeats],
                prerequisites=plan.prerequisites,
            )
            spans = rows.catalogue.spans
            eligibilities = {topic: eligible(rows, topic, ease[spans[topic]]) for topic in audited}
            arm = knowledge[0][0].context.arm_of(sample, rows.place)
            fit = partial(
                fit_fold,
                sample,
                eligibilities=eligibilities,
                formats=formats,
                ratings=LiveRatings.replayed(sample, rows, arm) if len(formats) > 1 else None,
                observed=observed,
                time_limit=settings.time_limit or np.inf,
            )
            folds = on_each(workers, lambda own: fit(*knowledge[own], seed=seeds[own]), HALVES)

        held_out = [
            checks.HeldOut.of(sample, sampled(other, hashes, _ROWS_FOR_ERRORS), fold)
            for fold, other in zip(folds, halves[::-1], strict=True)
        ]
        errors = _measure_errors(held_out, observed, settings.delay)
        arms = checks.arms_from_the_others(sample, rows, folds[0], hashes, errors["correct"])
        drift = checks.find_drift(held_out, eligibilities) if rows.timed else None
        told = (
            logged_numbers(sample, "propensity", rows.place) if sample.has("propensity") else None
        )
        doubts = _doubts(plan, halves)
        models = {}
        for topic, own in audited.items():
            line, eligibility = rows.of_topic(topic), eligibilities[topic]
            rewards = [
                one
                for one in own.rewards
                if not one.observe or all(one.name in fold.rewards for fold in folds)
            ]
            facts = {
                "eligibility": eligibility.facts(),
                "probes": int((line.probe & line.practice).sum()),
                "propensity": None
                if told is None
                else checks.check_propensity(held_out, topic, eligibility, told),
                "drift": drift,
                "arms_from_the_others": arms[topic],
                "skipped_rewards": own.skipped,
                "doubts": doubts,
                "rare_items": _has_rare_items(plan, topic),
                "scored_share": _scored_share(plan, topic),
            }
            if any(reward.name == "next_correct" for reward in rewards):
                facts["returns"] = usual_return(line, timed=rows.timed)
            models[topic] = DefaultModels(topic, rewards, eligibility, formats, errors, facts)
        return cls(plan, reasons | models, folds)

    def prepare(self, log: AnswerLog) -> "Prepared":
        rows = Sequences.of(log, self.plan.census.catalogue)
        hashes, halves = log.learner_hashes(self.plan.settings.seed), []
        for fold, own in zip(self.folds, _halves(rows, hashes)[::-1], strict=False):
            half = checks.HeldOut.of(log, rows.take(own), fold)
            gaps = gaps_since(half.replay.sequences, eq.CONCEPT)
            halves.append(
                Half(
                    half.replay,
                    half.outcomes,
                    hashes,
                    half.context,
                    half.replay.corrected_chances(),
                    gaps,
                )
            )
        return Prepared(self.plan, self.folds, halves)

    def prepare_to_fit(self, log: AnswerLog) -> None:
        """Every model is fitted already."""

    def fit(
        self, log: AnswerLog, prepared: None, topic: str, items: Sequence[str]
    ) -> "DefaultModels":
        """Raises `InputError`, with the reason, where the topic cannot support the models."""
        if isinstance(models := self.topics[topic], str):
            raise InputError(models)
        return models


@dataclass(frozen=True)
class Prepared:
    plan: Plan
    folds: Sequence[Fold]
    halves: Sequence[Half]  # each for the fold at the same place to score


@dataclass(frozen=True)
class DefaultModels:
    """What is particular to one topic."""

    topic: str
    rewards: Sequence[Reward]  # those asked for that the topic supports
    eligibility: Eligibility
    formats: Formats
    errors: Mapping[str, ModelError]
    facts: Mapping[str, Any]

    def score(
        self, log: AnswerLog, prepared: Prepared, *, choices: list[pl.DataFrame] | None = None
    ) -> RowScores | None:
        """None where the shard has no practice in the topic."""
        plan, settings = prepared.plan, prepared.plan.settings
        practice = float(plan.census.by_topic[self.topic]["practice"].sum())
        share = max(_ROWS_FOR_VARIANTS / plan.census.practice, _TOPIC_ROWS_FOR_VARIANTS / practice)
        scored = self.facts["scored_share"]
        share, practice = share / scored, practice * scored
        delay = settings.delay if any(reward.observe is None for reward in self.rewards) else None
        parts = []
        for fold, half in zip(prepared.folds, prepared.halves, strict=True):
            line, among = (
                half.replay.sequences.of_topic(self.topic),
                half.replay.sequences.topic_rows[self.topic],
            )
            drawn = fractions(half.hashes[line.learner], _SCORED_SALT) < scored
            own = np.flatnonzero(line.practice & drawn)
            if not len(own):
                continue
            logged = Logged(
                rows=among[own],
                input_row=log.answers["row"].gather(line.place[own]).to_numpy(),
                learner=half.hashes[line.learner[own]],
                position=line.position[own],
                probe=line.probe[own],
                asked_as=self.formats.of(line)[own],
                context=half.context[among[own]],
                rated=rule.ratings.before(log, half.replay.sequences.take(among))[own]
                if (rule := fold.format_rule)
                else np.empty((len(own), 0)),
            )
            drawer = Drawer(
                self.topic,
                fold,
                self.eligibility,
                self.formats,
                settings.chosen_formats,
                plan.policies,
            )
            # At the root of the rows, a cap's bias fades as fast as the noise (Ionides 2008).
            scorer = Scorer(drawer, self.errors, delay, practice**0.5, min(share, 1))
            observed = {
                one.name: values[own]
                for one, values in _observe(plan, self.rewards, log, line).items()
            }
            scores = scorer.score(
                half.replay,
                half.outcomes,
                logged,
                self._propensity(log, line.take(own)),
                observed,
                choices,
            )
            answers = among[line.answered]
            scores.diagnostics.update(
                checks.prediction_sums(
                    half.chances[answers], line.correct[line.answered], half.gaps[answers]
                )
            )
            if "returns" in self.facts:
                scores.diagnostics["returns"] = return_sums(line, own, scores)
            parts.append(
                replace(
                    scores, rewards={one.name: scores.rewards[one.name] for one in self.rewards}
                )
            )
        return join_scores(parts) if parts else None

    def describe(self, diagnostics: Mapping[str, Floats], plan: Plan) -> dict[str, Any]:
        """This topic's checks, from the sum of every shard's `RowScores.diagnostics`."""
        calibration = diagnostics["choice_calibration"]
        choices, _, guessed = calibration.sum(axis=0)
        totals = {
            "log_loss": diagnostics["choice_loss"][0],
            "top1": guessed,
            "chance_log_loss": diagnostics["chance_loss"][0],
        }
        recovered = {
            name.removeprefix("recovered:"): {
                "modelled": float(sums[0] / sums[1]),
                "logged": float(sums[2] / sums[3]),
            }
            for name, sums in diagnostics.items()
            if name.startswith("recovered:")
        }
        choice_model = {
            name: float(total / choices) if choices else None for name, total in totals.items()
        }
        outcome_model = checks.prediction_facts(diagnostics, timed="time" in plan.census.columns)
        facts = {
            "choice_model": choice_model | {"ece": calibration_error(calibration)},
            "outcome_model": outcome_model | {"systematic_error": self.errors["correct"].size},
            "deployed_recovered": recovered,
            **self.facts,
        }
        if "returns" in facts:
            by_policy = return_facts(diagnostics["returns"], [one.name for one in plan.policies])
            facts["returns"] = {**facts["returns"], "answers_until_return": by_policy}
        return facts

    def _propensity(self, log: AnswerLog, line: Sequences) -> Floats | None:
        checked = self.facts["propensity"]
        if not (checked and checked["used"]):
            return None
        told = logged_numbers(log, "propensity", line.place)
        return told if "includes_probes" in checked else np.where(line.probe, np.nan, told)


@dataclass(frozen=True)
class Auditable:
    rewards: Sequence[Reward]
    skipped: Mapping[str, str]  # why each other reward cannot be modelled
    learners: Sequence[int]


def screen_topics(
    plan: Plan, sample: AnswerLog, topics: Sequence[str], rows: Sequences | None = None
) -> Iterator[tuple[str, Auditable | str]]:
    """What can be audited in each topic, or why nothing, without fitting."""
    rows = rows or Sequences.of(sample, plan.census.catalogue)
    halves = [rows.take(own) for own in _halves(rows, sample.learner_hashes(plan.settings.seed))]
    lopsided = any(not one.practice.any() or why_no_model(one, fewest=2) for one in halves)
    for topic in topics:
        line = rows.of_topic(topic)
        learners = np.unique(line.learner[line.practice]).tolist()
        asked, right = int(line.practice.sum()), int(line.correct[line.practice].sum())
        count, kind = min((asked - right, "wrong"), (right, "right"))
        too_few = len(learners) < _LEAST_LEARNERS or asked < _LEAST_ROWS
        if not too_few and count < _LEAST_OF_EACH_OUTCOME:
            yield topic, f"it has {count} {kind} answer(s), so nothing says which items are easier"
        elif too_few or lopsided:
            reason = (
                f"its {len(learners):,} learner(s) and {asked:,} practice answers are too few to "
                f"fit; a verdict needs {FEWEST_TO_AUDIT} learners and a few hundred answers"
            )
            yield topic, reason
        else:
            skipped = dict(_unusable(_observe(plan, plan.rewards, sample, line), line.practice))
            rewards = [reward for reward in plan.rewards if reward.name not in skipped]
            yield topic, Auditable(rewards, skipped, learners)


def _halves(rows: Sequences, hashes: NDArray[np.uint64]) -> list[Mask]:
    second = fractions(hashes, _HALF_SALT)[rows.learner] >= 0.5
    return [~second, second]


def _observe(
    plan: Plan, rewards: Sequence[Reward], log: AnswerLog, line: Sequences
) -> dict[Reward, Floats]:
    inputs = RewardInputs(log, line, plan.census.log_end, plan.settings.time_limit)
    return {reward: reward.observe(inputs) for reward in rewards if reward.observe}


def _observe_all(
    plan: Plan, log: AnswerLog, rows: Sequences, audited: Mapping[str, Auditable]
) -> dict[Reward, Floats]:
    """For each row of the log; NaN in a topic that does not support the reward."""
    observed: dict[Reward, Floats] = {}
    for topic, own in audited.items():
        line = rows.of_topic(topic)
        for reward, values in _observe(plan, own.rewards, log, line).items():
            if reward not in observed:
                observed[reward] = np.full(len(rows), np.nan)
            observed[reward][line.place] = values
    return observed


def _unusable(observed: Mapping[Reward, Floats], practice: Mask) -> Iterator[tuple[str, str]]:
    for reward, values in observed.items():
        known = values[practice & ~np.isnan(values)]
        if len(known) < _LEAST_ROWS:
            yield reward.name, f"only {len(known):,} practice answers have a value for it"
        elif np.ptp(known) == 0:
            yield reward.name, "it has the same value on every row"


def _measure_errors(
    halves: Sequence[checks.HeldOut], observed: Mapping[Reward, Floats], delay: float
) -> dict[str, ModelError]:
    situations, deviations = [], {"correct": 0.5, "gain": 0.5}
    residuals: dict[str, list[Floats]] = {}
    for half in halves:
        rows = half.replay.sequences
        used, asked = as_logged(half.outcomes, _ROWS_FOR_ERRORS)
        situations.append(asked.situation)
        left = {"correct": rows.correct[used] - asked.chance}
        gap = gaps_since(rows, eq.ITEM)[used]
        # Gain compares the latent model's predictions for a later day, with and without a question.
        left["gain"] = np.where(
            gap >= min(delay / 2, eq.SITTING_BREAK), rows.correct[used] - asked.latent, np.nan
        )
        for reward, values in observed.items():
            model = half.fold.rewards.get(reward.name)
            left[reward.name] = values[rows.place[used]] - (
                model.predict(asked)[0] if model else np.nan
            )
            deviations.setdefault(reward.name, float(np.nanstd(values)))
        for name, values in left.items():
            residuals.setdefault(name, []).append(values)
    unmodelled = {one.name for one in observed if one.name != "correct" and not one.expected}
    common = math.hypot(
        FORMAT_ERROR * any(half.fold.tops_up for half in halves),
        SHRINKAGE_ERROR * np.mean([half.fold.knowledge.shrinkage for half in halves]),
    )
    return {
        name: measure_error(
            np.concatenate(situations),
            np.concatenate(parts),
            deviations[name],
            UNMODELLED_ERROR if name in unmodelled else common,
        )
        for name, parts in residuals.items()
    }


def _doubts(plan: Plan, halves: Sequence[Sequences]) -> dict[str, str]:
    """For each reward that has one, the reason why no verdict can be given whatever its range."""
    delay = plan.settings.delay
    if is_checked([(one, gaps_since(one, eq.CONCEPT)) for one in halves], delay):
        return {}
    reason = (
        f"The answers that came {delay / 7200:.3g} hours or more after the item was last seen are "
        f"too few to check the knowledge model at that delay. It takes {CHECKED_BY_ANSWERS} from "
        f"{CHECKED_BY_LEARNERS} learners."
    )
    return {reward.name: reason for reward in plan.rewards if reward.observe is None}


def _scored_share(plan: Plan, topic: str) -> float:
    practice = plan.census.by_topic[topic]["practice"].to_numpy()
    least = _LEAST_SCORED_PAIRS / (len(practice) * float(practice.sum()))
    least = max(least, _LEAST_SCORED_LEARNERS / plan.census.learners[topic])
    return min(max(_MOST_ITEMS_FOR_ALL / len(practice), least), 1.0)


def _has_rare_items(plan: Plan, topic: str) -> bool:
    practised = plan.census.by_topic[topic]["practice"].to_numpy()
    return bool(np.median(practised[practised > 0]) < _LEAST_ANSWERS_OF_AN_ITEM)

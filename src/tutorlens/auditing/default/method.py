"""Fitting the default method, and scoring shards with what was fitted.

A hash splits the learners in two. Everything fitted on one half, item ratings included, scores
only the other, so every row counts and none is judged by a model that has seen it.
"""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tutorlens.auditing.default import checks
from tutorlens.auditing.default.arm_check import arms_from_the_others
from tutorlens.auditing.default.circumstances import Circumstances, find_circumstances
from tutorlens.auditing.default.draws import Actions
from tutorlens.auditing.default.fold import Fold, fit_fold
from tutorlens.auditing.default.returns import return_facts, return_sums, usual_return
from tutorlens.auditing.default.scoring import Logged, Scorer
from tutorlens.auditing.scores import RowScores, join_scores
from tutorlens.auditing.settings import Plan
from tutorlens.auditing.verdicts import FEWEST_TO_AUDIT
from tutorlens.errors import InputError
from tutorlens.learners.formats import Formats, find_formats
from tutorlens.learners.history import History
from tutorlens.learners.knowledge import general_skill, rate_topic
from tutorlens.learners.ratings import Ratings
from tutorlens.learners.timeline import Floats, Mask, Timeline, logged_numbers, timelines
from tutorlens.log.answer_log import AnswerLog
from tutorlens.policies.eligibility import Eligibility, find_eligibility
from tutorlens.policies.rewards import Aftermath, Reward
from tutorlens.stats.sampling import fractions
from tutorlens.stats.scoring import calibration_error

HALVES = (0, 1)
_HALF_SALT = 7002
_LEAST_ROWS_OF_A_HALF = 50
_LEAST_LEARNERS_OF_A_HALF = 2
_LEAST_OF_EACH_OUTCOME = 10
_LEAST_ANSWERS_OF_AN_ITEM = 10


@dataclass(frozen=True)
class Prepared:
    """What fitting and scoring need of a log of whole learners."""

    lines: Mapping[str, Timeline]
    hashes: NDArray[np.uint64]  # (learners,)
    half: NDArray[np.int64]  # (learners,)
    skill: Sequence[Floats]  # (rows,) by each half's ratings


@dataclass(frozen=True)
class DefaultMethod:
    plan: Plan
    ratings: Sequence[Mapping[str, Ratings]]  # for each half, by topic

    @classmethod
    def from_sample(cls, plan: Plan, sample: AnswerLog) -> "DefaultMethod":
        """Rate every topic first, since a learner's skill in one says something in the next."""
        items = plan.census.item_names
        lines, half = timelines(sample, items), _halves(sample.learner_hashes(plan.settings.seed))

        def rate(own: int) -> dict[str, Ratings]:
            return {
                topic: rate_topic(line, half[line.learner] == own, len(items[topic]))
                for topic, line in lines.items()
            }

        with ThreadPoolExecutor() as pool:
            return cls(plan, list(pool.map(rate, HALVES)))

    def prepare(self, log: AnswerLog) -> Prepared:
        lines = timelines(log, self.plan.census.item_names)
        hashes = log.learner_hashes(self.plan.settings.seed)
        skill = [general_skill(log, lines, own) for own in self.ratings]
        return Prepared(lines, hashes, _halves(hashes), skill)

    def fit(
        self, log: AnswerLog, prepared: Prepared, topic: str, items: Sequence[str]
    ) -> "DefaultModels":
        """Raises `InputError`, with the reason, where the topic cannot support the models."""
        plan, settings, line = self.plan, self.plan.settings, prepared.lines[topic]
        among = [prepared.half[line.learner] == own for own in HALVES]
        _refuse_too_little(line, among)
        repeats = {"yes": True, "no": False, "auto": None}[settings.repeats]
        eligibility = find_eligibility(line, len(items), timed=log.has("time"), repeats=repeats)
        concepts = plan.census.by_topic[topic]["concept"]
        circumstances = [find_circumstances(log, line, concepts, half) for half in among]
        arms, period_edges = circumstances[0].arms, circumstances[0].period_edges
        formats = find_formats(log, line.place[line.answered])
        asked_as = formats.of(log, line.place)
        observed, skipped = _usable_rewards(_observe(plan, plan.rewards, log, line), line, among)
        ratings = [own[topic] for own in self.ratings]
        histories = [
            circumstances[own].history(log, line, ratings[own], prepared.skill[own])
            for own in HALVES
        ]

        def fit_half(own: int) -> Fold:
            return fit_fold(
                histories[own],
                among[own],
                eligibility=eligibility,
                formats=formats,
                asked_as=asked_as,
                arms=len(arms),
                observed=observed,
                seed=(settings.seed, own, zlib.crc32(topic.encode())),
            )

        with ThreadPoolExecutor() as pool:
            folds = list(pool.map(fit_half, HALVES))

        halves = [checks.HeldOut(folds[own], histories[own], ~among[own]) for own in HALVES]
        predicted = checks.predict_held_out(halves, asked_as)
        propensity = None
        if log.has("propensity"):
            propensity = checks.check_propensity(
                halves, eligibility, logged_numbers(log, "propensity", line)
            )
        rewards = tuple(reward for reward in plan.rewards if reward.name not in skipped)
        facts = {
            "eligibility": eligibility.facts(),
            "probes": int((line.probe & line.practice).sum()),
            "propensity": propensity,
            "outcome_model": predicted.facts(timed=log.has("time")),
            "drift": checks.find_drift(halves, eligibility, period_edges)
            if log.has("time")
            else None,
            "arms_from_the_others": arms_from_the_others(
                halves, asked_as, circumstances[0].arm_of(log, line), arms
            ),
            "skipped_rewards": skipped,
            "doubts": _doubts(plan, topic, rewards, predicted),
        }
        if any(reward.name == "next_correct" for reward in rewards):
            facts["returns"] = usual_return(line, timed=log.has("time"))
        return DefaultModels(
            plan, topic, rewards, ratings, folds, circumstances, eligibility, formats, facts
        )


@dataclass(frozen=True)
class DefaultModels:
    plan: Plan
    topic: str
    rewards: tuple[Reward, ...]  # those asked for that the topic supports
    ratings: Sequence[Ratings]
    folds: Sequence[Fold]
    circumstances: Sequence[Circumstances]
    eligibility: Eligibility
    formats: Formats
    facts: Mapping[str, Any]

    def score(
        self, log: AnswerLog, prepared: Prepared, *, choices: list[pl.DataFrame] | None = None
    ) -> RowScores:
        plan, line = self.plan, prepared.lines[self.topic]
        observed = _observe(plan, self.rewards, log, line)
        asked_as = self.formats.of(log, line.place)
        believed = self.facts["propensity"] and self.facts["propensity"]["used"]
        propensity = logged_numbers(log, "propensity", line)
        items = plan.census.item_names[self.topic]
        actions = Actions(self.topic, items, *self.formats.chosen(plan.settings.chosen_formats))
        gain = any(reward.observe is None for reward in self.rewards)
        # At the root of the sample's size, a cap's bias fades as fast as the noise (Ionides 2008).
        cap = float(plan.census.by_topic[self.topic]["practice"].sum()) ** 0.5
        parts = []
        for own in HALVES:
            rows = np.flatnonzero(line.practice & (prepared.half[line.learner] != own))
            logged = Logged(
                rows=rows,
                input_row=log.answers["row"].gather(line.place[rows]).to_numpy(),
                learner=prepared.hashes[line.learner[rows]],
                asked_as=asked_as[rows],
                propensity=propensity[rows] if believed else None,
                observed={reward.name: values[rows] for reward, values in observed.items()},
            )
            delay = plan.settings.delay if gain else None
            scorer = Scorer(self.folds[own], actions, self.eligibility, plan.policies, delay, cap)
            scores = scorer.score(self._history(log, prepared, own), logged, choices)
            if "returns" in self.facts:
                scores.diagnostics["returns"] = return_sums(line, rows, scores)
            parts.append(scores)
        return join_scores(parts)

    def describe(self, diagnostics: Mapping[str, Floats]) -> dict[str, Any]:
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
        facts = {
            "choice_model": choice_model | {"ece": calibration_error(calibration)},
            "deployed_recovered": recovered,
            **self.facts,
        }
        if "returns" in facts:
            by_policy = return_facts(
                diagnostics["returns"], [one.name for one in self.plan.policies]
            )
            facts["returns"] = {**facts["returns"], "answers_until_return": by_policy}
        return facts

    def _history(self, log: AnswerLog, prepared: Prepared, half: int) -> History:
        line = prepared.lines[self.topic]
        return self.circumstances[half].history(log, line, self.ratings[half], prepared.skill[half])


@dataclass(frozen=True)
class Auditable:
    rewards: Sequence[Reward]
    learners: Sequence[int]


def screen_topics(
    plan: Plan, sample: AnswerLog, topics: Sequence[str]
) -> Iterator[tuple[str, Auditable | str]]:
    """What `DefaultMethod.fit` would make of each topic, or why nothing, without fitting."""
    lines = timelines(sample, plan.census.item_names) if topics else {}
    half = _halves(sample.learner_hashes(plan.settings.seed))
    for topic in topics:
        line = lines[topic]
        among = [half[line.learner] == own for own in HALVES]
        try:
            _refuse_too_little(line, among)
        except InputError as error:
            yield topic, error.message
            continue
        _, skipped = _usable_rewards(_observe(plan, plan.rewards, sample, line), line, among)
        rewards = [reward for reward in plan.rewards if reward.name not in skipped]
        learners = np.flatnonzero(np.bincount(line.learner[line.practice])).tolist()
        yield topic, _too_rare(plan, topic) or Auditable(rewards, learners)


def _halves(hashes: NDArray[np.uint64]) -> NDArray[np.int64]:
    return (fractions(hashes, _HALF_SALT) * len(HALVES)).astype(np.int64)


def _observe(
    plan: Plan, rewards: Sequence[Reward], log: AnswerLog, line: Timeline
) -> dict[Reward, Floats]:
    after = Aftermath(log, line, plan.census.log_end, plan.settings.time_limit)
    return {reward: reward.observe(after) for reward in rewards if reward.observe}


def _usable_rewards(
    observed: Mapping[Reward, Floats], line: Timeline, among: Sequence[Mask]
) -> tuple[dict[Reward, Floats], dict[str, str]]:
    """The rewards that can be modelled, and why each other cannot."""
    skipped = {}
    for reward, values in observed.items():
        known = line.practice & ~np.isnan(values)
        if min((known & half).sum() for half in among) < _LEAST_ROWS_OF_A_HALF:
            skipped[reward.name] = f"only {known.sum():,} practice answers have a value for it"
        elif np.ptp(values[known]) == 0:
            skipped[reward.name] = "it has the same value on every row"
    return {one: values for one, values in observed.items() if one.name not in skipped}, skipped


def _refuse_too_little(line: Timeline, among: Sequence[Mask]) -> None:
    learners = [len(np.unique(line.learner[half & line.practice])) for half in among]
    rows = [int((half & line.practice).sum()) for half in among]
    if min(learners) < _LEAST_LEARNERS_OF_A_HALF or min(rows) < _LEAST_ROWS_OF_A_HALF:
        raise InputError(
            f"its {sum(learners):,} learner(s) and {sum(rows):,} practice answers are too few to "
            f"fit; a verdict needs at least {FEWEST_TO_AUDIT} learners and a few hundred answers"
        )
    right = int(line.correct[line.practice].sum())
    for count, kind in ((sum(rows) - right, "wrong"), (right, "right")):
        if count < _LEAST_OF_EACH_OUTCOME:
            raise InputError(
                f"it has {count} {kind} answer(s), so nothing says which items are easier"
            )


def _doubts(
    plan: Plan, topic: str, rewards: Sequence[Reward], predicted: checks.Predicted
) -> dict[str, str]:
    """For each reward that has one, the reason why no verdict can be given whatever its range."""
    if reason := _too_rare(plan, topic):
        return {reward.name: reason for reward in rewards}
    unchecked = predicted.why_no_gain(plan.settings.delay)
    return {reward.name: unchecked for reward in rewards if unchecked and reward.observe is None}


def _too_rare(plan: Plan, topic: str) -> str | None:
    practised = plan.census.by_topic[topic]["practice"].to_numpy()
    usual = np.median(practised[practised > 0])
    if usual < _LEAST_ANSWERS_OF_AN_ITEM:
        return (
            f"Half of the {np.count_nonzero(practised):,} items have {usual:.0f} answer(s) or "
            "fewer, too few to rate them. Audit their templates instead, with --column "
            "item=TEMPLATE_COLUMN, or gather more answers."
        )
    return None

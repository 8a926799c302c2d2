"""The models fitted on one half of the learners, which score the other half."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from tutorlens.auditing.default.context import Context, ease_without, item_ratings, signal_size
from tutorlens.auditing.default.formats import FormatRule, Formats, fit_format_rule
from tutorlens.auditing.default.model_error import DRAWS
from tutorlens.auditing.default.outcomes import Asked, RewardModel, fit_reward_models
from tutorlens.auditing.default.ratings import LiveRatings
from tutorlens.auditing.settings import Settings
from tutorlens.log.answer_log import AnswerLog
from tutorlens.model import equations as eq
from tutorlens.model.batch import BatchModel, Replay, plausible_models
from tutorlens.model.fitting import fit_forms, rough_fit, sampled
from tutorlens.model.sequences import Floats, Places, Sequences
from tutorlens.policies.eligibility import Eligibility
from tutorlens.policies.imitation import ChoiceModel, fit_choice_model
from tutorlens.policies.rewards import Reward
from tutorlens.stats.sampling import at_most

MOST_ROWS = 250_000
"""Of a half, for its models. Beyond this their error is mostly of form, and not of sampling."""
_ROUGH_ROWS, _REWARD_ROWS = 40_000, 60_000
_MOST_ROUNDS, _TELLING_SIGNAL = 3, 0.25  # the latter in logits of skill


@dataclass(frozen=True)
class Knowledge:
    context: Context
    model: BatchModel
    variants: list[BatchModel]
    """Draws over the forms of memory and their parameters."""
    hidden: float
    """How much the tutor's choices say of skill beyond the log, in logits. No weight corrects what
    that leaves unseen, so at least this share of any policy rests on the model."""
    shrinkage: float
    """The variance of the error in the usual item's ease, against that of ease itself."""

    def replays(
        self, log: AnswerLog, rows: Sequences, own: Floats | None = None
    ) -> tuple[Replay, Replay]:
        """From earlier rows alone, for whatever chooses an item. Then, for predicting outcomes, the
        same with what the tutor's own choice at the row gives away about the learner."""
        before, chosen = (
            self.context.with_covariates(log, rows, own, at_row=one) for one in (False, True)
        )
        return self.model.replay(before), self.model.replay(chosen)


@dataclass(frozen=True)
class Fold:
    knowledge: Knowledge
    tutor: ChoiceModel
    format_rule: FormatRule | None  # None where there is one format
    rewards: Mapping[str, RewardModel]

    @property
    def tops_up(self) -> bool:
        return bool(self.format_rule and self.format_rule.tops_up)


def fit_knowledge(
    log: AnswerLog, rows: Sequences, hashes: NDArray[np.uint64], settings: Settings, seed: int
) -> tuple[Knowledge, Replay, Replay]:
    """Also its `replays` of the rows that it was fitted to."""
    context = Context.of(log, rows, settings.covariates)
    known = context.with_covariates(log, rows)
    # A fit that is blind to tracks sees their order only roughly, so each round sharpens the next.
    ease, skills = ease_without(rows), np.zeros(log.answers.height)
    for again in range(_MOST_ROUNDS):
        rough = rough_fit(sampled(known, hashes, _ROUGH_ROWS), seed, skills if again else None)
        skills[rows.place] = rough.replay(known).skills()
        if again and signal_size(known, rough) < _TELLING_SIGNAL:
            break
        context, skill = context.with_signals(known, rough)
        own = np.array([skill, ease])
        known = context.with_covariates(log, rows, own, at_row=True)
    forms = fit_forms(known, hashes, seed=seed, fewest_learners=2, skills=skills).forms
    traits = forms[0].item_traits[rows.item]
    shrinkage = min(traits[:, eq.EASE_VARIANCE].mean() / (traits[:, eq.EASE].var() + 1e-3), 1.0)
    for form in forms:
        form.traits[-len(rows.paths) :, eq.EASE_FROM_CHOICES] += context.hidden_ease(
            form, shrinkage
        )
    # Errors in the ease behind a signal weaken it.
    hidden = signal_size(known, forms[0]) * (1 + shrinkage)
    # In one order for both halves, since an error of form is common to them.
    by_name = sorted(forms, key=lambda form: form.name)
    variants = plausible_models(by_name, DRAWS // 2, seed)
    knowledge = Knowledge(context, forms[0], variants, min(hidden, 1.0), shrinkage)
    return knowledge, *knowledge.replays(log, rows, own)


def fit_fold(
    log: AnswerLog,
    knowledge: Knowledge,
    replay: Replay,
    outcomes: Replay,
    *,
    eligibilities: dict[str, Eligibility],
    formats: Formats,
    ratings: LiveRatings | None,
    observed: Mapping[Reward, Floats],
    time_limit: float,
    seed: int,
) -> Fold:
    """Each of `observed` follows the log's rows."""
    rng, rows = np.random.default_rng(seed), replay.sequences
    context = knowledge.context.for_choices(log, rows)
    tutor, used, features = fit_choice_model(
        replay,
        eligibilities,
        rng,
        context=context.__getitem__,
        item_ratings=np.column_stack([item_ratings(log, rows), knowledge.context.plain_ease]),
    )
    rule = None
    if ratings is not None:
        asked_as, arms = formats.of(rows), len(knowledge.context.arms)
        on_probes = asked_as[rows.practice & rows.probe]
        rated = ratings.log_odds(ratings.before(log, rows)[used], rows.item[used, None])[:, 0]
        rule = fit_format_rule(
            features, ratings, rated, asked_as[used], on_probes, formats, arms, rng
        )
    used, asked = as_logged(outcomes, _REWARD_ROWS)
    own = {reward: values[rows.place[used]] for reward, values in observed.items()}
    own = {reward: values for reward, values in own.items() if not np.isnan(values).all()}
    models = fit_reward_models(asked, rows.correct[used], own, len(rows.paths), time_limit)
    return Fold(knowledge, tutor, rule, models)


def as_logged(replay: Replay, most: int) -> tuple[Places, Asked]:
    """A sample of the practice rows, each as it was asked."""
    rows = replay.sequences
    wanted = np.zeros(len(rows), bool)
    wanted[at_most(np.flatnonzero(rows.practice), most, np.random.default_rng(0))] = True
    used, parts = [own[wanted[own]] for own in rows.topic_rows.values()], []
    for own in used:
        for some, learners in replay.states(own, rows.item[own, None]):
            at = own[some, None]
            parts.append(Asked.of(learners, rows.lucky[at], replay.shift[at]))
    columns = (
        np.concatenate([getattr(one, field.name)[:, 0] for one in parts]) for field in fields(Asked)
    )
    return np.concatenate(used), Asked(*columns)

"""Per-row scores for one half of a shard's learners, from the other half's models.

Where the tutor's probability b of an action is under a floor, the weight is taken at the floor.
Data then correct only the share b / floor of the policy's probability there. The rest is
unsupported: it rests on the outcome model alone. A logged propensity has no floor; its weight is
capped only where one row would otherwise sway the whole topic.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tutorlens.auditing.default import draws as drawing
from tutorlens.auditing.default.draws import Actions, Draws, chance, draw, draw_choices
from tutorlens.auditing.default.fold import Fold
from tutorlens.auditing.default.gain import Gain, expected_gain
from tutorlens.auditing.scores import USUAL_WEIGHT, Outcome, RewardScores, RowScores, Support
from tutorlens.learners.features import Features
from tutorlens.learners.history import History
from tutorlens.learners.regression import DRAWS, Singles
from tutorlens.learners.timeline import Codes, Floats, Mask, Places
from tutorlens.policies.choosing import Policy
from tutorlens.policies.eligibility import Eligibility
from tutorlens.stats.network import softmax

FLOOR = 0.1
"""An action is "almost never played" below this multiple of its probability under pure chance."""


@dataclass(frozen=True)
class Logged:
    """The rows to score. Each array follows `rows`."""

    rows: Places  # in the history's timeline
    input_row: Places
    learner: NDArray[np.uint64]
    asked_as: Codes
    propensity: Floats | None  # NaN where it is not logged; None if the column is not believed
    observed: Mapping[str, Floats]

    def exact(self, probe: Mask) -> Mask:
        """The rows whose weight owes nothing to the choice model."""
        if self.propensity is None:
            return np.zeros_like(probe)
        return probe | ~np.isnan(self.propensity)


@dataclass(frozen=True)
class Scorer:
    fold: Fold
    actions: Actions
    eligibility: Eligibility
    policies: Sequence[Policy]
    gain_delay: float | None  # None where gain is not wanted
    most_exact_weight: float

    def score(
        self, history: History, logged: Logged, record: list[pl.DataFrame] | None
    ) -> RowScores:
        line, rows, count = history.timeline, logged.rows, len(self.policies)
        position, probe = line.position[rows], line.probe[rows]
        logged_choice = self.actions.choice_of_format[logged.asked_as]
        draws = draw_choices(
            history,
            rows,
            policies=self.policies,
            actions=self.actions,
            logged_choice=logged_choice,
            input_row=logged.input_row,
            luck=chance(logged.learner, position, drawing.ITEM_DRAW),
            knowledge=self.fold.knowledge,
            tutor=self.fold.tutor,
            eligibility=self.eligibility,
            record=record,
        )
        choice = np.column_stack([draws.choice, logged_choice, logged_choice])
        luck = chance(logged.learner, position, drawing.FORMAT_DRAW)

        shape = draws.item.shape
        asked_as, success = np.empty(shape, np.int32), np.empty(shape, np.float32)
        of_choice, unsupported = np.empty(shape, np.float32), np.empty(shape, np.float32)
        thin = np.zeros(shape, np.float32)
        unsure = np.float32(self.fold.tutor.unsure) * ~(logged.exact(probe) | probe)
        floor = (FLOOR / (draws.eligible * self.actions.width)).astype(np.float32)[:, None]
        # For each reward: the total and what it is divided by, each in full and by the plain model.
        modelled = {name: np.empty((4, *shape), np.float32) for name in logged.observed}
        errors = {name: np.zeros((shape[1], DRAWS)) for name in logged.observed}
        for span, features in history.describe(rows, draws.item):
            pairs, item = features.reshape(-1, features.shape[2]), draws.item[span]
            asked_as[span], of_choice[span] = self._formats(
                features, probe[span], choice[span], luck[span]
            )
            by_chance = 1 / draws.eligible[span, None]
            played = np.where(probe[span, None], by_chance, draws.tutor[span]) * of_choice[span]
            unsupported[span] = np.maximum(1 - played / floor[span], 0)
            thin[span, :count] = np.maximum(
                1 - USUAL_WEIGHT * played[:, :count] / draws.own[span], unsupported[span, :count]
            )
            thin[span] += (1 - thin[span]) * unsure[span, None]
            design, correct = self.fold.knowledge.predict(
                pairs, item.ravel(), asked_as[span].ravel()
            )
            success[span] = correct.mean.reshape(item.shape)
            for name, into in modelled.items():
                mean, has_value = self.fold.predict(name, design, item.ravel(), correct)
                per, plain_per = (has_value.mean, has_value.plain) if has_value else (1, 1)
                for part, values in enumerate(
                    (mean.mean * per, mean.plain * plain_per, per, plain_per)
                ):
                    into[part, span].reshape(-1)[:] = values
                slope = (mean.slope * per).reshape(item.shape) * thin[span]
                errors[name] += self.fold.rewards[name].mean.regression.errors(design, item, slope)

        rewards = {
            name: self._reward_scores(name, observed, modelled[name], errors[name][:count])
            for name, observed in logged.observed.items()
        }
        guess = self.fold.knowledge.formats.guess[asked_as]
        known = (success - guess) / (1 - guess)
        diagnostics = draws.checks | {
            f"recovered:{name}": _recovered(observed, modelled[name][[0, 2], :, -2], rewards[name])
            for name, observed in logged.observed.items()
        }
        if self.gain_delay is not None:
            kept = [*range(count), -1]
            gain = expected_gain(
                history,
                self.fold.knowledge,
                self.eligibility,
                rows,
                item=np.ascontiguousarray(draws.item[:, kept]),
                guess=np.ascontiguousarray(guess[:, kept]),
                success=success[:, kept],
                delay=self.gain_delay,
                luck=chance(logged.learner, position, drawing.SIBLING_DRAW),
            )
            rewards["gain"] = _gain_scores(gain)
        weight, support = self._weights(
            draws,
            logged,
            probe,
            position,
            of_choice[:, -1],
            floor[:, 0],
            unsupported,
            thin,
            unsure,
            known,
        )
        return RowScores(
            line.place[rows], logged.learner, position, weight, rewards, diagnostics, support
        )

    def _formats(
        self, features: Features, probe: Mask, choice: Codes, luck: Floats
    ) -> tuple[Codes, Singles | float]:
        """Each candidate's format, and the tutor's probability of the part that was chosen."""
        rule, shape = self.fold.tutor.format_rule, choice.shape
        if rule is None:
            return np.zeros(shape, np.int32), 1.0
        logits = rule.logits(features.reshape(-1, features.shape[2])).reshape(*shape, -1)
        logits[probe] = rule.probe_logits
        of_choice: Singles | float = 1.0
        if self.actions.width > 1:
            fits = self.actions.choice_of_format == choice[..., None]
            of_choice = (softmax(logits) * fits).sum(axis=-1)
            # The modelled tutor chooses its own format.
            fits[:, -2] = True
            logits[~fits] = -np.inf
        drawn = draw(softmax(logits).reshape(choice.size, -1), np.repeat(luck, shape[1]))
        return drawn.reshape(shape), of_choice

    def _weights(
        self,
        draws: Draws,
        logged: Logged,
        probe: Mask,
        position: Places,
        of_choice: Singles,
        floor: Singles,
        unsupported: Singles,
        thin: Singles,
        unsure: Singles,
        known: Singles,
    ) -> tuple[NDArray[np.floating], Support]:
        policy, modelled = draws.policy.T, draws.tutor[:, -1]
        exact = logged.exact(probe)
        told = modelled if logged.propensity is None else logged.propensity
        # A logged propensity is the item's. Any choice of format still follows the model.
        by_item = np.where(probe, 1 / draws.eligible, np.where(exact, told, modelled))
        played = (by_item * of_choice).astype(np.float32)
        least = np.where(exact, by_item * FLOOR / self.actions.width, floor).astype(np.float32)
        weight = policy / np.maximum(played, least)
        # A probe stands for the rows around it. One that opens a history stands for no others.
        telling = probe & (position > 0) & (self.actions.width == 1)
        unplayed = np.maximum(1 - modelled / floor, 0) * telling
        support = Support(
            weight=np.where(exact, np.minimum(weight, self.most_exact_weight), weight),
            unsupported=unsupported[:, : len(policy)].T,
            thin=thin[:, : len(policy)].T,
            unsure=np.broadcast_to(unsure, policy.shape),
            probe_weight=policy * (unplayed * draws.eligible).astype(np.float32),
            narrowness=draws.own.T * (FLOOR / floor),
            easing=known[:, : len(policy)].T - known[:, -1],
            exact=np.broadcast_to(exact.astype(np.float32), policy.shape),
        )
        return policy / np.maximum(played, 1e-9), support

    def _reward_scores(
        self, name: str, observed: Floats, modelled: Singles, errors: Floats
    ) -> RewardScores:
        def outcome(values: Floats, full: Singles, plain: Singles) -> Outcome:
            direct = np.ascontiguousarray(full[:, :-2].T)
            return Outcome(values, full[:, -1].copy(), direct, direct - plain[:, :-2].T)

        if self.fold.rewards[name].has_value is None:
            return RewardScores(outcome(observed, *modelled[:2]), errors=errors)
        return RewardScores(
            outcome(np.nan_to_num(observed), *modelled[:2]),
            outcome(1.0 - np.isnan(observed), *modelled[2:]),
            errors,
        )


def _recovered(observed: Floats, modelled: Singles, scores: RewardScores) -> Floats:
    """The modelled tutor's total and divisor, then the logged ones."""
    counted = ~np.isnan(scores.total.observed)
    logged = np.nansum(observed), np.sum(~np.isnan(observed))
    return np.r_[modelled[:, counted].sum(axis=1, dtype=float), logged]


def _gain_scores(gain: Gain) -> RewardScores:
    """The deployed gain is modelled too, so each doubt is about the difference from it."""
    leftover = (gain.mean - gain.plain).T
    deployed = gain.mean[:, -1]
    return RewardScores(
        Outcome(deployed, deployed, gain.mean[:, :-1].T, leftover[:-1] - leftover[-1]),
        errors=gain.errors[:-1] - gain.errors[-1],
    )

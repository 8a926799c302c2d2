"""Per-row scores for one half of a shard's learners, from the other half's models.

Where the tutor's probability b of an action is under a floor, the weight is taken at the floor.
Data then correct only the share b / floor of the policy's probability there. The rest is
unsupported: it rests on the outcome model alone. A logged propensity has no floor; its weight is
capped only where one row would otherwise sway the whole topic.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from tutorlens.auditing.default.draws import ERROR_DRAW, SIBLING_DRAW, Drawer, Draws, Logged
from tutorlens.auditing.default.model_error import DRAWS, SITUATIONS, ModelError
from tutorlens.auditing.default.outcomes import Asked, RewardModel
from tutorlens.auditing.scores import USUAL_WEIGHT, Outcome, RewardScores, RowScores, Support
from tutorlens.model import equations as eq
from tutorlens.model.batch import Learners, Replay
from tutorlens.model.sequences import Codes, Floats, Mask
from tutorlens.stats.scoring import calibration_sums

FLOOR = 0.1
"""An action is "almost never played" below this multiple of its probability under pure chance."""


@dataclass(frozen=True)
class Scorer:
    drawer: Drawer
    errors: Mapping[str, ModelError]  # by reward
    gain_delay: float | None  # None where gain is not wanted
    most_exact_weight: float
    share_for_variants: float  # of the rows, on which every plausible model is tried

    def score(
        self,
        before: Replay,
        replay: Replay,
        logged: Logged,
        propensity: Floats | None,
        observed: Mapping[str, Floats],
        record: list[pl.DataFrame] | None,
    ) -> RowScores:
        """`propensity` is NaN where it is not logged, and None if the column is not believed.

        `before` and `replay` are `Knowledge.replays`.
        """
        draws = self.drawer.draws(before, logged, record)
        weight, support, thin = self._weights(draws, logged, propensity)
        fold, rows, count = self.drawer.fold, logged.rows, draws.own.shape[1]
        # The logged item's format is drawn too, so that its residual also corrects the format rule.
        lucky = self.drawer.formats.lucky[draws.asked_as]
        shift = self.drawer.formats.shifts(replay.model)[draws.asked_as]
        first = replay.model.catalogue.spans[self.drawer.topic].start
        candidates, siblings = draws.item, np.zeros(draws.item.shape)
        if self.gain_delay is not None:
            concept = replay.model.paths[
                first : first + len(self.drawer.eligibility.pool), eq.CONCEPT
            ]
            sibling, siblings = _siblings(concept, self.drawer.eligibility.pool, draws.item, logged)
            candidates = np.column_stack([draws.item, sibling]) if siblings.any() else candidates

        # For each reward: the total and what it is divided by, each in full and by the plain model.
        modelled = {name: np.empty((4, *lucky.shape), np.float32) for name in (*observed, "gain")}
        errors = {name: np.zeros((count, DRAWS)) for name in modelled}
        tried = logged.uniform(ERROR_DRAW) < self.share_for_variants
        for some, both in replay.states(rows, candidates + first, compact=True):
            learners = both.among(np.arange(count + 2)[None])
            asked = Asked.of(learners, lucky[some], shift[some])
            more_right = draws.other_lucky[some] * (1 - asked.known)
            # The luck of the draw is known for success, and so can be taken out.
            fluke = np.pad(draws.fluke[some], ((0, 0), (0, 2)))
            few = some.start + np.flatnonzero(tried[some])
            of_chance, of_gain = self._variant_errors(
                both.take(tried[some]), lucky[few], shift[few], siblings[few], thin[few]
            )
            situations = _against_logged(asked.situation, thin[some], SITUATIONS)
            for name in observed:
                model = fold.rewards[name]
                mean, plain, has_value = model.predict(asked)
                plain = plain + model.per_chance * more_right
                per = 1 if has_value is None else has_value
                for part, values in enumerate((mean * per, plain * per, per, per)):
                    modelled[name][part, some] = values
                if has_value is None:
                    modelled[name][:2, some] -= model.per_chance * fluke
                own = situations @ self.errors[name].draws + model.per_chance * of_chance
                own += np.outer(thin[some].sum(axis=0), self.errors[name].common)
                errors[name] += own + _regression_errors(model, asked, thin[some], first)
            if self.gain_delay is not None:
                modelled["gain"][0, some] = self._gain(both, lucky[some], siblings[some])
                taken = learners.durations(asked.log_seconds)
                minutes = (taken[..., 0] + asked.chance * np.diff(taken)[..., 0]) / 60
                modelled["gain"][2, some] = minutes
                everywhere = _against_logged(
                    asked.situation, 1 + siblings[some, :count], SITUATIONS
                )
                errors["gain"] += of_gain + everywhere @ self.errors["gain"].draws

        rewards = {
            name: _reward_scores(fold.rewards[name], values, modelled[name], errors[name])
            for name, values in observed.items()
        }
        diagnostics = _choice_checks(draws, logged.probe) | {
            f"recovered:{name}": _recovered(values, modelled[name][[0, 2], :, -2], rewards[name])
            for name, values in observed.items()
        }
        if self.gain_delay is not None:
            gain, minutes = (
                Outcome(one[:, -1], one[:, -1], one[:, :count].T) for one in modelled["gain"][::2]
            )
            rewards["gain"] = RewardScores(gain, errors=errors["gain"])
            rewards["gain_per_minute"] = RewardScores(gain, minutes, errors["gain"])
        place = replay.sequences.place[rows]
        return RowScores(
            place, logged.learner, logged.position, weight, rewards, diagnostics, support
        )

    def _gain(self, both: Learners, lucky: Floats, siblings: Floats) -> Floats:
        """For each candidate. One other item of its concept stands in for them all."""
        assert self.gain_delay is not None
        width = lucky.shape[1]
        if both.items.shape[1] == width:
            return both.gain(self.gain_delay, lucky=lucky, counted=0.0)
        first = np.zeros((len(both), 1), np.int32)
        return np.hstack(
            [
                both.among(np.array([[at, width + at]])).gain(
                    self.gain_delay, first, lucky[:, [at]], counted=siblings[:, [at]]
                )
                for at in range(width)
            ]
        )

    def _variant_errors(
        self, both: Learners, lucky: Floats, shift: Floats, siblings: Floats, thin: Floats
    ) -> tuple[Floats, Floats]:
        """What each plausible model would add to the total lift in right answers, and in gain."""
        knowledge, count = self.drawer.fold.knowledge, thin.shape[1]
        lifts = np.zeros((2, count, 1 + len(knowledge.variants)))
        for column, model in enumerate([knowledge.model, *knowledge.variants] if len(both) else []):
            other = both.under(model)
            chance = other.among(np.arange(count + 2)[None]).predict(lucky, shift)
            lifts[0, :, column] = (thin * (chance[:, :count] - chance[:, -1:])).sum(axis=0)
            if self.gain_delay is not None:
                gain = self._gain(other, lucky, siblings)
                lifts[1, :, column] = (gain[:, :count] - gain[:, -1:]).sum(axis=0)
        of_chance, of_gain = np.tile(lifts[..., 1:] - lifts[..., :1], 2) / self.share_for_variants
        return of_chance, of_gain

    def _weights(
        self, draws: Draws, logged: Logged, propensity: Floats | None
    ) -> tuple[Floats, Support, Floats]:
        """The plain weights, the support, and its `thin` as (rows, policies)."""
        policy, modelled, count = draws.policy.T, draws.tutor[:, -1], draws.own.shape[1]
        width, probe = self.drawer.width, logged.probe
        floor = FLOOR / (draws.eligible * width)
        by_chance = 1 / draws.eligible
        played = np.where(probe[:, None], by_chance[:, None], draws.tutor) * draws.of_format
        unsupported = np.maximum(1 - played[:, :count] / floor[:, None], 0)
        thin = np.maximum(1 - USUAL_WEIGHT * played[:, :count] / draws.own, unsupported)
        # Every choice counts a little, so that a model error is measured even where none is thin.
        # A hidden track bears on them all.
        hidden = self.drawer.fold.knowledge.hidden
        thin = np.maximum(thin, max(0.02, hidden))

        told = np.full(len(probe), np.nan) if propensity is None else propensity
        exact = ~np.isnan(told) | (probe & (propensity is not None))
        # A logged propensity is the item's. Any choice of format still follows the model.
        by_item = np.where(np.isnan(told), np.where(probe, by_chance, modelled), told)
        of_logged = by_item * draws.of_format[:, -1]
        weight = policy / np.maximum(of_logged, np.where(exact, by_item * FLOOR / width, floor))
        # A probe stands for the rows around it. One that opens a history stands for no others.
        telling = probe & (logged.position > 0) & (width == 1) & np.isnan(told)
        # Nor does one that lacks the options that the tutor would have added to its item.
        rule = self.drawer.fold.format_rule
        telling &= not (rule and rule.spares_probes)
        unplayed = np.maximum(1 - modelled / floor, 0) * telling
        support = Support(
            *(
                np.broadcast_to(one, policy.shape).astype(np.float32)
                for one in (
                    np.where(exact, np.minimum(weight, self.most_exact_weight), weight),
                    unsupported.T,
                    thin.T,
                    policy * unplayed * draws.eligible,
                    draws.own.T * (FLOOR / floor),
                    exact,
                    draws.ahead.T,
                    hidden * ~exact,
                )
            )
        )
        return policy / np.maximum(of_logged, np.where(exact, 1e-9, floor / 10)), support, thin


def _against_logged(codes: Codes, weights: Floats, size: int) -> Floats:
    """(policies, size) each policy's weight on each code, less that on the logged row's."""
    return np.array(
        [
            np.bincount(codes[:, place], own, size) - np.bincount(codes[:, -1], own, size)
            for place, own in enumerate(weights.T)
        ]
    )


def _regression_errors(
    model: RewardModel, asked: Asked, thin: Floats, first: int
) -> Floats | float:
    if model.mean is None:
        return 0.0
    design, items = asked.design, int(asked.item.max()) + 1 - first
    moved = np.einsum("rp,rpf->pf", thin, design[:, : thin.shape[1]]) - thin.T @ design[:, -1]
    # Seeded by the topic's first item, so that an item has the same draws in every shard.
    normal = np.random.default_rng(first).standard_normal((items, DRAWS))
    of_items = np.sqrt(model.mean.item_variance[first : first + items, None]) * normal
    return moved @ model.mean.draws + _against_logged(asked.item - first, thin, items) @ of_items


def _siblings(concept: Codes, pool: Codes, item: Codes, logged: Logged) -> tuple[Codes, Floats]:
    """Another item of each item's concept and pool, and how many there are."""
    alone = -1 - np.arange(len(concept))
    family = np.where(concept >= 0, concept.astype(np.int64) * (len(pool) + 1) + pool + 1, alone)
    order = np.argsort(family, kind="stable").astype(np.int32)
    first = np.searchsorted(family[order], family)
    size = np.searchsorted(family[order], family, "right") - first
    rank = np.argsort(order) - first
    onward = 1 + (logged.uniform(SIBLING_DRAW)[:, None] * (size[item] - 1)).astype(np.int64)
    return order[first[item] + (rank[item] + onward) % size[item]], size[item] - 1.0


def _reward_scores(
    model: RewardModel, observed: Floats, modelled: Floats, errors: Floats
) -> RewardScores:
    def outcome(values: Floats, full: Floats, plain: Floats) -> Outcome:
        gap = full - plain
        direct = np.ascontiguousarray(full[:, :-2].T)
        return Outcome(values, full[:, -1].copy(), direct, (gap[:, :-2] - gap[:, -1:]).T)

    if model.has_value is None:
        return RewardScores(outcome(observed, *modelled[:2]), errors=errors)
    return RewardScores(
        outcome(np.nan_to_num(observed), *modelled[:2]),
        outcome(1.0 - np.isnan(observed), *modelled[2:]),
        errors,
    )


def _choice_checks(draws: Draws, probe: Mask) -> dict[str, Floats]:
    judged = ~probe & (draws.tutor[:, -1] > 0)
    return {
        "choice_calibration": calibration_sums(draws.confidence[judged], draws.guessed[judged]),
        "choice_loss": np.array([-np.log(draws.tutor[judged, -1], dtype=float).sum()]),
        "chance_loss": np.array([np.log(draws.eligible[judged]).sum()]),
    }


def _recovered(observed: Floats, modelled: Floats, scores: RewardScores) -> Floats:
    """The modelled tutor's total and divisor, then the logged ones."""
    counted = ~np.isnan(scores.total.observed)
    logged = np.nansum(observed), np.sum(~np.isnan(observed))
    return np.r_[modelled[:, counted].sum(axis=1, dtype=float), logged]

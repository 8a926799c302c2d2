"""Each policy's choice at each row, and how much the logged choice says about it.

Every item is ranked, but outcomes are predicted only for one item drawn from each policy. The draws
are evenly spread along a learner's rows and follow the learner's hash, so their noise is slight,
and the interval by learner covers it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tutorlens.auditing.default.fold import Fold
from tutorlens.auditing.default.formats import Formats
from tutorlens.compiled import kernel
from tutorlens.model.batch import Learners, Replay
from tutorlens.model.sequences import Codes, Floats, Mask, Places
from tutorlens.policies.choosing import Policy
from tutorlens.policies.eligibility import Eligibility
from tutorlens.policies.histories import Histories
from tutorlens.policies.imitation import choice_states, with_rivals
from tutorlens.stats.network import softmax
from tutorlens.stats.sampling import draw, fractions

ITEM_DRAW, FORMAT_DRAW, SIBLING_DRAW, RIVAL_DRAW, ERROR_DRAW = range(5)
# The fractional parts of square roots, whose multiples fill an interval evenly.
_STRIDES = np.sqrt([1.25, 2, 3, 7, 11]) % 1 + [0.5, 0, 0, 0, 0]
_DRAW_SALT = 7100
# Beyond this many items, the tutor's probabilities are scaled by a sample of them.
_MOST_RIVALS = 47


@dataclass(frozen=True)
class Logged:
    """The rows to score. Each array follows `rows`."""

    rows: Places  # in the replay
    input_row: Places
    learner: NDArray[np.uint64]
    position: Places
    probe: Mask
    asked_as: Codes
    context: Floats
    rated: Floats  # `LiveRatings.before`, where there are several formats

    def uniform(self, purpose: int) -> Floats:
        """A number in [0, 1) for each row; a learner's numbers fill the interval evenly."""
        return (
            fractions(self.learner, _DRAW_SALT + purpose) + self.position * _STRIDES[purpose]
        ) % 1


@dataclass(frozen=True)
class Draws:
    """A candidate is each policy's draw, then the modelled tutor's, then the logged item."""

    item: Codes  # (rows, candidates) among the topic's items
    asked_as: Codes  # (rows, candidates)
    other_lucky: Floats  # (rows, candidates) how much more luck the other format rule would give
    of_format: Floats  # (rows, candidates) the tutor's probability of any format that was chosen
    tutor: Floats  # (rows, candidates) its probability of `item`, were the row no probe
    policy: Floats  # (rows, policies) the policy's probability of the logged action
    own: Floats  # (rows, policies) its probability of its drawn action
    fluke: Floats  # (rows, policies) the success of that draw, less the policy's mean
    ahead: Mask  # (rows, policies) sooner than the item has ever come
    eligible: Places  # (rows,) how many items
    confidence: Floats  # (rows,) the tutor's probability of its likeliest item
    guessed: Mask  # (rows,) whether that was the logged one


@dataclass(frozen=True)
class Drawer:
    topic: str
    fold: Fold
    eligibility: Eligibility
    formats: Formats
    chosen_formats: Sequence[str]  # the format columns that a policy sets
    policies: Sequence[Policy]

    @cached_property
    def width(self) -> int:
        """How many actions each item is."""
        return max(self.formats.chosen(self.chosen_formats)[0].height, 1)

    def draws(self, replay: Replay, logged: Logged, record: list[pl.DataFrame] | None) -> Draws:
        """`record` collects each policy's probabilities."""
        choices, choice_of_format = self.formats.chosen(self.chosen_formats)
        actions = pl.DataFrame({"item": replay.model.catalogue.topics[self.topic].items})
        if choices.width:
            actions = actions.join(choices, how="cross", maintain_order="left_right")
        named = {column: actions[column].to_list() for column in actions.columns}
        uniform = np.array([logged.uniform(one) for one in range(RIVAL_DRAW + 1)])
        width, parts = self.width, []
        for some, learners, eligible, asked in choice_states(
            replay, self.topic, self.eligibility, logged.rows
        ):
            success = learners.predict()
            ranked, by_action = self._in_formats(learners, success, choice_of_format)
            histories = Histories(
                self.topic,
                named["item"],
                named.get("direction"),
                named.get("options"),
                logged.input_row[some],
                logged.position[some],
                np.repeat(eligible, width, axis=1) if width > 1 else eligible.view(),
                by_action.view(),
                ranked,
            )
            histories.eligible.flags.writeable = histories.success.flags.writeable = False
            asked_choice = choice_of_format[logged.asked_as[some]]
            drawn = np.empty((len(self.policies), len(asked)), np.int32)
            figures = np.empty((3, *drawn.shape))
            for place, policy in enumerate(self.policies):
                chances = policy.probabilities(histories)
                given = by_action, asked * width + asked_choice, uniform[ITEM_DRAW][some]
                _draw_action(chances, *given, drawn[place], *figures[:, place])
                if record is not None:
                    record.append(_listed(policy.name, chances, histories.row, actions))
            item, choice = np.divmod(drawn.T, width)
            seen = learners, success, eligible, logged.context[some]
            items, tutor, features, *likeliest = self._tutor(*seen, item, asked, uniform[:, some])
            formats = self._formats(
                features,
                logged.rated[some],
                learners.items[0][items],
                tutor * eligible.sum(axis=1, keepdims=True),
                logged.probe[some],
                np.column_stack([choice, asked_choice, asked_choice]),
                choice_of_format,
                uniform[FORMAT_DRAW][some],
            )
            ahead, count = self.eligibility.is_ahead(learners, item), eligible.sum(axis=1)
            parts.append(
                (items, *formats, tutor, *figures.swapaxes(1, 2), ahead, count, *likeliest)
            )
        return Draws(*map(np.concatenate, zip(*parts, strict=True)))

    def _tutor(
        self,
        learners: Learners,
        success: Floats,
        eligible: Mask,
        context: Floats,
        drawn: Codes,
        asked: Codes,
        uniform: Floats,
    ) -> tuple[Codes, Floats, Floats, Floats, Mask]:
        """`item`, `tutor`, the features of those candidates, `confidence` and `guessed`."""
        rivals, each = min(eligible.shape[1] - 1, _MOST_RIVALS), np.arange(len(asked))[:, None]
        sample, weights = with_rivals(learners, eligible, asked, uniform[RIVAL_DRAW].copy(), rivals)
        columns = np.column_stack([sample, drawn])
        features = self.fold.tutor.describe(learners, success, columns, context)
        scores = self.fold.tutor.scores(features, learners.items[0][columns])
        weighted = scores[:, : rivals + 1] + weights
        top = weighted.max(axis=1, keepdims=True)
        shares = np.exp(weighted - top)
        chances = np.exp(np.minimum(scores - top - np.log(shares.sum(axis=1, keepdims=True)), 0))
        kept = np.tile([*range(rivals + 1, columns.shape[1]), 0, 0], (len(asked), 1))
        kept[:, -2] = draw(shares, uniform[ITEM_DRAW])
        sampled = np.where(weights > -np.inf, chances[:, : rivals + 1], 0)
        # Among equals, the first column would always be the logged item.
        guessed = (sampled + 1e-9 * (sample * _STRIDES[0] % 1)).argmax(axis=1) == 0
        features = features[each, kept] if self.fold.format_rule else features[:, :0]
        return columns[each, kept], chances[each, kept], features, sampled.max(axis=1), guessed

    def _in_formats(
        self, learners: Learners, success: Floats, choice_of_format: Codes
    ) -> tuple[Learners, Floats]:
        """Each item in each format that a policy can choose, asked as openly as that allows."""
        if not self.chosen_formats:
            return learners, success
        width, items = self.width, success.shape[1]
        lucky = np.where(choice_of_format == np.arange(width)[:, None], self.formats.lucky, 1)
        least = lucky == lucky.min(axis=1, keepdims=True)
        shift = least @ self.formats.shifts(learners.model) / least.sum(axis=1)
        ranked = learners.among(np.repeat(np.arange(items), width)[None])
        return ranked, ranked.predict(np.tile(lucky.min(axis=1), items), np.tile(shift, items))

    def _formats(
        self,
        features: Floats,
        rated: Floats,
        items: Codes,
        likely: Floats,
        probe: Mask,
        choice: Codes,
        choice_of_format: Codes,
        uniform: Floats,
    ) -> tuple[Codes, Floats, Floats]:
        """`asked_as`, `other_lucky` and `of_format`."""
        rule, of_format = self.fold.format_rule, np.ones(choice.shape)
        if rule is None:
            return np.zeros(choice.shape, np.int32), 0 * of_format, of_format
        chances, other = rule.chances(features, rule.ratings.log_odds(rated, items), likely)
        chances[probe] = other[probe] = rule.on_probes
        if self.chosen_formats:
            fits = choice_of_format == choice[..., None]
            of_format = (chances * fits).sum(axis=-1)
            # The modelled tutor chooses its own format.
            fits[:, -2] = True
            chances, other = (
                softmax(np.where(fits, np.log(one + 1e-9), -np.inf)) for one in (chances, other)
            )
        drawn = draw(chances.reshape(choice.size, -1), np.repeat(uniform, choice.shape[1]))
        more_luck = ((other - chances) * self.formats.lucky).sum(axis=-1)
        return drawn.reshape(choice.shape), more_luck, of_format


@kernel(fastmath=True)
def _draw_action(
    chances: Floats,
    success: Floats,
    logged: Codes,
    uniform: Floats,
    drawn: Codes,
    of_logged: Floats,
    own: Floats,
    fluke: Floats,
) -> None:
    """A policy's part of `Draws`, in one pass over its probabilities."""
    for row in range(len(logged)):
        left, mean, action = uniform[row], 0.0, 0
        for column in range(chances.shape[1]):
            if chances[row, column] > 0:
                action = column if left >= 0 else action
                left -= chances[row, column]
                mean += chances[row, column] * success[row, column]
        drawn[row], own[row] = action, chances[row, action]
        of_logged[row], fluke[row] = chances[row, logged[row]], success[row, action] - mean


def _listed(policy: str, chances: Floats, rows: Places, actions: pl.DataFrame) -> pl.DataFrame:
    row, action = np.nonzero(chances)
    exact = chances / chances.sum(axis=1, keepdims=True, dtype=np.float64)
    return actions[action].select(
        pl.Series("row", rows[row]),
        pl.lit(policy).alias("policy"),
        "item",
        pl.Series("probability", exact[row, action]),
        pl.exclude("item"),
    )

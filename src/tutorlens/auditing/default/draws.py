"""Each policy's choice at each row, and how much the logged choice says about it.

Every item is ranked and scored for the tutor, but outcomes are predicted only for one item drawn
from each policy. The draws are evenly spread along a learner's rows and follow the learner's hash,
so their noise is slight, and the interval by learner covers it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tutorlens.auditing.default.described import DescribedHistories
from tutorlens.auditing.default.tutor_model import TutorModel
from tutorlens.compiled import kernel
from tutorlens.learners.history import History
from tutorlens.learners.knowledge import KnowledgeModel
from tutorlens.learners.regression import Singles
from tutorlens.learners.timeline import Codes, Floats, Places
from tutorlens.policies.choosing import Policy
from tutorlens.policies.eligibility import Eligibility
from tutorlens.stats.sampling import fractions
from tutorlens.stats.scoring import calibration_sums

ITEM_DRAW, FORMAT_DRAW, SIBLING_DRAW = 0, 1, 2
_STRIDES = (0.6180339887498949, 0.41421356237309515, 0.7320508075688772)
_DRAW_SALT = 7100


@dataclass(frozen=True)
class Actions:
    """What a policy chooses among: each item, in each of the format choices that it may make."""

    topic: str
    items: Sequence[str]
    choices: pl.DataFrame  # the format columns that the policy sets; empty if none
    choice_of_format: Codes  # (formats,)

    @property
    def width(self) -> int:
        return max(self.choices.height, 1)

    def table(self) -> pl.DataFrame:
        items = pl.DataFrame({"item": self.items})
        if not self.choices.width:
            return items
        return items.join(self.choices, how="cross", maintain_order="left_right")


@dataclass(frozen=True)
class Draws:
    """`item` has a column for each policy, then the modelled tutor's draw, then the logged item."""

    item: Codes  # (rows, policies + 2)
    choice: Codes  # (rows, policies) the drawn choice of format
    tutor: Singles  # (rows, policies + 2) the tutor's probability of `item`, were it no probe
    policy: Singles  # (rows, policies) the policy's probability of the logged action
    own: Singles  # (rows, policies) the policy's probability of its drawn action
    eligible: Codes  # (rows,) how many items
    checks: dict[str, Floats]  # sums, for the choice model's diagnostics


def chance(hashes: NDArray[np.uint64], position: Places, purpose: int) -> Floats:
    """A number in [0, 1) for each row; a learner's numbers fill the interval evenly."""
    return (fractions(hashes, _DRAW_SALT + purpose) + position * _STRIDES[purpose]) % 1


def draw_choices(
    history: History,
    rows: Places,
    *,
    policies: Sequence[Policy],
    actions: Actions,
    logged_choice: Codes,
    input_row: Places,
    luck: Floats,
    knowledge: KnowledgeModel,
    tutor: TutorModel,
    eligibility: Eligibility,
    record: list[pl.DataFrame] | None,
) -> Draws:
    """`logged_choice`, `input_row` and `luck` follow `rows`. `record` collects the choices."""
    line, count, width = history.timeline, len(policies), actions.width
    item = np.empty((len(rows), count + 2), np.int32)
    item[:, -1] = line.item[rows]
    choice = np.empty((len(rows), count), np.int32)
    by_tutor, by_policy = np.empty(item.shape, np.float32), np.empty(choice.shape, np.float32)
    own = np.empty(choice.shape, np.float32)
    eligible_items, likeliest = np.empty(len(rows), np.int32), np.empty(len(rows), np.int32)
    confidence = np.empty(len(rows), np.float32)

    table = actions.table()
    named = {column: table[column].to_list() for column in table.columns}
    mixes, guess = _format_mixes(knowledge, actions)
    every_item = np.arange(len(actions.items), dtype=np.int32)[None]
    for span, features in history.describe(rows):
        each, logged = np.arange(len(features)), item[span, -1]
        eligible = eligibility.allows(line, rows[span], every_item, features)
        # Only a stray repeat after the pool has run out leaves nothing to choose from.
        eligible[each, logged] |= ~eligible.any(axis=1)
        histories = DescribedHistories(
            topic=actions.topic,
            items=named["item"],
            direction=named.get("direction"),
            options=named.get("options"),
            row=input_row[span],
            position=line.position[rows[span]],
            eligible=np.repeat(eligible, width, axis=1),
            success=knowledge.success(features, mixes, guess).reshape(len(each), -1),
            learners=None,  # type: ignore[arg-type]
            _features=features,
        )
        histories.eligible.flags.writeable = histories.success.flags.writeable = False
        logged_action = logged * width + logged_choice[span]
        for place, policy in enumerate(policies):
            probabilities = policy.probabilities(histories)
            drawn = draw(probabilities, luck[span])
            item[span, place], choice[span, place] = np.divmod(drawn, width)
            own[span, place] = probabilities[each, drawn]
            by_policy[span, place] = probabilities[each, logged_action]
            if record is not None:
                record.append(_listed(policy.name, probabilities, histories.row, table))
        probabilities = tutor.item_probabilities(features, eligible)
        item[span, -2] = draw(probabilities, luck[span])
        by_tutor[span] = np.take_along_axis(probabilities, item[span], axis=1)
        eligible_items[span], likeliest[span] = eligible.sum(axis=1), probabilities.argmax(axis=1)
        confidence[span] = probabilities[each, likeliest[span]]

    judged = ~line.probe[rows] & (by_tutor[:, -1] > 0)
    checks = {
        "choice_calibration": calibration_sums(
            confidence[judged], (likeliest == item[:, -1])[judged]
        ),
        "choice_loss": np.array([-np.log(by_tutor[judged, -1], dtype=float).sum()]),
        "chance_loss": np.array([np.log(eligible_items[judged]).sum()]),
    }
    return Draws(item, choice, by_tutor, by_policy, own, eligible_items, checks)


@kernel
def draw(probabilities: Singles, luck: Floats) -> Codes:
    """For each row, the column in which the running total passes `luck`."""
    drawn = np.zeros(len(luck), np.int32)
    for row in range(len(luck)):
        left = luck[row]
        for column in range(probabilities.shape[1]):
            if probabilities[row, column] > 0:
                drawn[row] = column
                left -= probabilities[row, column]
                if left < 0:
                    break
    return drawn


def _format_mixes(knowledge: KnowledgeModel, actions: Actions) -> tuple[Singles, Singles]:
    """The formats that rank each choice, and their chance of a guess: as open as it allows."""
    if not actions.choices.width:
        return knowledge.open_mix[None], np.zeros(1, np.float32)
    guess = np.where(
        actions.choice_of_format == np.arange(actions.width)[:, None], knowledge.formats.guess, 1
    )
    least = guess.min(axis=1)
    mixes = guess == least[:, None]
    return (mixes / mixes.sum(axis=1, keepdims=True)).astype(np.float32), least


def _listed(
    policy: str, probabilities: Singles, rows: Places, actions: pl.DataFrame
) -> pl.DataFrame:
    row, action = np.nonzero(probabilities)
    exact = probabilities / probabilities.sum(axis=1, keepdims=True, dtype=np.float64)
    return actions[action].select(
        pl.Series("row", rows[row]),
        pl.lit(policy).alias("policy"),
        "item",
        pl.Series("probability", exact[row, action]),
        pl.exclude("item"),
    )

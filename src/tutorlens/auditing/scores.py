"""What a method hands to the estimators: a few numbers for each practice row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]

USUAL_WEIGHT = 10.0
"""What a weight has above this is summed apart, to be trusted only as far as its noise allows."""


@dataclass(frozen=True)
class Outcome:
    """One quantity that follows a choice, as logged and as modelled."""

    observed: Floats  # (rows,) NaN where the row does not count, such as a missing time
    fitted: Floats  # (rows,) the outcome model at the logged item
    direct: Floats  # (policies, rows) the outcome model averaged over each policy's choice
    disagreement: Floats | None = None  # (policies, rows) `direct` less that of a plainer model


@dataclass(frozen=True)
class RewardScores:
    """A reward's value is the mean of `total`, or for a ratio, that over the mean of `per`."""

    total: Outcome
    per: Outcome | None = None
    errors: Floats | None = None
    """(policies, draws) of the error that the models put in the total lift of the thin share."""


@dataclass(frozen=True)
class Support:
    """How much of each policy the log can speak to. Each field is (policies, rows)."""

    weight: Floats  # the importance weight of the part that the tutor plays
    unsupported: Floats  # the share that it (almost) never plays
    thin: Floats  # that, with the share whose weight would pass `USUAL_WEIGHT`
    probe_weight: Floats  # on a probe, that share's probability of the logged item over chance's
    narrowness: Floats  # the policy's probability of its own choice over chance's
    exact: Floats  # 1 where the weight comes from a logged propensity, and so counts in full
    ahead: Floats  # 1 where the policy's choice comes sooner than the log has ever had that item
    hidden: Floats  # the least share that rests on the model, whatever the weights


@dataclass(frozen=True)
class RowScores:
    """One topic's scored rows for some learners. Rows of a learner are adjacent and in order."""

    place: NDArray[np.integer]  # (rows,) the row's place in the `AnswerLog` that was scored
    learner: NDArray[np.uint64]  # (rows,) the learner's hash
    position: NDArray[np.integer]  # (rows,) the learner's earlier answers in this topic
    weight: Floats  # (policies, rows) the policy's probability of the logged item over the tutor's
    rewards: Mapping[str, RewardScores]
    diagnostics: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    """Sums over these rows. Shards add them up, and the method turns them into its checks."""
    support: Support | None = None  # None where the method takes every choice to be supported


def join_scores(parts: Sequence[RowScores]) -> RowScores:
    """The scores of different learners as one: rows follow each other, and sums add up."""

    def join(values: Sequence[Any], summed: bool = False) -> Any:
        first = values[0]
        if is_dataclass(first):
            names = [one.name for one in fields(first)]
            return type(first)(  # type: ignore[misc]
                *(
                    join(
                        [getattr(value, name) for value in values],
                        name in ("errors", "diagnostics"),
                    )
                    for name in names
                )
            )
        if isinstance(first, Mapping):
            return {key: join([value[key] for value in values], summed) for key in first}
        if first is None:
            return None
        return sum(values) if summed else np.concatenate(values, axis=-1)

    return join(parts)

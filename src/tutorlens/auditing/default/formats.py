"""The ways in which questions are asked, and how the tutor picks one once it has chosen an item.

The log shows formats only for the items that were chosen, and a policy chooses others. A network
learns the tutor's habit among the chosen. Tutors commonly add options to top the chance of success
up to a target, and that rule keeps its meaning for items that were never chosen. So where it fits,
it takes over as an item grows unlikely, and the gap between the two counts as model error.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy.optimize import least_squares
from scipy.special import expit

from tutorlens.auditing.default.context import FIRST_ARM
from tutorlens.auditing.default.ratings import LiveRatings, help_misfit, top_up
from tutorlens.model.batch import BatchModel
from tutorlens.model.sequences import Codes, Floats, Places, Sequences, lucky_guess
from tutorlens.policies import imitation
from tutorlens.stats.network import Network, Singles, softmax, train_network

_MOST_FORMATS = 24
_ROWS_FOR_TARGETS = 6000
# The tutor's belief is its plain rating, plus what it makes of the learner's history with the item.
_PLAIN = imitation.FEATURES.index("plain_log_odds")
_BELIEF = [imitation.FEATURES.index(name) for name in ("seen", "right", "wrong", "gap")]
_BATCH, _MOST_STEPS = 256, 500
# About half the step in the chance of a guess from one number of options to the next.
_FORMAT_WIDTH = 0.03
_ARMS = imitation.CONTEXT + FIRST_ARM


@dataclass(frozen=True)
class Formats:
    """The commonest pairs of direction and options, commonest first. A rarer one is its nearest."""

    table: pl.DataFrame  # direction (text), options

    @classmethod
    def found_in(cls, rows: Sequences) -> "Formats":
        counts = _as_asked(rows).filter(rows.practice).group_by("direction", "options").len()
        commonest = counts.sort("len", "direction", "options", descending=[True, False, False])
        return cls(commonest.head(_MOST_FORMATS).drop("len"))

    def __len__(self) -> int:
        return self.table.height

    @cached_property
    def lucky(self) -> Floats:
        return lucky_guess(self.table["options"].to_numpy())

    def shifts(self, model: BatchModel) -> Floats:
        return np.array([model.directions.get(name, 0.0) for name in self.table["direction"]])

    def of(self, rows: Sequences) -> Codes:
        if len(self) == 1:
            return np.zeros(len(rows), np.int32)
        asked = _as_asked(rows)
        kinds = asked.unique()
        distance = np.abs(lucky_guess(kinds["options"].to_numpy())[:, None] - self.lucky)
        distance += kinds["direction"].to_numpy()[:, None] != self.table["direction"].to_numpy()
        kinds = kinds.with_columns(format=distance.argmin(axis=1).astype(np.int32))
        return asked.join(kinds, on=asked.columns, maintain_order="left")["format"].to_numpy()

    def chosen(self, columns: Sequence[str]) -> tuple[pl.DataFrame, Codes]:
        """What a policy that sets `columns` can choose, and which of those each format is."""
        if not columns:
            return pl.DataFrame(), np.zeros(len(self), np.int32)
        choices = self.table.select(columns).unique().sort(columns)
        placed = self.table.join(choices.with_row_index(), on=columns, maintain_order="left")
        return choices, placed["index"].to_numpy().astype(np.int32)


def _as_asked(rows: Sequences) -> pl.DataFrame:
    options = np.divide(1, rows.lucky, out=np.zeros(len(rows)), where=rows.lucky > 0)
    names = pl.Series([*rows.directions, ""])
    return pl.DataFrame(
        {"direction": names.gather(rows.direction), "options": options.round().astype(np.int16)}
    )


@dataclass(frozen=True)
class FormatRule:
    formats: Formats
    ratings: LiveRatings
    targets: Floats  # a weight for each of `_BELIEF`, then the log-odds of each arm's target
    tops_up: bool
    network: Network
    bias: Singles  # (formats,)
    on_probes: Floats  # (formats,) a probe's format does not follow the rule

    @property
    def spares_probes(self) -> bool:
        """Whether the tutor tops up, but all but never asks a probe in one of its usual formats."""
        usual = softmax(self.bias)
        return self.tops_up and bool(((usual > 0.05) & (self.on_probes < usual / 10)).any())

    def chances(self, features: Singles, rated: Floats, likely: Floats) -> tuple[Floats, Floats]:
        """(..., formats) for rows that are not probes, and the same by habit alone.

        `rated` is `LiveRatings.log_odds`. `likely` is the tutor's probability over chance's.
        """
        features[..., _PLAIN] = rated
        design = _design(features, self.targets)
        habit = softmax(self.network(design) + self.bias)
        if not self.tops_up:
            return habit, habit
        direction = self.formats.table["direction"].to_numpy()
        alike = (direction[:, None] == direction).astype(np.float32)
        nearness = np.exp(-np.abs(self.formats.lucky - design[..., -2:-1] / 4) / _FORMAT_WIDTH)
        topped = nearness / (nearness @ alike) * (habit @ alike)
        unlikely = np.maximum(1 - likely, 0)[..., None]
        return habit + unlikely * (topped - habit), habit


def fit_format_rule(
    features: Singles,
    ratings: LiveRatings,
    rated: Floats,
    asked_as: Codes,
    probes_asked_as: Codes,
    formats: Formats,
    arms: int,
    rng: np.random.Generator,
) -> FormatRule:
    bias, probe_logits = (
        np.log(np.bincount(own, minlength=len(formats)) + 1e-3).astype(np.float32)
        for own in (asked_as, probes_asked_as)
    )
    features[..., _PLAIN] = rated
    sample = rng.permutation(len(features))[:_ROWS_FOR_TARGETS]
    some, given = features[sample], formats.lucky[asked_as[sample]]
    starts = (np.r_[np.zeros(len(_BELIEF)), np.full(max(arms, 1), start)] for start in (0.7, 2.0))
    fits = [
        least_squares(lambda point: help_misfit(_top_up(some, point)[0], given), start, max_nfev=15)
        for start in starts
    ]
    targets = min(fits, key=lambda fit: fit.cost).x
    design = _design(features, targets)

    def loss_slope(logits: Singles, batch: Places) -> Singles:
        slope = softmax(logits + bias)
        slope[np.arange(len(batch)), asked_as[batch]] -= 1
        return slope

    network = train_network(
        design,
        loss_slope,
        used=np.ptp(design, axis=0) > 0,
        hidden=24,
        outputs=len(formats),
        batch=_BATCH,
        steps=min(_MOST_STEPS, 40 + 6 * len(design) // _BATCH),
        rate=0.02,
        decay=0.05,
        rng=rng,
    )
    # It tops up if those who need more help get more, by five standard errors.
    need, help_given = (one - one.mean() for one in (design[:, -2], formats.lucky[asked_as]))
    tops_up = bool(need @ help_given > 5 * np.linalg.norm(need * help_given))
    return FormatRule(formats, ratings, targets, tops_up, network, bias, softmax(probe_logits))


def _top_up(features: Singles, targets: Floats) -> tuple[Floats, Floats]:
    """The help that the tutor's belief calls for, and how far short of its target that is."""
    of_history, of_arms = np.split(targets, [len(_BELIEF)])
    belief = expit(features[..., _PLAIN] + (features[..., _BELIEF] * of_history).sum(axis=-1))
    arm = np.zeros(belief.shape, np.int64)
    if len(of_arms) > 1:
        arm = features[..., _ARMS : _ARMS + len(of_arms)].argmax(axis=-1)
    target = expit(of_arms)[arm]
    return top_up(belief, target), (target - belief).clip(-0.2, 0.2)


def _design(features: Singles, targets: Floats) -> Singles:
    own = np.stack(_top_up(features, targets), axis=-1, dtype=np.float32)
    return np.concatenate([features, 4 * own], axis=-1)

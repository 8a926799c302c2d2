"""What is known before a row besides the learner's answers: ratings, covariates, arm and date."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit

from tutorlens.errors import InputError
from tutorlens.log.answer_log import AnswerLog
from tutorlens.model import equations as eq
from tutorlens.model.batch import BatchModel
from tutorlens.model.sequences import Codes, Floats, Places, Sequences, logged_numbers

_MOST_LEVELS = 12
_PRIOR_LEARNERS, _PRIOR_ITEMS, _RECENT_ITEMS = 20, 3, 51
_SIGNALS = 3  # the last covariates
_CHANCE_FIT = 7.8  # chi-squared with that many degrees of freedom passes this once in 20
_PARTS = 5
# A fit that knows nothing of tracks puts most of their difference in the items.
_SKILL_SCALE = 3.0
# In simulated tracks, knowing each learner's own moved ease by this much more than the signal did.
_SIGNAL_MISSES = 0.3
_DATES = np.linspace(0, 1, 65)
CALENDAR, FIRST_ARM = 3, 4
"""Columns of `Context.for_choices`. The calendar runs from -1 to 1 through the log's rows."""


@dataclass(frozen=True)
class Context:
    """Its scales come from one half of the learners, and serve for any shard."""

    scales: Mapping[str, tuple[float, float]]  # of each numeric covariate, and of the rating
    levels: Mapping[str, Sequence[str]]  # of each other covariate
    rating_is_fixed: bool
    arms: Sequence[str]
    dates: Floats  # quantiles of the log's times
    plain_ease: Floats
    """(items,) as a tutor's own ratings commonly have it: from first answers, with no allowance
    for guessing or practice. Its choices and formats follow such a view, and not the truth."""
    signals: Floats | None = None
    """(2, items) the total skill of the learners who got each item, and their number."""

    @classmethod
    def of(cls, log: AnswerLog, rows: Sequences, covariates: Sequence[str]) -> "Context":
        """`rows` are those of the log that may be learned from."""
        scales, levels = {}, {}
        for name in covariates:
            values = _column(log, name).gather(rows.place[rows.starts[:-1]])
            if values.dtype.is_numeric():
                scales[name] = _centre_and_scale(values.cast(pl.Float64).to_numpy())
            else:
                levels[name] = _commonest(values)
        rating = logged_numbers(log, "learner_rating", rows.place)
        if np.isfinite(rating).any():
            scales["learner_rating"] = _centre_and_scale(rating)
        moved = np.abs(np.diff(rating))[np.diff(rows.learner) == 0] > 0
        arms = _commonest(log.answers["arm"].gather(rows.place)) if log.has("arm") else []
        # A rating that moves may have been moved by the very answer that it is logged with.
        fixed = not len(moved) or moved.mean() < 0.05
        return cls(
            scales,
            levels,
            fixed,
            arms * (len(arms) > 1),
            np.quantile(rows.time, _DATES),
            _plain_ease(rows),
        )

    def with_signals(self, rows: Sequences, rough: BatchModel) -> tuple["Context", Floats]:
        """What being given an item says of a learner. Also each row's learner's own skill."""
        last = rough.replay(rows).walk(learners=True)[1][rows.starts[1:] - 1].T
        skill = eq.descend(
            last[eq.PRIOR_MEAN],
            0,
            rough.weights[eq.VARIANCE],
            last[eq.PRECISION],
            last[eq.EVIDENCE],
        )[0]
        own = np.repeat(skill - skill.mean(), np.diff(rows.starts))
        first, items = rows.first_showing, len(rows.paths)
        total, count = (np.bincount(rows.item[first], one, items) for one in (own[first], None))
        # Each item borrows, by empirical Bayes, from a line in ease: tracks mostly follow it.
        ease, topic = rough.item_traits[:, eq.EASE], rows.paths[:, eq.TOPIC]
        ease = (
            ease
            - (np.bincount(topic, count * ease) / np.maximum(np.bincount(topic, count), 1))[topic]
        )
        line = ease * (total @ ease) / (count @ ease**2 + 1e-9)
        noise, seen = own.var() + 1e-9, count > 0
        beyond_chance = (
            np.sum((total - count * line)[seen] ** 2 / count[seen] - noise) / count.sum()
        )
        borrowed = noise / np.clip(beyond_chance, noise / 1000, noise / _PRIOR_LEARNERS)
        return replace(self, signals=np.array([total + borrowed * line, count + borrowed])), own

    def hidden_ease(self, model: BatchModel, shrinkage: float) -> Floats:
        """(items,) what a hidden track may still add to ease. The signal shows it in part, and
        less the greater the `shrinkage` of ease."""
        assert self.signals is not None
        total, count = self.signals
        by_ease, by_median, by_mean = model.covariates[-_SIGNALS:]
        by_skill = (by_median + by_mean) * _SKILL_SCALE * total / count
        return -(_SIGNAL_MISSES + shrinkage) * (
            by_skill + by_ease * (self.plain_ease - self.plain_ease.mean())
        )

    def with_covariates(
        self, log: AnswerLog, rows: Sequences, own: Floats | None = None, *, at_row: bool = False
    ) -> Sequences:
        """What the prior mean of a learner's skill draws on.

        For the learners behind the signals, `own` takes their own answers out of them: it has each
        row's skill from `with_signals`, and its `ease_without`. With `at_row`, the item just given
        counts too.
        """
        first, columns = rows.place[rows.learner_start], []
        for name, (centre, scale) in self.scales.items():
            if name != "learner_rating":
                columns.append(np.nan_to_num((logged_numbers(log, name, first) - centre) / scale))
        for name, levels in self.levels.items():
            values = _column(log, name).gather(first).cast(str)
            columns += [(values == level).fill_null(False).to_numpy() for level in levels]
        if "learner_rating" in self.scales:
            columns.append(self._rating(log, rows))
        if self.signals is not None:
            # A tutor that knows more than the log shows it in the items that it has given.
            total, count = self.signals[:, rows.item]
            ease = self.plain_ease[rows.item]
            if own is not None:
                total, count, ease = total - own[0], count - 1, own[1]
            columns += _recent_signals(rows, _SKILL_SCALE * total / count, ease, at_row=at_row)
        return replace(rows, covariates=np.array(columns, float).reshape(len(columns), len(rows)).T)

    def for_choices(self, log: AnswerLog, rows: Sequences) -> Floats:
        """The logged rating, signal, plain skill, calendar and arms, for rows with covariates."""
        calendar = (2 * np.interp(rows.time, self.dates, _DATES) - 1) * rows.timed
        arm = self.arm_of(log, rows.place)
        columns = [
            self._rating(log, rows),
            2 * rows.covariates[:, -1],
            _plain_skill(rows, self.plain_ease),
            calendar,
            *(arm == at for at in range(len(self.arms))),
        ]
        return np.column_stack(columns).astype(np.float32)

    def arm_of(self, log: AnswerLog, places: Places) -> Codes:
        """Each row's place in `arms`, or -1."""
        if not self.arms:
            return np.full(len(places), -1, np.int32)
        codes = [self.arms.index(name) if name in self.arms else -1 for name in log.names("arm")]
        return np.array([*codes, -1], np.int32)[log.codes("arm")[places]]

    def _rating(self, log: AnswerLog, rows: Sequences) -> Floats:
        if "learner_rating" not in self.scales:
            return np.zeros(len(rows))
        logged = logged_numbers(log, "learner_rating", rows.place)
        # The first row of the answer, which is the row itself unless it is a copy.
        opening = np.maximum.accumulate(np.arange(len(rows)) * np.roll(rows.closes, 1))
        at_start = logged[opening] if self.rating_is_fixed else np.nan
        earlier = np.where(opening == rows.learner_start, at_start, logged[opening - 1])
        centre, scale = self.scales["learner_rating"]
        return np.nan_to_num((earlier - centre) / scale).clip(-5, 5)


def signal_size(rows: Sequences, model: BatchModel) -> float:
    """How much the tutor's choices say of skill beyond the log, and beyond chance, in logits."""
    found = np.var(rows.covariates[:, -_SIGNALS:] @ model.covariates[-_SIGNALS:])
    skill = model.weights[eq.VARIANCE : eq.VARIANCE + eq.CONCEPT].sum()
    by_chance = _CHANCE_FIT * skill / (len(rows.starts) - 1)
    return float(np.sqrt(max(found - by_chance, 0)))


def _recent_signals(rows: Sequences, skill: Floats, ease: Floats, *, at_row: bool) -> list[Floats]:
    """Over the items lately given: their mean ease (Mundlak 1978), and their learners' skill.

    The median passes over the odd item from another track, and the mean suits a blend.
    """
    table = pl.DataFrame(
        {"learner": rows.learner, "closes": rows.closes, "ease": ease, "skill": skill}
    )
    given, others = (
        pl.col(name) if at_row else pl.when("closes").then(name).shift()
        for name in ("ease", "skill")
    )
    recent: dict[str, Any] = {"window_size": _RECENT_ITEMS, "min_samples": 1}
    count = given.is_not_null().cast(pl.Float64).rolling_sum(**recent)
    summaries = (
        given.rolling_sum(**recent) / (count + _PRIOR_ITEMS),
        others.rolling_median(**recent),
        others.rolling_mean(**recent),
    )
    return [
        table.select(one.over("learner").fill_null(0)).to_series().to_numpy().round(9)
        for one in summaries
    ]


def item_ratings(log: AnswerLog, rows: Sequences) -> Floats:
    """Each item's mean logged rating, standardised; 0 where it has none."""
    logged, items = logged_numbers(log, "item_rating", rows.place), len(rows.paths)
    if not (known := np.isfinite(logged)).any():
        return np.zeros(items)
    centre, scale = _centre_and_scale(logged)
    total = np.bincount(rows.item[known], (logged[known] - centre) / scale, items)
    return total / np.maximum(np.bincount(rows.item[known], minlength=items), 1)


def ease_without(rows: Sequences) -> Floats:
    """Each row's plain ease, from the learners in the other `_PARTS`."""
    part, ease = np.unique(rows.learner, return_inverse=True)[1] % _PARTS, np.zeros(len(rows))
    for own in (part == one for one in np.unique(part)):
        ease[own] = _plain_ease(rows.take(~own))[rows.item[own]]
    return ease


def _plain_ease(rows: Sequences) -> Floats:
    """A Rasch model with standard normal priors, by alternating Newton steps."""
    first = rows.take(rows.first_attempt)
    visit = np.unique(
        first.learner.astype(np.int64) << 32 | first.paths[first.item, eq.TOPIC],
        return_inverse=True,
    )[1]
    ease, skill = np.zeros(len(rows.paths)), np.zeros(visit.max(initial=0) + 1)
    for rating, own in [(ease, first.item), (skill, visit)] * 6:
        chance = expit(ease[first.item] + skill[visit])
        surprise, information = (
            np.bincount(own, one, len(rating))
            for one in (first.correct - chance, chance * (1 - chance))
        )
        rating += (surprise - rating) / (information + 1)
    return ease


def _plain_skill(rows: Sequences, ease: Floats) -> Floats:
    """One Newton step from the learner's earlier first answers in the topic."""
    chance, counts = expit(ease[rows.item]), rows.first_attempt
    surprise, information = (
        rows.earlier_sum(np.where(counts, one, 0), in_topic=True)
        for one in (rows.correct - chance, chance * (1 - chance))
    )
    return surprise / (information + 1)


def require_settled(log: AnswerLog, covariates: Sequence[str]) -> None:
    for name in covariates:
        values = log.answers.select("learner", value=_column(log, name)).drop_nulls().unique()
        if values["learner"].is_duplicated().any():
            raise InputError(
                f"--covariate {name} changes within a learner, so it was not known before their "
                "first answer. Give a column with one value for each learner."
            )


def _column(log: AnswerLog, name: str) -> pl.Series:
    return (log.answers if log.has(name) else log.extra)[name]


def _commonest(values: pl.Series) -> list[str]:
    counts = values.drop_nulls().cast(str).alias("value").value_counts()
    return sorted(counts.sort("count", "value", descending=[True, False])["value"][:_MOST_LEVELS])


def _centre_and_scale(values: Floats) -> tuple[float, float]:
    known = values[np.isfinite(values)]
    return (float(known.mean()), float(known.std()) or 1.0) if len(known) else (0.0, 1.0)

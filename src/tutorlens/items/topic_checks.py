"""Each topic's learning curve, and whether its practice is wasted.

The gain from practice is the model's own, plus one scoring step on this topic's surprises: answers
less the predictions from earlier rows. Those average 0 however the tutor chooses or stops.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl
from scipy.special import betainc, expit, logit, ndtr

from tutorlens.items.evidence import FEWEST_LEARNERS, Evidence, Shards
from tutorlens.items.hindsight import own_variance
from tutorlens.items.item_checks import REACH
from tutorlens.items.result import Flag, flag_of
from tutorlens.model import equations as eq
from tutorlens.model.batch import BatchModel
from tutorlens.model.sequences import Floats, Mask
from tutorlens.stats.discoveries import discoveries

TOPIC_KINDS = ("no_learning", "already_known", "wheel_spinning")

# Each fault has a size that must be seen, and a lesser one that must be ruled out. Gains are in
# log-odds, where 0.3 is about 7 points.
_NO_GAIN, _SOME_GAIN = 0.1, 0.3
_VAGUEST_GAIN = 0.35
_KNOWN, _NOT_KNOWN = 0.85, 0.75
_MANY_STUCK, _FEW_STUCK = 0.15, 0.1
# Beck and Gong (2013) call ten questions without three right in a row wheel-spinning.
_AT_LENGTH, _STREAK = 10, 3
# The share of the variance in practice that must lie within items. Below it, the order is as good
# as fixed, and learning cannot be told from later items being easier.
_LEAST_SHUFFLED = 0.5
_STRAY_REPEATS = 0.002
_POINTS = np.array([*range(10), 10, 15, 20, 30, 50, 100])
_FEWEST_FOR_A_POINT = 20

_RUN = ("learner", "topic")
_WEIGHT = pl.col("chance") * (1 - pl.col("chance"))
_SURPRISE = pl.col("correct") - pl.col("chance")
# One unit is the first ten questions of the topic, or the first repeat of an item.
_PRACTICE = {
    "gain": (pl.col("opportunity") + 1).log10(),
    "repeat_gain": (pl.col("attempt") + 1).log(2),
}


def check_topics(shards: Shards, model: BatchModel) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A row for each topic, with a Boolean for each of `TOPIC_KINDS`; and the curves."""
    traits = model.item_traits
    fresh = model.start(1, np.arange(len(traits))).predict(traits[:, eq.LUCKY])[0]
    item_variance = own_variance(model)
    by_item = shards.total(_practice_sums, ["topic", "item"], item_variance)
    by_item = by_item.with_columns(fresh=fresh[by_item["item"].to_numpy()])
    topics = by_item.group_by("topic").agg(
        pl.col("answers", "repeats").sum(),
        *(one for name in _PRACTICE for one in _gain(name)),
        items=pl.len(),
        usual_fresh=pl.col("fresh").mean(),
    )
    topics = topics.join(shards.total(_run_sums, ["topic"], fresh), on="topic").sort("topic")
    topics = _judged(topics)
    curves = _curves(shards.total(_curve_sums, ["topic", "point"]), topics)
    names = pl.col("topic").replace_strict(
        dict(enumerate(model.catalogue.topics)), return_dtype=pl.String
    )
    return topics.with_columns(names), curves.with_columns(names)


def _unabsorbed(practice: pl.Expr, variance: pl.Expr | float, *group: str) -> pl.Expr:
    """The part of a rise with practice that the model has not already taken for skill."""

    def earlier(values: pl.Expr) -> pl.Expr:
        return values.cum_sum().over(*group) - values

    return practice - earlier(_WEIGHT * practice) / (earlier(_WEIGHT) + 1 / (variance + 1e-9))


def _unabsorbed_gain() -> pl.Expr:
    return _unabsorbed(_PRACTICE["gain"], pl.col("variance").first().over(_RUN), *_RUN)


def _practice_sums(evidence: Evidence, item_variance: float) -> pl.DataFrame:
    rows = evidence.answers.with_columns(
        gain=_unabsorbed_gain(),
        repeat_gain=_unabsorbed(_PRACTICE["repeat_gain"], item_variance, "pair"),
    )
    terms = {"weight": _WEIGHT, "surprise": _SURPRISE, "effect": _WEIGHT * pl.col("effect")}
    for name, practice in _PRACTICE.items():
        left = pl.col(name)
        terms |= {
            f"{name}.all": _WEIGHT * practice,
            f"{name}.all.all": _WEIGHT * practice**2,
            f"{name}.all.effect": _WEIGHT * practice * pl.col("effect"),
            f"{name}.left": _WEIGHT * left,
            f"{name}.left.left": _WEIGHT * left**2,
            f"{name}.left.surprise": left * _SURPRISE,
        }
    sums = {name: one.sum() for name, one in terms.items()}
    repeats = (pl.col("attempt") > 0).sum()
    return rows.group_by("topic", "item").agg(**sums, answers=pl.len(), repeats=repeats)


def _gain(name: str) -> Iterator[pl.Expr]:
    """From comparisons within items alone, so that an item's ease cannot pass for learning."""

    def total(term: str) -> pl.Expr:
        return pl.col(f"{name}.{term}" if term in ("all", "left") else term)

    def within(one: str, other: str) -> pl.Expr:
        return (pl.col(f"{name}.{one}.{other}") - total(one) * total(other) / total("weight")).sum()

    spread, information = (within(one, one).clip(0) + 1e-6 for one in ("all", "left"))
    overall = pl.col(f"{name}.all.all").sum() - total("all").sum() ** 2 / total("weight").sum()
    step = within("left", "surprise") / information
    known = spread > _LEAST_SHUFFLED * overall + 1
    yield pl.when(known).then(within("all", "effect") / spread + step).alias(name)
    yield pl.when(known).then(1 / information.sqrt()).alias(f"{name}_error")
    yield pl.when(known).then(step).otherwise(0).alias(f"{name}_step")


def _run_sums(evidence: Evidence, fresh: Floats) -> pl.DataFrame:
    correct, practice = pl.col("correct"), pl.col("practice")
    rows = evidence.answers.with_columns(fresh=fresh[evidence.answers["item"].to_numpy()])
    streak = correct.rolling_sum(_STREAK).over(_RUN) == _STREAK
    runs = (
        rows.with_columns(streak=streak)
        .group_by(_RUN)
        .agg(
            pl.col("correct", "fresh").first(),
            unstudied=pl.col("opportunity").first() == 0,
            seconds=pl.col("seconds").sum(),
            stuck=(practice.sum() >= _AT_LENGTH)
            & ~pl.col("streak").tail(_AT_LENGTH - _STREAK + 1).any()
            # An adaptive tutor keeps even the strong from a streak.
            & (pl.col("usual_chance").tail(_STREAK).mean() < 0.5),
        )
    )
    return runs.group_by("topic").agg(
        pl.col("unstudied", "stuck", "seconds").sum(),
        learners=pl.len(),
        first_right=correct.filter("unstudied").sum(),
        first_fresh=pl.col("fresh").filter("unstudied").sum(),
        stuck_seconds=pl.col("seconds").filter("stuck").sum(),
    )


def _judged(topics: pl.DataFrame) -> pl.DataFrame:
    def column(name: str) -> Floats:
        return topics[name].cast(pl.Float64).to_numpy()

    def exceeds(count: Floats, among: Floats, bound: float, tested: Mask) -> Mask:
        return discoveries(betainc(np.maximum(count, 1e-9), among - count + 1, bound), tested)

    learners, arrivals, stuck = column("learners"), column("unstudied"), column("stuck")
    enough = learners >= FEWEST_LEARNERS
    # Where study comes before the first answer, the log has no answer from before the learning.
    seen_arriving = (arrivals >= FEWEST_LEARNERS) & (arrivals > learners / 2)
    counted = np.maximum(arrivals, 1)
    first = column("first_right") / counted
    opening = (column("first_fresh") / counted).clip(1e-3, 1 - 1e-3)
    # A tutor may open with its easiest items.
    on_arrival = expit(logit(first) + logit(column("usual_fresh")) - logit(opening))
    least = np.minimum(first, on_arrival)
    known = exceeds(least * arrivals, arrivals, _NOT_KNOWN, seen_arriving) & (least >= _KNOWN)

    gains, errors = (np.array([column(name + end) for name in _PRACTICE]) for end in ("", "_error"))
    # Learning may show on the topic's other items or on the item asked, so both must be absent.
    repeated = column("repeats") > _STRAY_REPEATS * column("answers")
    gains[1, ~repeated], errors[1, ~repeated] = gains[0, ~repeated], errors[0, ~repeated]
    p_values = ndtr((gains - _SOME_GAIN) / errors).max(axis=0)
    measured = seen_arriving & (errors.max(axis=0) < _VAGUEST_GAIN)
    flat = discoveries(p_values, measured) & (gains.max(axis=0) < _NO_GAIN)

    # Where everyone answers every item once, it is an exam, and nobody stays on for missing.
    exam = ~repeated & (column("answers") > 0.9 * learners * column("items"))
    spinning = exceeds(stuck, learners, _FEW_STUCK, enough & ~exam)
    spinning &= stuck >= _MANY_STUCK * learners
    return topics.with_columns(
        *(
            (pl.col(name) + side * REACH * pl.col(f"{name}_error")).alias(f"{name}_{end}")
            for name in _PRACTICE
            for side, end in ((-1, "low"), (1, "high"))
        ),
        right_at_first=pl.when(pl.Series(seen_arriving)).then(pl.Series(first)),
        known_on_arrival=pl.when(pl.Series(seen_arriving)).then(pl.Series(on_arrival)),
        stuck_share=stuck / learners,
        checked=enough,
        gain_checked=measured,
        no_learning=flat & ~known,
        already_known=known,
        wheel_spinning=spinning,
    )


def _curve_sums(evidence: Evidence) -> pl.DataFrame:
    opportunity = evidence.answers["opportunity"].to_numpy()
    rows = evidence.answers.with_columns(
        point=np.searchsorted(_POINTS, opportunity, "right"),
        absorbed=_PRACTICE["gain"] - _unabsorbed_gain(),
    )
    return rows.group_by("topic", "point").agg(
        pl.col("correct", "opportunity").sum(),
        answers=pl.len(),
        learners=pl.col("learner").n_unique(),
        weight=_WEIGHT.sum(),
        rise=(_WEIGHT * pl.col("effect") + _SURPRISE).sum(),
        absorbed=(_WEIGHT * pl.col("absorbed")).sum(),
    )


def _curves(points: pl.DataFrame, topics: pl.DataFrame) -> pl.DataFrame:
    """`corrected` keeps the learners and items of the first point, and adds only the practice."""
    points = points.filter(pl.col("learners") >= _FEWEST_FOR_A_POINT).join(
        topics.select("topic", "gain_step"), on="topic", maintain_order="left"
    )
    answers, weight = pl.col("answers"), pl.col("weight")
    rise = (pl.col("rise") + pl.col("gain_step") * pl.col("absorbed")) / weight
    start = (pl.col("correct") + 0.5) / (answers + 1)
    # A mixed group's share moves by less than each member's log-odds.
    flattening = (weight / answers / (start * (1 - start))).clip(0, 1).first()

    def share(reach: float) -> pl.Expr:
        moved = (rise - rise.first() + reach / weight.sqrt()) * flattening
        odds = (start / (1 - start)).first().log() + moved
        return (1 / (1 + (-odds).exp())).over("topic")

    return points.select(
        "topic",
        opportunity=pl.col("opportunity") / answers + 1,
        learners="learners",
        raw=pl.col("correct") / answers,
        corrected=share(0),
        low=share(-REACH),
        high=share(REACH),
    )


def flag_topics(topics: pl.DataFrame) -> list[Flag]:
    return [flag for row in topics.iter_rows(named=True) for flag in _flags(row)]


def _flags(row: Mapping[str, Any]) -> Iterator[Flag]:
    learners, seconds = row["learners"], row["seconds"]

    def evidence(*names: str) -> dict[str, Any]:
        return {name: row[name] for name in ("learners", "answers", *names)}

    if row["no_learning"]:
        start = min(max(row["right_at_first"], 0.02), 0.98)
        value, low, high = (
            100 * (expit(logit(start) + row[name]) - start)
            for name in ("gain", "gain_low", "gain_high")
        )
        # Without repeats, the log cannot show whether the item asked is itself learned.
        what = "getting a new item right" if row["repeat_gain"] is None else "a right answer"
        sentence = (
            f"Practice brings no gain: ten questions change the chance of {what} by "
            f"{value:+.0f} points ({low:+.0f} to {high:+.0f})."
        )
        found = evidence(*(name + end for name in _PRACTICE for end in ("", "_low", "_high")))
        yield flag_of(row, "no_learning", sentence, found, learners=learners, seconds=seconds)
    if row["already_known"]:
        share = row["right_at_first"]
        sentence = f"Most arrive knowing it: {share:.0%} get their first question right."
        found = evidence("right_at_first", "known_on_arrival")
        yield flag_of(
            row,
            "already_known",
            sentence,
            found,
            learners=share * learners,
            seconds=share * seconds,
        )
    if row["wheel_spinning"]:
        stuck, spent = row["stuck"], row["stuck_seconds"]
        sentence = (
            f"{stuck:,} of {learners:,} learners answer {_AT_LENGTH} questions or more, and end "
            "still likely to miss a usual item."
        )
        found = evidence("stuck", "stuck_share")
        yield flag_of(row, "wheel_spinning", sentence, found, learners=stuck, seconds=spent)

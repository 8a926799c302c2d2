"""The evidence behind each flagged item, and its sentence."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl

from tutorlens.items.evidence import Evidence, Shards
from tutorlens.items.item_checks import ITEM_KINDS
from tutorlens.items.result import Flag, flag_of
from tutorlens.model import equations as eq

Row = Mapping[str, Any]

FEWEST_TO_QUOTE = 5
"""An answer that fewer learners gave might be one person's own words."""
# They cut a normal distribution into fifths.
_FIFTHS = (-0.84, -0.25, 0.25, 0.84)
_WEAKER, _STRONGER = (0, 1), (3, 4)
_FEWEST_FOR_A_POINT = 5


def flag_items(shards: Shards, items: pl.DataFrame) -> tuple[list[Flag], pl.DataFrame]:
    """The flags, and each flagged item's share right by its learners' level."""
    flagged = items.filter(pl.any_horizontal(ITEM_KINDS))
    centres = flagged.select(item="place", centre="level", spread="level_sd")
    bands = shards.total(_band_sums, ["item", "band"], centres)
    given = shards.total(_answer_sums, ["item", "answer"], centres)
    details = flagged.join(_contrasts(bands), on="place", maintain_order="left").join(
        _commonest_wrong(given), on="place", how="left", maintain_order="left"
    )
    flags = [flag for row in details.iter_rows(named=True) for flag in _flags(row)]
    return flags, _levels(bands, flagged)


def _banded(evidence: Evidence, centres: pl.DataFrame) -> pl.DataFrame:
    standard = (pl.col("level") - pl.col("centre")) / (pl.col("spread") + 1e-6)
    band = pl.sum_horizontal(standard > edge for edge in _FIFTHS)
    return evidence.pairs.join(centres, on="item").with_columns(band=band)


def _band_sums(evidence: Evidence, centres: pl.DataFrame) -> pl.DataFrame:
    bands = _banded(evidence, centres).group_by("item", "band")
    return bands.agg(pl.col("share", "level", "level_variance").sum(), learners=pl.len())


def _answer_sums(evidence: Evidence, centres: pl.DataFrame) -> pl.DataFrame:
    """Counts of learners. With a null `answer`, of those who gave any."""
    rows = evidence.answers
    if "answer" not in rows.columns:
        rows = rows.head(0).with_columns(answer=pl.lit(None))
    rows = rows.select("pair", "correct", pl.col("answer").cast(pl.String)).drop_nulls()
    rows = rows.join(_banded(evidence, centres).select("pair", "item", "band"), on="pair")
    rows = pl.concat([rows, rows.with_columns(answer=pl.lit(None, pl.String))]).unique()
    wrong = pl.col("correct") == 0
    return rows.group_by("item", "answer").agg(
        wrong=wrong.sum(),
        right=(~wrong).sum(),
        stronger=(wrong & pl.col("band").is_in(_STRONGER)).sum(),
    )


def _commonest_wrong(given: pl.DataFrame) -> pl.DataFrame:
    anything = pl.col("answer").is_null()
    totals = given.filter(anything).drop("answer")
    some = given.filter(~anything).join(totals, on="item", suffix="_in_all")
    # A column that has the same text whether right or wrong holds the key, and not the answer.
    is_key = (pl.col("right") == pl.col("right_in_all")) & (
        pl.col("wrong") == pl.col("wrong_in_all")
    )
    varies = (pl.len() > 1).over("item").any()
    quotable = (pl.col("wrong") >= FEWEST_TO_QUOTE) & ~(is_key & ((pl.col("right") > 0) | ~varies))
    best = some.filter(quotable).sort("wrong", "answer", descending=[True, False])
    return best.unique("item", keep="first").select(
        place="item",
        wrong_answer="answer",
        wrong_answer_learners="wrong",
        wrong_answer_stronger="stronger",
        stronger_wrong="stronger_in_all",
    )


def _contrasts(bands: pl.DataFrame) -> pl.DataFrame:
    def share(among: tuple[int, ...]) -> pl.Expr:
        own = pl.col("band").is_in(among)
        total = pl.col("share").filter(own).sum() / pl.col("learners").filter(own).sum()
        return total.fill_nan(None)

    return bands.group_by(place="item").agg(weaker=share(_WEAKER), stronger=share(_STRONGER))


def _levels(bands: pl.DataFrame, flagged: pl.DataFrame) -> pl.DataFrame:
    """`sound` is an item with the same share right in all, and the bank's usual slope."""
    own = flagged.select(
        "place", "topic", name="item", centre="level", mean="share", slope="usual_slope"
    )
    learners, slope, mean = pl.col("learners"), pl.col("slope"), pl.col("mean").clip(0.01, 0.99)
    flattened = slope / (1 + eq.FLATTENING * slope**2 * pl.col("level_variance") / learners).sqrt()
    level = pl.col("level") / learners
    odds = mean / (1 - mean) * (flattened * (level - pl.col("centre"))).exp()
    points = bands.filter(learners >= _FEWEST_FOR_A_POINT)
    return points.join(own, left_on="item", right_on="place", maintain_order="left").select(
        "topic",
        item="name",
        level=level,
        learners=learners,
        right=pl.col("share") / learners,
        sound=odds / (1 + odds),
    )


def _flags(row: Row) -> Iterator[Flag]:
    common = {"learners": row["learners"], "answers": row["answers"], "right": row["right"]}
    for kind in (one for one in ITEM_KINDS if row[one]):
        learners, seconds = row["learners"], row["seconds"]
        if kind == "slow":
            sentence, evidence = _slow(row)
            seconds *= 1 - 1 / row["time_ratio"]
        elif kind == "changed":
            sentence, evidence = _changed(row)
            learners, seconds = row["leaves_after"], row["seconds_after"]
        elif kind == "trivial":
            sentence = f"{row['at_sight']:.0%} of {learners:,} learners get it right from the start"
            evidence = {"right_at_first_sight": row["at_sight"]}
        elif kind == "unanswerable":
            again = ", even with practice" * (row["answers"] >= 1.5 * learners)
            sentence = f"{learners:,} learners get it right {row['right']:.1%} of the time{again}"
            evidence = {"right_at_last_try": row["last"]}
        else:
            sentence, evidence = _sloped(row, kind)
        if row["wrong_answer"] is not None and kind not in ("slow", "trivial"):
            clause, quoted = _wrong_answer(row)
            sentence, evidence = sentence + clause, evidence | quoted
        yield flag_of(
            row, kind, f"{sentence}.", common | evidence, learners=learners, seconds=seconds
        )


def _sloped(row: Row, kind: str) -> tuple[str, dict[str, Any]]:
    names = ("discrimination", "discrimination_low", "discrimination_high")
    evidence = {name: row[name] for name in names} | {
        "stronger_right": row["stronger"],
        "weaker_right": row["weaker"],
        "probability": row[f"{kind}_chance"],
    }
    opening = "Strong learners fail it" if kind == "miskeyed" else "It says little of the learner"
    slope = f"its discrimination is {row['discrimination']:.1f}"
    if row["stronger"] is None or row["weaker"] is None:
        return f"{opening}: {slope}", evidence
    shares = f"the stronger get {row['stronger']:.0%} right and the weaker {row['weaker']:.0%}"
    return f"{opening}: {shares}", evidence


def _slow(row: Row) -> tuple[str, dict[str, Any]]:
    sentence = (
        f"It takes {row['time']:.3g} s, {row['time_ratio']:.1f} times as long as a usual item of "
        f"the {row['peers']}"
    )
    return sentence, {name: row[name] for name in ("time", "time_low", "time_high", "time_ratio")}


def _changed(row: Row) -> tuple[str, dict[str, Any]]:
    when = datetime.fromtimestamp(np.clip(row["changed_at"], 0, 2**37), UTC)
    before, after = (row[f"right_{side}"] / row[f"answers_{side}"] for side in ("before", "after"))
    sentence = (
        f"It became {'harder' if row['jump'] > 0 else 'easier'} around {when:%Y-%m-%d}: "
        f"{before:.0%} of answers were right before and {after:.0%} since"
    )
    return sentence, {
        "date": f"{when:%Y-%m-%d}",
        "time": row["changed_at"],
        "jump": row["jump"],
        "right_before": before,
        "right_after": after,
        "p_value": row["p_value"],
    }


def _wrong_answer(row: Row) -> tuple[str, dict[str, Any]]:
    agreeing = row["wrong_answer_stronger"]
    agree = agreeing >= FEWEST_TO_QUOTE and 2 * agreeing > row["stronger_wrong"]
    clause = (
        f'; the commonest wrong answer is "{row["wrong_answer"]}" '
        f"({row['wrong_answer_learners']:,} learners), and the stronger learners who miss it "
        f"{'agree' if agree else 'do not agree'} on that"
    )
    names = ("wrong_answer", "wrong_answer_learners")
    return clause, {name: row[name] for name in names} | {"strong_learners_agree": agree}

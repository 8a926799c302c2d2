"""From each item's sums to its measures and its faults."""

import numpy as np
import polars as pl
from scipy.special import betainc, expit, logit, ndtr

from tutorlens.items.changes import find_changes
from tutorlens.items.evidence import FEWEST_LEARNERS, Shards, item_sums
from tutorlens.items.slopes import FLAT, Slopes, fit_slopes, weigh_readings
from tutorlens.model import equations as eq
from tutorlens.model.batch import BatchModel
from tutorlens.model.sequences import Floats, Mask
from tutorlens.stats.discoveries import discoveries, probable

ITEM_KINDS = ("miskeyed", "uninformative", "unanswerable", "trivial", "slow", "changed")
REACH = 1.96

# Each fault has a size that must be seen, and a lesser one that must be ruled out.
_RARE, _NOT_RARE = 0.03, 0.15
_SLOW, _NOT_SLOW = 2.0, 1.5
_LEAST_JUMP = 0.9
_LEAST_CHANCE = 0.8
# With a larger error, a slope of 0 cannot be told from a usual one.
_VAGUEST_SLOPE = 0.6
_FEWEST_PEERS = 5
# Four standard errors: beyond doubt in a bank of any size.
_PLAIN_TO_SEE = 4.0


def check_items(shards: Shards, model: BatchModel) -> pl.DataFrame:
    """A row for each item that was answered, with a Boolean for each of `ITEM_KINDS`."""
    names = pl.DataFrame(
        [entry[:2] for entry in model.catalogue.entries()], ["topic", "name"], orient="row"
    ).with_columns(item=pl.int_range(pl.len(), dtype=pl.Int32))
    sums = shards.total(item_sums, ["item"])
    items = _means(names.join(sums, on="item", how="left", maintain_order="left").fill_null(0))
    enough = items["learners"].to_numpy() >= FEWEST_LEARNERS
    slopes = weigh_readings(fit_slopes(shards, model), model.paths[:, eq.TOPIC], enough)
    items = _with_changes(_with_times(items), find_changes(shards, enough))
    faults = _faults(items, slopes, enough)
    flagged = np.any(list(faults.values()), axis=0)
    items = items.with_columns(
        **faults,
        **_with_range("difficulty", -slopes.ease, slopes.ease_error),
        **_with_range("discrimination", slopes.slope, slopes.slope_error),
        miskeyed_chance=slopes.miskeyed,
        uninformative_chance=slopes.flat,
        usual_slope=pl.lit(slopes.usual_slope),
        checked=flagged | enough & (slopes.slope_error < _VAGUEST_SLOPE),
    )
    return items.rename({"item": "place", "name": "item"}).filter(pl.col("learners") > 0)


def _means(sums: pl.DataFrame) -> pl.DataFrame:
    learners, timed = pl.col("learners").clip(1), pl.col("timed")

    def error(name: str) -> pl.Expr:
        squares = pl.col(f"{name}_squares") - pl.col(name) ** 2 / timed
        return pl.when(timed > 1).then((squares.clip(0) / timed / (timed - 1)).sqrt())

    return sums.with_columns(
        pl.col("share", "last", "at_sight", "level", "level_squares") / learners,
        pl.col("right") / pl.col("answers").clip(1),
        pl.when(timed > 0).then(pl.col("slowness", "log_seconds") / timed),
        slowness_error=error("slowness"),
        log_seconds_error=error("log_seconds"),
    ).with_columns(level_sd=(pl.col("level_squares") - pl.col("level") ** 2).clip(0).sqrt())


def _with_times(items: pl.DataFrame) -> pl.DataFrame:
    """An item's peers are its topic's other items or, where those are few, the bank's."""
    peers = pl.col("slowness").filter(pl.col("timed") >= FEWEST_LEARNERS / 3)
    in_topic = peers.len().over("topic") >= _FEWEST_PEERS
    usual = pl.when(in_topic).then(peers.median().over("topic")).otherwise(peers.median())
    log_seconds, reach = pl.col("log_seconds"), REACH * pl.col("log_seconds_error")
    return items.with_columns(
        time_ratio=(pl.col("slowness") - usual).exp(),
        peers=pl.when(in_topic).then(pl.lit("topic")).otherwise(pl.lit("log")),
        time=log_seconds.exp(),
        time_low=(log_seconds - reach).exp(),
        time_high=(log_seconds + reach).exp(),
    )


def _with_changes(items: pl.DataFrame, changes: pl.DataFrame | None) -> pl.DataFrame:
    if changes is None:
        nothing = pl.lit(None, pl.Float64)
        return items.with_columns(p_value=nothing, jump=nothing, raw_deviance=nothing)
    changes = changes.rename({"time": "changed_at"})
    return items.join(changes, on="item", how="left", maintain_order="left")


def _with_range(name: str, value: Floats, error: Floats) -> dict[str, Floats]:
    return {
        name: value,
        f"{name}_low": value - REACH * error,
        f"{name}_high": value + REACH * error,
    }


def _faults(items: pl.DataFrame, slopes: Slopes, enough: Mask) -> dict[str, Mask]:
    def column(name: str) -> Floats:
        return items[name].cast(pl.Float64).to_numpy()

    learners, level = column("learners"), column("level")
    right = column("right")
    unanswerable = _rare(
        np.maximum(column("share"), column("last")), right, learners, level, enough
    )
    trivial = _rare(1 - column("at_sight"), 1 - right, learners, -level, enough)

    # The plain reading must agree, so that no flag rests on the model of practice alone.
    falls = (slopes.miskeyed > slopes.flat) & (slopes.plain_slope < 0)
    level_off = slopes.plain_slope < 2 * FLAT
    broken = probable(slopes.miskeyed + slopes.flat, enough & level_off, _LEAST_CHANCE)
    # Where nearly everyone answers alike, there is too little to have a slope.
    alike = unanswerable | trivial
    miskeyed = broken & falls & (~alike | (slopes.slope < -REACH * slopes.slope_error)) & ~trivial
    uninformative = broken & ~falls & ~alike

    ratio, error = column("time_ratio"), np.maximum(column("slowness_error"), 1e-9)
    timed = (column("timed") >= FEWEST_LEARNERS) & np.isfinite(ratio)
    slow = discoveries(ndtr(np.log(_NOT_SLOW / ratio) / error), timed) & (ratio >= _SLOW)

    p_value = column("p_value")
    changed = discoveries(p_value, np.isfinite(p_value)) & (abs(column("jump")) >= _LEAST_JUMP)
    # The model predicts a broken item badly, so there the jump must show in the raw answers too.
    changed &= ~(broken | alike) | (column("raw_deviance") > _PLAIN_TO_SEE**2)
    faults = miskeyed, uninformative & ~changed, unanswerable & ~miskeyed, trivial, slow, changed
    return dict(zip(ITEM_KINDS, faults, strict=True))


def _rare(share: Floats, of_all: Floats, learners: Floats, level: Floats, enough: Mask) -> Mask:
    """Whether an outcome is rare, and not just because of the `level` of those who were asked."""
    # One answer a learner is few, so where those nearly settle it, all answers have their say.
    share = np.where(share <= 2 * _RARE, np.minimum(share, of_all), share).round(9)
    count = share * learners
    p_values = betainc(np.maximum(learners - count, 1e-9), count + 1, 1 - _NOT_RARE)
    at_usual_level = expit(logit((count + 0.5) / (learners + 1)) - level)
    return discoveries(p_values, enough) & (share <= _RARE) & (at_usual_level < _NOT_RARE)

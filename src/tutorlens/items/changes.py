"""The date on which an item's answers most depart from the model's predictions, if any."""

import numpy as np
import polars as pl
from scipy.special import entr, ndtr

from tutorlens.items.evidence import Evidence, Shards
from tutorlens.log.times import EPOCH
from tutorlens.model.sequences import Floats, Mask

_TICK = 600.0
_MOST_PERIODS = 200
_FEWEST_ON_A_SIDE = 15
_CELL = ["item", "period"]
_SHIFTS = np.arange(-4, 4.1, 0.5)
_DRIFT_SD = 0.2  # in log-odds
_MEDIAN_OF_A_SQUARE = 0.455  # of a standard normal


def find_changes(shards: Shards, checked: Mask) -> pl.DataFrame | None:
    """The best split of each item that has one. None if the log's times are not dates."""
    ticks = shards.total(_tick_counts, ["tick"])
    times = ticks["tick"].to_numpy() * _TICK
    if times[len(times) // 2] < EPOCH[0]:
        return None
    counts = ticks["len"].to_numpy()
    period = (np.cumsum(counts) - counts) * _MOST_PERIODS // counts.sum()
    edges = times[np.unique(period, return_index=True)[1]]
    cells = shards.total(_period_sums, _CELL, edges, checked)
    fits = shards.total(_log_likelihoods, _CELL, edges, _common_drift(cells))
    splits = _splits(cells.join(fits, on=_CELL, maintain_order="left"))
    if splits.is_empty():
        return None
    before, after = (
        splits.select(f"{shift}_{side}" for shift in _SHIFTS).to_numpy()
        for side in ("before", "after")
    )
    (early, early_fit), (late, late_fit), (_, fit) = map(_peak, (before, after, before + after))
    splits = splits.with_columns(
        deviance=np.maximum(2 * (early_fit + late_fit - fit), 0),
        jump=early - late,
        raw_deviance=_raw_deviance(splits),
        time=edges[splits["next_period"].to_numpy()],
    )
    share = pl.col("variance_before") / (pl.col("variance_before") + pl.col("variance_after"))
    odds = (share / (1 - share)).log()
    best = splits.group_by("item", maintain_order=True).agg(
        pl.all().get(pl.col("deviance").round(6).arg_max()),
        searched=odds.max() - odds.min(),
        midway=pl.col("deviance").get((share - 0.5).abs().round(9).arg_min()),
    )
    # Classes differ in ways that the model does not know, which makes every item's dates noisier.
    # The twenty stand for a bank without that, so that a few changed items cannot set the scale.
    midway = np.r_[best["midway"].to_numpy(), [_MEDIAN_OF_A_SQUARE] * 20]
    noise = max(np.median(midway) / _MEDIAN_OF_A_SQUARE, 1.0)
    z = np.sqrt(best["deviance"].to_numpy() / noise)
    return best.with_columns(p_value=_p_of_largest(z, best["searched"].to_numpy()))


def _tick_counts(evidence: Evidence) -> pl.DataFrame:
    return evidence.answers.group_by(tick=(pl.col("time") / _TICK).floor()).len()


def _in_periods(evidence: Evidence, edges: Floats) -> pl.DataFrame:
    times = evidence.answers["time"].to_numpy()
    return evidence.answers.with_columns(period=np.searchsorted(edges, times, "right") - 1)


def _period_sums(evidence: Evidence, edges: Floats, checked: Mask) -> pl.DataFrame:
    rows, chance = _in_periods(evidence, edges), pl.col("chance")
    rows = rows.with_columns(
        arrives=pl.col("pair").is_first_distinct(), leaves=pl.col("pair").is_last_distinct()
    ).filter(checked[rows["item"].to_numpy()])
    return rows.group_by(_CELL).agg(
        pl.col("arrives", "leaves", "seconds").sum(),
        answers=pl.len(),
        right=pl.col("correct").sum(),
        expected=chance.sum(),
        variance=(chance * (1 - chance)).sum(),
    )


def _common_drift(cells: pl.DataFrame) -> pl.DataFrame:
    """What the other items share in a period is the learners' doing, and not this item's."""

    def others(own: pl.Expr) -> pl.Expr:
        return own.sum().over("period") - own

    surprise = others(pl.col("right") - pl.col("expected"))
    return cells.select(*_CELL, drift=surprise / (others(pl.col("variance")) + _DRIFT_SD**-2))


def _log_likelihoods(evidence: Evidence, edges: Floats, drifts: pl.DataFrame) -> pl.DataFrame:
    """Of each item's answers in each period, under each of `_SHIFTS` to the predicted log-odds."""
    chance, sign = pl.col("chance"), 2 * pl.col("correct") - 1
    rows = _in_periods(evidence, edges).join(drifts, on=_CELL)
    rows = rows.select(*_CELL, sign=sign, odds=(chance / (1 - chance)).log() + pl.col("drift"))
    return rows.group_by(_CELL).agg(
        -(-pl.col("sign") * (pl.col("odds") + shift)).exp().log1p().sum().alias(str(shift))
        for shift in _SHIFTS.tolist()
    )


def _splits(cells: pl.DataFrame) -> pl.DataFrame:
    own = pl.exclude(_CELL)
    return cells.select(
        "item",
        own.cum_sum().over("item").name.suffix("_before"),
        (own.sum() - own.cum_sum()).over("item").name.suffix("_after"),
        next_period=pl.col("period").shift(-1).over("item"),
    ).filter(pl.min_horizontal("arrives_before", "leaves_after") >= _FEWEST_ON_A_SIDE)


def _peak(curves: Floats) -> tuple[Floats, Floats]:
    """Each row's best shift and its log-likelihood, by a parabola through the best three."""
    at = curves.argmax(axis=1).clip(1, len(_SHIFTS) - 2)
    low, middle, high = np.take_along_axis(curves, at[:, None] + [-1, 0, 1], axis=1).T
    rise, bend = (high - low) / 2, np.maximum(2 * middle - low - high, 1e-9)
    step = (rise / bend).clip(-1, 1)
    shift = _SHIFTS[at] + step * (_SHIFTS[1] - _SHIFTS[0])
    return shift, middle + rise * step - bend * step**2 / 2


def _raw_deviance(splits: pl.DataFrame) -> Floats:
    """Of the plain shares right on the two sides."""

    def fit(right: Floats, answers: Floats) -> Floats:
        return -answers * (entr(right / answers) + entr(1 - right / answers))

    before, after = (
        splits.select(f"right_{side}", f"answers_{side}").to_numpy().T
        for side in ("before", "after")
    )
    return 2 * (fit(*before) + fit(*after) - fit(*(before + after)))


def _p_of_largest(z: Floats, searched: Floats) -> Floats:
    """Miller and Siegmund (1982), for the largest of the splits over `searched` log-odds."""
    z = np.maximum(z, 1.0)
    density = np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    return np.clip(density * ((z - 1 / z) * searched + 4 / z), 2 * ndtr(-z), 1)

"""The date on which an item's answers most depart from the model's predictions, if any."""

import numpy as np
import polars as pl
from scipy.special import expit, log_expit, logit, ndtr

from tutorlens.items.evidence import Evidence, Shards
from tutorlens.log.times import EPOCH
from tutorlens.model.sequences import Floats, Mask

_TICK = 600.0
_MOST_PERIODS = 200
_FEWEST_ON_A_SIDE = 15
_SIDE = ("answers", "right", "expected", "variance")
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
    cells = shards.total(_period_sums, ["item", "period"], edges, checked)
    splits = _splits(_less_common_drift(cells))
    if splits.is_empty():
        return None
    before, after = (
        splits.select(f"{name}_{side}" for name in _SIDE).to_numpy().T.astype(float)
        for side in ("before", "after")
    )
    deviance, jump = _contrast(before, after)
    splits = splits.with_columns(
        deviance=deviance,
        jump=jump,
        raw_deviance=_contrast(_unadjusted(before), _unadjusted(after))[0],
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


def _period_sums(evidence: Evidence, edges: Floats, checked: Mask) -> pl.DataFrame:
    rows, chance = evidence.answers, pl.col("chance")
    rows = rows.with_columns(
        period=np.searchsorted(edges, rows["time"].to_numpy(), "right") - 1,
        arrives=pl.col("pair").is_first_distinct(),
        leaves=pl.col("pair").is_last_distinct(),
    ).filter(checked[rows["item"].to_numpy()])
    return rows.group_by("item", "period").agg(
        pl.col("arrives", "leaves", "seconds").sum(),
        answers=pl.len(),
        right=pl.col("correct").sum(),
        expected=chance.sum(),
        variance=(chance * (1 - chance)).sum(),
    )


def _less_common_drift(cells: pl.DataFrame) -> pl.DataFrame:
    """What the other items share in a period is the learners' doing, and not this item's."""

    def others(own: pl.Expr) -> pl.Expr:
        return own.sum().over("period") - own

    expected, variance = pl.col("expected"), pl.col("variance")
    # The 25 is a prior spread of 0.2 in log-odds.
    drift = others(pl.col("right") - expected) / (others(variance) + 25)
    return cells.with_columns(expected + drift.clip(-0.9, 0.9) * variance)


def _splits(cells: pl.DataFrame) -> pl.DataFrame:
    names = (*_SIDE, "arrives", "leaves", "seconds")
    own = pl.col(names)
    return cells.select(
        "item",
        own.cum_sum().over("item").name.suffix("_before"),
        (own.sum() - own.cum_sum()).over("item").name.suffix("_after"),
        next_period=pl.col("period").shift(-1).over("item"),
    ).filter(pl.min_horizontal("arrives_before", "leaves_after") >= _FEWEST_ON_A_SIDE)


def _unadjusted(side: Floats) -> Floats:
    answers, right, _, _ = side
    return np.array([answers, right, answers / 2, answers / 4])


def _contrast(before: Floats, after: Floats) -> tuple[Floats, Floats]:
    """The deviance and the rise in difficulty between two sides that each shift the predictions.

    A side is a binomial at its mean prediction, scaled to its true variance. A score test would
    take one miss of an easy item for a jump.
    """
    answers, right, expected, variance = np.stack([before, after], axis=1)
    mean = (expected / answers).clip(1e-4, 1 - 1e-4)
    scale = np.maximum(answers * mean * (1 - mean) / variance, 1)
    centre = logit(mean)
    own = logit((right + 0.5) / (answers + 1)) - centre

    def log_likelihood(shift: Floats) -> Floats:
        odds = centre + shift / scale
        return (scale * (right * log_expit(odds) + (answers - right) * log_expit(-odds))).sum(
            axis=0
        )

    common = np.zeros(answers.shape[1])
    for _ in range(8):
        chance = expit(centre + common / scale)
        information = (answers * chance * (1 - chance) / scale).sum(axis=0)
        common += ((right - answers * chance).sum(axis=0) / information).clip(-1.5, 1.5)
    shifts = own * scale
    deviance = 2 * (log_likelihood(shifts) - log_likelihood(common))
    return np.maximum(deviance, 0), shifts[0] - shifts[1]


def _p_of_largest(z: Floats, searched: Floats) -> Floats:
    """Miller and Siegmund (1982), for the largest of the splits over `searched` log-odds."""
    z = np.maximum(z, 1.0)
    density = np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    return np.clip(density * ((z - 1 / z) * searched + 4 / z), 2 * ndtr(-z), 1)

"""Response times, after van der Linden's log-normal model:

    log time = item's time + wrong * item's delay + practice and repeats - loading * speed + noise

Speed is the learner's own. The noise keeps the shape that it has in the log.
"""

from dataclasses import dataclass

import numpy as np

from tutorlens.mastery.default.evidence import PAUSE_FACTOR, PAUSE_SECONDS
from tutorlens.mastery.sheet import Flags, Floats, Ints, Sheet

_FEWEST_TIMES = 100
_LOADING_SD, _DELAY_SD, _NOISE_PRIOR_ANSWERS = 0.3, 0.15, 30
_QUANTILES = (np.arange(64) + 0.5) / 64


def practice_curves(positions: Ints | Floats) -> Floats:
    """Two shapes of change with practice, (..., 2): early and then levelling off, and steady."""
    return np.stack([np.log1p(positions) - 2.5, np.log1p(positions / 40) * 2 - 0.7], axis=-1)


@dataclass(frozen=True, eq=False)
class Timing:
    log_time: Floats  # (items,) of a right answer at the usual speed
    log_time_error: Floats  # (items,)
    delay: Floats  # (items,) what being wrong adds
    loading: Floats  # (items,)
    noise: Floats  # (items,)
    trend: Floats  # (2,) over practice_curves
    repeat_saving: float
    """What having met the item before takes off the log time."""
    shapes: Floats  # (2, quantiles) of the standardised noise of wrong and of right answers
    speed_sd: float
    missing: float

    def likely_speeds(self, sheet: Sheet) -> tuple[Floats, Floats]:
        """The mean and the variance of each run's speed, given its times."""
        timed, log_time = _log_times(sheet)
        item = sheet.item
        trend = practice_curves(np.arange(len(item))) @ self.trend
        early = self.log_time[item] + self.delay[item] * ~sheet.correct + trend[:, None] - log_time
        early -= self.repeat_saving * sheet.repeated
        weight = (self.loading / self.noise**2)[item] * timed
        precision = (weight * self.loading[item]).sum(axis=0) + self.speed_sd**-2
        return (weight * early).sum(axis=0) / precision, 1 / precision


def _log_times(sheet: Sheet) -> tuple[Flags, Floats]:
    timed = sheet.answered & ~np.isnan(sheet.seconds)
    if not timed.any():
        return timed, np.zeros(timed.shape)
    usual = float(np.median(sheet.seconds[timed]))
    timed &= sheet.seconds <= max(PAUSE_SECONDS, PAUSE_FACTOR * usual)
    return timed, np.log(np.where(timed, np.maximum(sheet.seconds, usual / 200), 1))


def fit_timing(sheet: Sheet, *, fixed_order: bool) -> Timing | None:
    """Fit by EM. None where the log has too few times, or they never vary."""
    timed, log_times = _log_times(sheet)
    position, run = np.nonzero(timed)
    log_time, item, wrong = log_times[timed], sheet.item[timed], ~sheet.correct[timed]
    if len(log_time) < _FEWEST_TIMES or log_time.std() < 0.02:
        return None
    items = len(sheet.item_names)

    def by_item(values: Floats | Flags) -> Floats:
        return np.bincount(item, values, items)

    counts, wrongs = by_item(np.ones(len(item))), by_item(wrong)
    repeated = sheet.repeated[timed] * sheet.has_repeats
    curves = np.column_stack([practice_curves(position) * (not fixed_order), -1.0 * repeated])
    centred = curves - curves.mean(axis=0)
    trend_solver = np.linalg.solve(centred.T @ centred + 5 * np.eye(3), centred.T)
    delay, loading, trend = np.zeros(items), np.ones(items), np.zeros(3)
    speed, speed_variance = np.zeros(sheet.runs), log_time.var() / 4
    variance = np.full(items, log_time.var() / 2)
    for _ in range(10):
        level = log_time - delay[item] * wrong - curves @ trend + loading[item] * speed[run]
        sums = by_item(level - level.mean())
        between = max((sums**2 / np.maximum(counts, 1) - variance).sum() / counts.sum(), 0.01)
        item_time = level.mean() + sums / (counts + variance / between)

        early = item_time[item] + delay[item] * wrong + curves @ trend - log_time
        weight = (loading / variance)[item]
        doubt = 1 / (np.bincount(run, weight * loading[item], sheet.runs) + 1 / speed_variance)
        speed = np.bincount(run, weight * early, sheet.runs) * doubt
        speed_variance = max(float(np.mean(speed**2 + doubt)), 1e-4)
        pull = variance / _LOADING_SD**2
        loading = (by_item(early * speed[run]) + pull) / (by_item((speed**2 + doubt)[run]) + pull)
        loading = loading.clip(0.05, 3)

        noise = loading[item] * speed[run] - early
        squares = by_item(noise**2 + loading[item] ** 2 * doubt[run])
        pooled = max(squares.sum() / counts.sum(), 1e-3)
        variance = (squares + _NOISE_PRIOR_ANSWERS * pooled) / (counts + _NOISE_PRIOR_ANSWERS)
        trend = trend + trend_solver @ noise
        late = by_item(noise * wrong) + delay * wrongs
        usual_delay, pull = late.sum() / (wrongs.sum() + 1), variance / _DELAY_SD**2
        delay = (late + usual_delay * pull) / (wrongs + pull)

    standardised = noise / np.sqrt(variance)[item]
    standardised /= max(standardised.std(), 1e-6)
    groups = (group if group.sum() > 50 else slice(None) for group in (wrong, ~wrong))
    return Timing(
        log_time=item_time,
        log_time_error=1 / np.sqrt(counts / variance + 1 / between),
        delay=delay,
        loading=loading,
        noise=np.sqrt(variance),
        trend=trend[:2],
        repeat_saving=float(trend[2]),
        shapes=np.array([np.quantile(standardised[group], _QUANTILES) for group in groups]),
        speed_sd=speed_variance**0.5,
        missing=1 - len(log_time) / sheet.answered.sum(),
    )

"""How well the reward models predict held-out rows (the paper's table B-2), as sums that merge."""

from collections.abc import Mapping

import numpy as np

from tutorlens.auditing.paper.states import Floats
from tutorlens.auditing.scores import Outcome

# AUC counts two predictions as tied where their log-odds share one of these bins.
_AUC_BINS = 1 << 14
_LARGEST_LOG_ODDS = 16.0


def reward_check_sums(outcomes: Mapping[str, Outcome]) -> dict[str, Floats]:
    right = outcomes["correct"].observed
    success = np.clip(outcomes["correct"].fitted, 1e-15, 1 - 1e-15)
    log_odds = np.log(success / (1 - success))
    bins = ((log_odds / _LARGEST_LOG_ODDS + 1) * _AUC_BINS / 2).clip(0, _AUC_BINS - 1).astype(int)
    sums = {
        "ranks": np.stack([np.bincount(bins, side, _AUC_BINS) for side in (1 - right, right)]),
        "log_loss": np.array([-np.log(np.where(right, success, 1 - success)).sum()]),
    }
    if "log_time" in outcomes:
        timed = ~np.isnan(outcomes["log_time"].observed)
        time, fitted = outcomes["log_time"].observed[timed], outcomes["log_time"].fitted[timed]
        sums["time"] = np.array(
            [len(time), time.sum(), (time**2).sum(), ((time - fitted) ** 2).sum()]
        )
    return sums


def reward_checks(sums: Mapping[str, Floats]) -> dict[str, float | int | None]:
    """None stands for a measure that these rows leave undefined."""
    wrong, right = sums["ranks"]
    rows, pairs = wrong.sum() + right.sum(), wrong.sum() * right.sum()
    ordered_pairs = (right * (wrong.cumsum() - wrong / 2)).sum()
    timed, total, squares, errors = sums.get("time", np.zeros(4))
    spread = squares - total**2 / timed if timed else 0.0
    return {
        "auc": float(ordered_pairs / pairs) if pairs else None,
        "log_loss": float(sums["log_loss"][0] / rows) if rows else None,
        "rmse": float(np.sqrt(errors / timed)) if timed else None,
        "r2": float(1 - errors / spread) if spread > 1e-10 * squares else None,
        "test_rows": int(rows),
    }

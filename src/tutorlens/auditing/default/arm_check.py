"""Each arm's accuracy as the other arms predict it: a test of extrapolation with a known answer.

The knowledge regression is fitted without the arm, and predicts the arm's own questions from its
own histories. Item ratings are shared, as they would be for any policy that the audit judges. The
range allows the least model error that a finding would.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tutorlens.auditing.default.checks import HeldOut, spread_rows
from tutorlens.learners.knowledge import learning_spread
from tutorlens.learners.regression import fit_regression
from tutorlens.learners.timeline import Codes
from tutorlens.policies.rewards import REWARDS

_ROWS_OF_A_HALF = 15_000
_LEAST_ROWS = 200


def arms_from_the_others(
    halves: Sequence[HeldOut], asked_as: Codes, arm: Codes, names: Sequence[str]
) -> list[dict[str, Any]]:
    if not names:
        return []
    line, knowledge = halves[0].history.timeline, halves[0].fold.knowledge
    parts = [spread_rows(half.among & line.practice, _ROWS_OF_A_HALF) for half in halves]
    features = np.vstack(
        [
            half.history.table(rows, line.item[rows, None])[:, 0]
            for half, rows in zip(halves, parts, strict=True)
        ]
    )
    rows = np.concatenate(parts)
    item, correct, guess = (
        line.item[rows],
        line.correct[rows],
        knowledge.formats.guess[asked_as[rows]],
    )
    design, _ = knowledge.predict(features, item, asked_as[rows])
    checks = []
    for place, name in enumerate(names):
        own = arm[rows] == place
        if min(own.sum(), (~own).sum()) < _LEAST_ROWS:
            continue
        regression = fit_regression(
            design[~own],
            item[~own],
            correct[~own],
            spread=learning_spread(design, knowledge.formats),
            items=halves[0].history.items,
            bounded=True,
            guess=guess[~own],
            rng=np.random.default_rng(0),
        )
        mean, slope = regression.link.mean_and_slope(
            regression.linear(design[own], item[own]), guess[own]
        )
        errors = regression.errors(design[own], item[own, None], slope[:, None])
        variance = np.mean(errors**2) + np.sum(mean * (1 - mean))
        allowed = REWARDS["correct"].model_error * correct.std()
        estimate, margin = float(mean.mean()), float(1.96 * np.sqrt(variance) / own.sum() + allowed)
        checks.append(
            {
                "arm": name,
                "rows": int(own.sum()),
                "actual": float(correct[own].mean()),
                "estimate": estimate,
                "low": estimate - margin,
                "high": estimate + margin,
            }
        )
    return checks

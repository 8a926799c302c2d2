"""The horizon estimators against Jiang and Li's recursion, written plainly."""

import numpy as np
import pytest

from tutorlens.auditing.horizon import horizon_sums, horizon_table, path_weights
from tutorlens.auditing.scores import Outcome, RewardScores, RowScores


@pytest.mark.parametrize("horizon", [1, 2, 4])
def test_estimators_equal_their_recursions(horizon):
    rng = np.random.default_rng(horizon)
    learner = np.sort(rng.integers(0, 12, 60)).astype(np.uint64)
    weight, reward, fitted, direct = rng.random((4, 60)) * [[2], [1], [1], [1]]
    rewards = {"r": RewardScores(Outcome(reward, fitted, direct[None]))}
    scores = RowScores(np.arange(60), learner, np.arange(60), weight[None], rewards)

    totals, answers = {"pdis": 0, "sequential_dr": 0}, 0
    for start in range(60):
        path = [
            row for row in range(start, min(start + horizon, 60)) if learner[row] == learner[start]
        ]
        sampled = robust = 0
        for later, row in enumerate(reversed(path)):
            sampled = weight[row] * (reward[row] + sampled)
            of_state, of_action = (later + 1) * direct[row], fitted[row] + later * direct[row]
            robust = of_state + weight[row] * (reward[row] + robust - of_action)
        totals["pdis"] += sampled
        totals["sequential_dr"] += robust
        answers += len(path)
    table = horizon_table(horizon_sums(scores, horizon), path_weights(scores, horizon), ["policy"])
    values = {one["estimator"]: one["value"] for one in table if one["horizon"] == horizon}
    assert values == pytest.approx({name: total / answers for name, total in totals.items()})

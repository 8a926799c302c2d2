"""Each reward on a log small enough to check by eye."""

import numpy as np
import polars as pl
import pytest

import tutorlens
from tutorlens.model.sequences import Sequences
from tutorlens.policies.rewards import RewardInputs, reward_of

NAN = np.nan
LOG = pl.DataFrame(
    [
        ("ann", "a", False, 0, 5.0, False, 2.0),
        ("ann", "b", True, 60, 30.0, True, 0.0),
        ("ann", "a", True, 120, 10.0, False, None),
        ("ann", "b", False, 9000, None, True, 1.0),
        ("bo", "a", True, 100, 1.0, True, 3.0),
        ("bo", "b", True, 19_000, 4.0, False, 0.0),
        ("bo", "b", True, 19_100, 4.0, False, 0.0),
    ],
    schema=["learner", "item", "correct", "time", "response_time", "probe", "stars"],
    orient="row",
).with_columns(pl.col("time") + 1_700_000_000)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("correct", [0, 1, 1, 0, 1, 1, 1]),
        ("log_time", np.log([5001, 30001, 10001, NAN, 1001, 4001, 4001])),
        ("score", [0, 0, 0.5, NAN, 0.95, 0.8, 0.8]),
        ("next_correct", [1, 0, NAN, NAN, NAN, 1, NAN]),
        ("next_probe", [1, 0, 0, NAN, NAN, NAN, NAN]),
        ("continued", [1, 1, 0, 0, 0, NAN, NAN]),
        ("stars", [2, 0, NAN, 1, 3, 0, 0]),
    ],
)
def test_reward(name, expected):
    log = tutorlens.read_log(LOG)
    line = Sequences.of(log)
    observed = reward_of(name, {"stars"}).observe(RewardInputs(log, line, line.time.max(), 20))
    assert observed == pytest.approx(np.array(expected, float), nan_ok=True)

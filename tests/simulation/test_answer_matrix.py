import runpy
from pathlib import Path

import numpy as np
import polars as pl
import pytest

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "answer_matrix.py"))


def test_exact_values_equal_a_plain_mean_over_unanswered_items():
    chance = np.random.default_rng(0)
    table = pl.DataFrame(
        [
            (f"u{who}", f"q{what}", int(chance.random() < what / 9), int(chance.integers(8)))
            for who in range(30)
            for what in range(9)
        ],
        ["learner", "item", "correct", "response_time"],
        orient="row",
    )
    exam = BENCHMARK["ask_adaptively"](BENCHMARK["read_matrix"](table), questions=4)
    frame = exam.frame.with_row_index("row")
    assert frame.n_unique(["learner", "item"]) == 120

    asked_at = frame.select("learner", "item", asked="row")
    left = (
        frame.select("row", "learner")
        .join(table.join(asked_at, on=["learner", "item"], how="left"), on="learner")
        .filter(pl.col("asked").is_null() | (pl.col("asked") >= pl.col("row")))
        .with_columns(policy=pl.lit("listed"), probability=1 / pl.len().over("row"))
    )
    timed = left.filter(pl.col("response_time") > 0)
    log_times = np.log1p(1000 * timed["response_time"].to_numpy())
    expected = {
        "correct": np.average(left["correct"], weights=left["probability"]),
        "log_time": np.average(log_times, weights=timed["probability"]),
    }
    truth = exam.truth(choices=left)
    assert truth["value"].to_list() == pytest.approx([expected[name] for name in truth["reward"]])
    assert truth["deployed"][0] == pytest.approx(frame["correct"].mean())

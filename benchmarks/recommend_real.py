"""Forecast real people's post-test for a spacing that the model never saw.

    python -m benchmarks.recommend_real --data FOLDER

FOLDER holds statistics-cloze.csv.gz. For each band of practice gaps, the model is fitted without
the learner-concept pairs in it. Their logged questions are then rolled forward with answers drawn
from the model, and the forecast is of each pair's first post-test answer.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

import tutorlens
from benchmarks.seeds import print_table
from tutorlens.model.fitting import fit_forms
from tutorlens.model.sequences import Sequences

BANDS = ((0, 30), (30, 120), (120, 400), (400, np.inf))
PAIR = ["learner", "concept"]


def forecast(model, rows, hidden, targets, rng):
    """Each pair's answers are drawn in turn, so that none of its real ones is used."""
    pair = pl.DataFrame({"learner": rows.learner, "concept": rows.paths[rows.item, 2]})
    turn = pair.select(pl.int_range(pl.len()).over(PAIR)).to_series().to_numpy()
    correct = np.where(hidden, 0.0, rows.correct)
    # A first pass leaves only guesses in later rows, and the second draws them with those in view.
    for at in [*range(turn[targets].max() + 1)] * 2:
        chances = model.replay(replace(rows, correct=correct)).chances
        drawn = hidden & (turn == at)
        correct[drawn] = rng.random(drawn.sum()) < chances[drawn]
    return model.replay(replace(rows, correct=correct)).chances[targets].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    file = parser.parse_args().data / "statistics-cloze.csv.gz"
    log = tutorlens.read_log(file, test={"phase": "Posttest"})
    rows, practice, table = Sequences.of(log), pl.col("role") == "practice", []
    gap, first = log.answers.select(
        gap=pl.col("time").filter(practice).diff().median().over(PAIR),
        first=~practice & ((~practice).cum_sum().over(PAIR) == 1),
    )
    for low, high in BANDS:
        hidden = ((gap >= low) & (gap < high)).fill_null(False).to_numpy()
        targets, rng = hidden & first.to_numpy(), np.random.default_rng(0)
        forms = fit_forms(rows.take(~hidden), log.learner_hashes(0), corrected=False).forms
        said = sum(one.share * forecast(one, rows, hidden, targets, rng) for one in forms)
        actual = rows.correct[targets].mean()
        table.append((f"{low} to {high} s", int(targets.sum()), said, actual, said - actual))
    columns = ["median gap", "pairs", "forecast", "actual", "error"]
    print_table("Post-test (target: within 0.04)", pl.DataFrame(table, columns, orient="row"))


if __name__ == "__main__":
    main()

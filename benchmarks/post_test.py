"""How well the knowledge model predicts a real post-test from practice alone.

    python -m benchmarks.post_test --data FOLDER

FOLDER holds statistics-cloze.csv.gz. The target is each held-out learner's first post-test answer
for each concept. The models are the audit's own, each fitted on the other half of the learners.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

import tutorlens
from benchmarks.seeds import print_table
from tutorlens.auditing.census import take_census
from tutorlens.auditing.default.method import HALVES, DefaultMethod
from tutorlens.auditing.settings import Settings, make_plan
from tutorlens.learners.knowledge import calibration_by_delay


def predictions(log):
    settings = Settings(**tutorlens.audit(log, policies="uniform", rewards="correct").settings)
    plan = make_plan(settings, take_census(log))
    method, (topic,) = DefaultMethod.from_sample(plan, log), plan.census.item_names
    prepared = method.prepare(log)
    models = method.fit(log, prepared, topic, plan.census.item_names[topic])

    # Each target gets a learner of its own: that learner's practice, and then the one question.
    answers = log.answers.with_columns(half=prepared.half[log.codes("learner")])
    practice, tests = (answers.filter(role=role) for role in ("practice", "test"))
    targets = tests.unique(["learner", "concept"], keep="first", maintain_order=True)
    practised = practice.group_by("learner", "concept").agg(seen=pl.col("time").max())
    targets = targets.join(practised, on=["learner", "concept"], how="left", maintain_order="left")
    targets = targets.with_row_index("copy_of")
    copies = pl.concat(
        [practice.join(targets["learner", "copy_of"], on="learner"), targets], how="diagonal"
    )
    copies = copies.sort("copy_of", "time", "row")
    names = pl.Enum([f"{number:06}" for number in range(targets.height)])
    alone = replace(
        log,
        answers=copies.with_columns(learner=pl.col("copy_of").cast(str).str.zfill(6).cast(names)),
        extra=pl.DataFrame(),
    )
    prepared = method.prepare(alone)
    line, chance = prepared.lines[topic], np.empty(targets.height)
    for half in HALVES:
        own = targets["half"].to_numpy() != half
        rows = np.flatnonzero(~line.practice)[own]
        history = models.circumstances.history(
            alone, line, models.ratings[half], prepared.skill[half]
        )
        features = history.table(rows, line.item[rows, None])[:, 0]
        chance[own] = models.folds[half].knowledge.predict(features, line.item[rows])[1].mean
    means = tests.group_by("item", half=1 - pl.col("half")).agg(item_mean=pl.col("correct").mean())
    return targets.with_columns(chance=chance).join(means, on=["item", "half"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    file = parser.parse_args().data / "statistics-cloze.csv.gz"
    table = predictions(tutorlens.read_log(file, test={"phase": "Posttest"}))

    def log_loss(column):
        chance = pl.col(column).clip(0.01, 0.99)
        return -pl.when("correct").then(chance).otherwise(1 - chance).log().mean()

    figures = table.select(
        answers=pl.len(), knowledge_model=log_loss("chance"), item_means=log_loss("item_mean")
    )
    print_table("Log-loss (target: at most 0.51)", figures)
    gap = (table["time"] - table["seen"]).to_numpy()
    by_delay = calibration_by_delay(gap, table["chance"].to_numpy(), table["correct"].to_numpy())
    print_table("Calibration by the time since the concept was practised", pl.DataFrame(by_delay))


if __name__ == "__main__":
    main()

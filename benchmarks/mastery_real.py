"""Mastery rules on public logs: questions saved in tests, and a real exam cut by a streak.

python -m benchmarks.mastery_real --data FOLDER [--repeats N] [--logs N] [--only saved|cut]

FOLDER holds licensure-exam.csv.gz (Cizek and Wollack 2016, from the R package LNIRT) and
statistics-cloze.csv.gz (Pavlik and Eglington, from the R package LKT).
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.mastery_errors import CAP, HEADER, judged, row, summary
from tutorlens import mastery, read_log

CASES = {
    "Licensure, accuracy": ("licensure-exam.csv.gz", None),
    "Licensure, score in 120 s": ("licensure-exam.csv.gz", 120),
    "Cloze, accuracy": ("statistics-cloze.csv.gz", None),
    "Cloze, score in 20 s": ("statistics-cloze.csv.gz", 20),
}
EXAM_STANDARD = 0.73
"""The median candidate's accuracy."""


def saved_row(name, result):
    rules = {one["rule"]: one for one in result["summary"]}
    streak, standard = result["best_streak"], result["standard"]
    ours, sprt = (rules[rule]["questions_at_streak_error"] for rule in ("default", "sprt"))
    lengths = " / ".join(
        f"{one:.1f}" if one else "never" for one in (streak["questions"], sprt, ours)
    )
    ratio = f"{ours / streak['questions']:.2f}" if ours else "none"
    return (
        f"| {name} ({standard['accuracy'] or standard['score']:.2f}) | {streak['error']:.3f} "
        f"| {lengths} | {ratio} |"
    )


def cut_trial(exam, seed, shuffled):
    """Fit to half of the candidates, cut by three in a row, and judge the rest by all answers."""
    rng = np.random.default_rng(seed)
    if shuffled:
        exam = exam.with_columns(turn=rng.random(exam.height)).sort("learner", "turn").drop("turn")
    half = pl.Series(rng.random(exam["learner"].max() + 1) < 0.5).gather(exam["learner"])
    third = pl.col("correct").cast(int).rolling_sum(3).fill_null(0).eq(3)
    cut = exam.filter(half).filter((third.cum_sum() - third).over("learner") == 0)
    fitted = mastery.fit(cut, accuracy=EXAM_STANDARD, practice=False, seed=seed)
    level = exam.group_by("learner").agg(pl.mean("correct")).sort("learner")["correct"].to_numpy()
    gap = np.tile(level[:, None] - EXAM_STANDARD, CAP)
    return judged(fitted.rule, exam.filter(~half), gap) | {"stated": fitted.to_dict()["topics"][0]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--repeats", type=int, default=4, help="splits into folds")
    parser.add_argument("--logs", type=int, default=10, help="halves of the exam to cut")
    parser.add_argument("--first-seed", type=int, default=101)
    parser.add_argument("--only", choices=("saved", "cut"))
    options = parser.parse_args()
    if options.only != "cut":
        print(
            "| Log, mastery of (standard) | Best streak's error "
            "| Questions at that error: streak / sequential test / weighted evidence "
            "| Over the streak's (target 0.4) |\n|---|--:|--:|--:|"
        )
        for name, (file, limit) in CASES.items():
            result = mastery.compare(
                options.data / file,
                time_limit=limit,
                median=True,
                labels="later",
                practice=False,
                repeats=options.repeats,
            )
            print(saved_row(name, result.to_dict()), flush=True)
    if options.only != "saved":
        answers = read_log(options.data / "licensure-exam.csv.gz").answers
        learner = pl.col("learner").to_physical().cast(int)
        exam = answers.select(learner, pl.col("item").cast(str), "correct", "response_time")
        print(HEADER)
        for name, shuffled in (("as sat", False), ("in random orders", True)):
            seeds = range(options.first_seed, options.first_seed + options.logs)
            trials = [cut_trial(exam, seed, shuffled) for seed in seeds]
            print(row(f"Licensure, {name}", trials), summary(trials, 0.05), sep="\n", flush=True)


if __name__ == "__main__":
    main()

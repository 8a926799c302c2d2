"""How often the audit is right, on simulated tutors and on real people's answers.

    python -m benchmarks.audit_accuracy [--quick] [--data FOLDER]

FOLDER holds licensure-exam.csv.gz. Without it, only simulated learners are used.
"""

import argparse
from pathlib import Path

import polars as pl

import tutorlens
from benchmarks import seeds
from benchmarks.answer_matrix import ask_adaptively, read_matrix
from benchmarks.judging import (
    ERROR,
    HALF_WIDTH,
    HELD,
    NATIVE,
    WRONG,
    beside_truth,
    ranking_choices,
    summary,
)

TUTORS = ("random", "softmax", "argmax", "geography")
KINDS = ("gradual", "all-or-nothing", "clusters", "erratic")
ITEMS = (20, 39, 60, 100, 30)
REWARDS = ["correct", "log_time"]


def _simulated(tutor, seed):
    kind, items = KINDS[seed % len(KINDS)], ITEMS[seed % len(ITEMS)]
    simulation = tutorlens.simulate(
        tutor=tutor, learners=kind, rows=100_000, items=items, seed=seed
    )
    return simulation, {"tutor": tutor, "learners": kind, "items": items, "seed": seed}


def _judged(world, log, method, labels):
    # The paper's method is judged on uniform alone, whose truth needs no choices.
    paper = method == "paper"
    options = {"policies": "uniform", "rewards": "correct"} if paper else {"rewards": REWARDS}
    result = tutorlens.audit(log, method=method, choices=not paper, **options)
    truth = world.truth(policies=NATIVE, choices=None if paper else ranking_choices(result))
    return beside_truth(result, truth, top1=result.topics[0]["choice_model"]["top1"], **labels)


def default_trial(tutor, seed):
    simulation, labels = _simulated(tutor, seed)
    return _judged(simulation, simulation.log, "default", labels)


def paper_trial(tutor, seed):
    simulation, labels = _simulated(tutor, seed)
    return _judged(simulation, simulation.log, "paper", labels)


def licensure_trial(tutor, seed, *, file):
    exam = ask_adaptively(read_matrix(file), tutor=tutor, seed=seed)
    return _judged(exam, exam.frame, "default", {"tutor": tutor, "seed": seed})


def headline(findings):
    uniform = pl.col("policy") == "uniform"
    return (
        findings.group_by("reward", "tutor", maintain_order=True)
        .agg(
            pl.col("seed").n_unique().alias("logs"),
            ERROR.filter(uniform).mean().alias("error, uniform"),
            ERROR.filter(pl.col("policy") == "least-practised")
            .mean()
            .alias("error, least-practised"),
            HELD.mean().alias("held"),
            WRONG.mean().alias("wrong"),
            HALF_WIDTH.filter(uniform).mean().alias("half-width, uniform"),
            pl.col("top1").filter(pl.col("items") == 39).mean().alias("top-1, 39 items")
            if "items" in findings.columns
            else pl.col("top1").mean(),
        )
        .sort("reward", maintain_order=True)
    )


def against_the_paper(default, paper):
    both = paper.select("tutor", "seed", "true", paper=ERROR).join(
        default.filter(policy="uniform", reward="correct").select("tutor", "seed", default=ERROR),
        on=["tutor", "seed"],
    )
    large = both.filter(pl.col("true").abs() > 0.03).group_by("tutor")
    means = large.agg(pl.len().alias("logs"), pl.col("default", "paper").mean()).sort("tutor")
    return means.with_columns(ratio=pl.col("default") / pl.col("paper"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    seeds.add_options(parser, logs=100, quick=10)
    parser.add_argument("--data", type=Path)
    options = parser.parse_args()
    numbers = range(options.first_seed, options.first_seed + options.logs)
    cases = [(tutor, seed) for seed in numbers for tutor in TUTORS]
    paper = seeds.run_trials(paper_trial, cases, options)
    default = seeds.run_trials(default_trial, cases, options)
    seeds.print_table("The default method", headline(default))
    seeds.print_table("The paper's method", headline(paper))
    seeds.print_table(
        "Uniform's error where the true lift passes 0.03", against_the_paper(default, paper)
    )
    seeds.print_table("By policy", summary(default, "reward", "policy"))
    seeds.print_table("By kind of learner", summary(default, "reward", "learners"))
    seeds.print_table(
        "The least held", summary(default, "reward", "tutor", "policy").sort("held").head(4)
    )
    if options.data:
        cases = [(tutor, seed) for seed in numbers[:20] for tutor in ("softmax", "argmax")]
        real = seeds.run_trials(
            licensure_trial, cases, options, file=options.data / "licensure-exam.csv.gz"
        )
        seeds.print_table("Real answers", headline(real))
        seeds.print_table("Real answers, by policy", summary(real, "reward", "policy"))


if __name__ == "__main__":
    main()

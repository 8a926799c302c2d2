"""Run recommended policies live on simulated learners: `python -m benchmarks.recommend`.

Each case is a kind of memory under a tutor. 1,500 learners write the log, and new learners are
then taught through `choose` and `step`. Their log gives a second round. The search and the range
were tuned on `DEVELOPMENT`, with other seeds; run `HELD_OUT` only to report it.
"""

import argparse
from functools import partial

import polars as pl

import tutorlens
from benchmarks import seeds
from benchmarks.recommend_teaching import Live, PyFsrs, Today, teach, tuned_on_the_truth

DEVELOPMENT = ("gradual", "echo", "decaying-traces")
HELD_OUT = ("growing-stability", "interference")
NOBODY_LEARNS = ("fading-boost",)
TUTORS = ("random", "leitner", "argmax")
LOGGED, TAUGHT = 1500, 500


def simulation(memory, tutor, seed):
    """Mostly new material. The seed fixes the items, whatever the tutor."""
    concepts = memory == "interference"
    return tutorlens.simulate(
        tutor=tutor,
        learners=memory,
        items=60,
        rows=4000,
        difficulty=2,
        concepts=concepts,
        seed=seed,
    )


def known(world, teacher):
    """Of the same people each time, who are not those of any log."""
    return float(teach(world, teacher, TAUGHT, seed=2).known().mean())


def rivals(memory, seed):
    world = simulation(memory, "random", seed)
    tuned, fsrs = known(world, tuned_on_the_truth(world)), known(world, PyFsrs)
    return [{"memory": memory, "seed": seed, "fsrs": fsrs, "tuned": tuned}]


def live(memory, tutor, seed, rounds):
    world, records = simulation(memory, tutor, seed), []
    teacher, today = Today, known(world, Today)
    before = today
    for done in range(rounds if memory not in NOBODY_LEARNS else 1):
        result = tutorlens.recommend(teach(world, teacher, LOGGED, seed=10 + done).log())
        teacher = partial(Live, result.policy)
        said, after = result.finding(), known(world, teacher)
        case = {"memory": memory, "tutor": tutor, "seed": seed, "round": done + 1, "today": today}
        forecast = {key: said[key] for key in ("lift", "lift_low", "lift_high", "verdict")}
        records.append(case | {"live": after, "live_lift": after - before} | forecast)
        before = after
    return records


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    seeds.add_options(parser, logs=3, quick=1)
    parser.add_argument("--memories", nargs="+", default=[*DEVELOPMENT, *HELD_OUT, *NOBODY_LEARNS])
    parser.add_argument("--tutors", nargs="+", default=TUTORS)
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    numbers = range(100 + options.first_seed, 100 + options.first_seed + options.logs)
    worlds = [(memory, seed) for memory in options.memories for seed in numbers]
    cases = [(one, tutor, seed, options.rounds) for one, seed in worlds for tutor in options.tutors]
    runs = seeds.run_trials(live, cases, options)
    others = seeds.run_trials(
        rivals, [one for one in worlds if one[0] not in NOBODY_LEARNS], options
    )
    runs = runs.join(others, on=["memory", "seed"], how="left", maintain_order="left")
    seeds.print_table("Items known of 60, a week later", runs.drop("seed"))

    column = pl.col
    half = pl.when(column("memory").is_in(HELD_OUT)).then(pl.lit("held out"))
    half = half.when(column("memory").is_in(NOBODY_LEARNS)).then(pl.lit("nobody learns"))
    summary = runs.group_by(
        "round", half=half.otherwise(pl.lit("development")), maintain_order=True
    )
    summary = summary.agg(
        runs=pl.len(),
        over_today=(column("live") / column("today") - 1).mean(),
        over_fsrs=(column("live") / column("fsrs") - 1).mean(),
        tuned_over_fsrs=(column("tuned") / column("fsrs") - 1).mean(),
        gap_closed=(column("live") - column("today")).sum()
        / (column("tuned") - column("today")).sum(),
        harmed=(column("live") < 0.98 * column("today")).sum(),
        held=column("live_lift").is_between(column("lift_low"), column("lift_high")).sum(),
        higher=(column("verdict") == "higher").sum(),
    )
    seeds.print_table("Summary", summary)


if __name__ == "__main__":
    main()

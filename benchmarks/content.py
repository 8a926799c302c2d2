"""`content` on faults planted in real logs, and on sound simulated ones.

python -m benchmarks.content planted --data FOLDER [--logs 3] [--seed 100]
python -m benchmarks.content sound [--logs 3] [--seed 100] [--half development|held-out]
python -m benchmarks.content streak [--logs 2] [--seed 100]
python -m benchmarks.content speed --data FOLDER

FOLDER holds the public logs of `REAL`. Every run fits its own model, faults and all.
"""

import argparse
import time
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit, logit

import tutorlens
from benchmarks import families
from tutorlens.log.times import EPOCH
from tutorlens.model.modelling import model_for

REAL = {
    "pisa-2018.csv": {"learner": "ID", "correct": "y"},
    "flashcard-experiment.csv.gz": None,
    "statistics-cloze.csv.gz": None,
    "licensure-exam.csv.gz": None,
    "statics-2011.csv.gz": None,
    "assistments-2009.csv.gz": None,
}
KINDS = ("miskeyed", "uninformative", "unanswerable", "trivial", "slow", "changed")
ALARMS = ("miskeyed", "uninformative", "unanswerable", "changed")
LEARNING = ("gradual", "erratic", "all-or-nothing", "clusters", "growing-stability")
JUMP = 1.5


def plant(log, rng, most=6):
    """The answers with a fault in up to a sixth of the items that 100 learners met, and which."""
    frame = log.answers.drop("row").cast({"topic": str, "item": str})
    frame = frame.with_columns(pl.col("correct").cast(pl.Float64))
    asked = frame.drop_nulls("correct").group_by("topic", "item")
    large = asked.agg(pl.col("learner").n_unique()).filter(pl.col("learner") >= 100)
    items = large.sort("topic", "item").select("topic", "item").rows()
    dated = log.has("time") and frame["time"].median() > EPOCH[0]
    possible = {"slow": log.has("response_time"), "changed": dated}
    kinds = [str(kind) for kind in rng.permutation(KINDS) if possible.get(kind, True)]
    count = min(len(items) // 6, most * len(kinds))
    chosen = rng.choice(len(items), count, replace=False)
    planted = {items[at]: kinds[turn % len(kinds)] for turn, at in enumerate(chosen)}

    correct, factor = frame["correct"].to_numpy(writable=True), np.ones(frame.height)
    for (topic, item), kind in planted.items():
        own = (frame["topic"] == topic) & (frame["item"] == item) & frame["correct"].is_not_null()
        rows = np.flatnonzero(own)
        if kind == "miskeyed":
            correct[rows] = 1 - correct[rows]
        elif kind == "uninformative":
            correct[rows] = rng.random(len(rows)) < 0.5
        elif kind in ("unanswerable", "trivial"):
            rare = rng.permutation(len(rows)) < int(rng.uniform(0, 0.02) * len(rows))
            correct[rows] = rare == (kind == "unanswerable")
        elif kind == "slow":
            factor[rows] = 3
        else:
            times = frame["time"].to_numpy()[rows]
            late = rows[times > np.quantile(times, rng.uniform(0.3, 0.7))]
            rate = correct[late].mean()
            correct[late] *= rng.random(len(late)) < expit(logit(rate) - JUMP) / rate
    frame = frame.with_columns(pl.Series("correct", correct, nan_to_null=True).cast(pl.Int8))
    if log.has("response_time"):
        frame = frame.with_columns(pl.col("response_time") * factor)
    return frame, planted


def planted(options):
    print(f"| Log | {' | '.join(KINDS)} |\n|---|{'--:|' * len(KINDS)}")
    totals = Counter()
    for name, columns in REAL.items():
        if options.only and name.split("-")[0] not in options.only:
            continue
        log, counts = tutorlens.read_log(options.data / name, columns=columns), Counter()
        for seed in range(options.seed, options.seed + options.logs):
            frame, faults = plant(log, np.random.default_rng(seed))
            result = tutorlens.content(frame, reading={"response_unit": "s"})
            flags = {(flag.topic, flag.item, flag.kind) for flag in result.flags}
            for (topic, item), kind in faults.items():
                counts[kind] += 1
                counts[kind, "found"] += (topic, item, kind) in flags
                counts[kind, "any"] += any((topic, item, one) in flags for one in KINDS)
                if options.misses and (topic, item, kind) not in flags:
                    print(kind, result.items.filter(topic=topic, item=item).row(0))
        totals += counts
        print(_found(name, counts, "found"), flush=True)
    print(_found("All", totals, "found"), _found("All, under any kind", totals, "any"), sep="\n")


def _found(name, counts, how):
    cells = (f"{counts[kind, how]} of {counts[kind]}" if counts[kind] else "" for kind in KINDS)
    return f"| {name} | {' | '.join(cells)} |"


def item_total(log):
    """Each item's correlation of first answers with the learner's share right on other items."""
    correct = pl.col("correct")
    first = log.answers.drop_nulls("correct").unique(["learner", "topic", "item"], keep="first")
    rest = (correct.sum().over("learner") - correct) / (pl.len().over("learner") - 1)
    first = first.with_columns(correct.cast(pl.Float64), rest=rest.fill_nan(None)).drop_nulls(
        "rest"
    )
    items = first.group_by("topic", "item").agg(pl.len(), r=pl.corr("correct", "rest"))
    return items.filter(pl.col("len") >= 30)["r"].drop_nans()


def sound(options):
    halves = {"development": families.DEVELOPMENT, "held-out": families.SECOND}
    print("| Family | Logs | Clean: ours | Item-total >= 0 | >= 0.1 | Our flags |")
    print("|---|--:|--:|--:|--:|---|")
    for half in [options.half] if options.half else halves:
        total, every = np.zeros(4, int), Counter()
        for name in halves[half]:
            clean, kinds = np.zeros(4, int), Counter()
            for seed in range(options.seed, options.seed + options.logs):
                log = families.simulate_family(name, seed=seed, learning=not options.still).log
                result = tutorlens.content(log)
                found, plain = Counter(flag.kind for flag in result.flags), item_total(log)
                quiet = not any(found[kind] for kind in ALARMS)
                clean += [1, quiet, (plain >= 0).all(), (plain >= 0.1).all()]
                kinds += found
                for flag in result.flags:
                    if options.misses and flag.kind in (*ALARMS, "no_learning"):
                        print(flag.item, flag.kind, dict(flag.evidence))
            total, every = total + clean, every + kinds
            print(f"| {name} | {' | '.join(map(str, clean))} | {dict(kinds)} |", flush=True)
        print(f"| All {half} | {' | '.join(map(str, total))} | {dict(every)} |")


def streak(options):
    print("| Learners | Streak | Topics | Learning checked | no_learning |\n|---|--:|--:|--:|--:|")
    for learners in (*LEARNING, "no-learning"):
        for length in (3, 5):
            topics = pl.concat(
                tutorlens.content(
                    tutorlens.simulate(
                        tutor="random",
                        learners=learners,
                        streak=length,
                        topics=10,
                        items=15,
                        rows=60_000,
                        seed=seed,
                    ).log
                ).topics
                for seed in range(options.seed, options.seed + options.logs)
            )
            flagged = topics["flags"].str.contains("no_learning").sum()
            checked = topics["gain_checked"].sum()
            print(
                f"| {learners} | {length} | {topics.height} | {checked} | {flagged} |", flush=True
            )


def speed(options):
    log = tutorlens.read_log(options.data / "assistments-2009.csv.gz")
    tutorlens.content(tutorlens.simulate(rows=3000).log)
    began = time.process_time()
    model_for(log, None, seed=0)
    fitted = time.process_time()
    result = tutorlens.content(log)
    fit, whole = fitted - began, time.process_time() - fitted
    print(f"CPU seconds: the fit {fit:.1f}, content with its fit {whole:.1f} ({whole / fit:.2f}x).")
    print(f"Lines in the terminal: {len(repr(result).splitlines())}.")


def main():
    parts = {part.__name__: part for part in (planted, sound, streak, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--logs", type=int, default=3, help="for each real log or family")
    parser.add_argument("--seed", type=int, default=100, help="those under 100 were for developing")
    parser.add_argument("--half", choices=("development", "held-out"))
    parser.add_argument("--only", nargs="*", help="real logs, by the first word of their names")
    parser.add_argument("--still", action="store_true", help="simulated learners do not learn")
    parser.add_argument("--misses", action="store_true", help="print each miss or false alarm")
    options = parser.parse_args()
    parts[options.part](options)


if __name__ == "__main__":
    main()

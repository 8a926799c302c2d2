"""Time every feature through each interface, on logs of several shapes.

    python -m benchmarks.speed            everything
    python -m benchmarks.speed --shapes   the shapes alone; --quick, at a fifth of the size
    python -m benchmarks.speed --huge     only the default audit of 34 million rows

After the shapes come the benchmarks that time a peer in the same run, the HTTP service among them.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.paper_audit import timed

REWARDS = ["correct", "log_time"]
AUDIT = ["audit", "--reward", "correct", "--reward", "log_time"]
# Rows as a multiple of the base, items in a topic, topics, and learners (None: as simulated).
SHAPES = {
    "small": (0.05, 20, 1, None),
    "base": (1, 40, 1, None),
    "10x rows": (10, 40, 1, None),
    "10x items": (1, 400, 1, None),
    "6x both": (6, 240, 1, None),
    "150 topics": (1, 20, 150, None),
    "20,000 items": (1, 20_000, 1, None),
    "long histories": (1, 40, 1, 80),
}
COMMANDS = {
    "check": ["check"],
    "audit": AUDIT,
    "audit, every reward": ["audit"],
    "audit, paper": ["audit", "--method", "paper"],
    "mastery fit": ["mastery", "fit", "--accuracy", "0.65", "-o", "{rule}"],
    "mastery apply": ["mastery", "apply", "{rule}"],
    "mastery compare": ["mastery", "compare", "--median"],
    "model fit": ["model", "fit", "-o", "{rule}.model"],
    "model predict": ["model", "predict", "{rule}.model"],
    "content": ["content"],
    "experiment plan": ["experiment", "plan", "--effect", "0.03"],
    "recommend": ["recommend"],
    "review": ["review", "-o", "{rule}.review"],
}


def write_log(path, rows, items, topics, learners, seed):
    import polars as pl

    import tutorlens

    frame = tutorlens.simulate(
        tutor="geography", rows=rows, items=items, topics=topics, seed=seed
    ).frame
    if learners:
        frame = frame.with_columns(pl.col("learner").to_physical() % learners).drop("arm")
    frame.write_parquet(path)


def python_seconds(path, warm_up, rule):
    """Each feature on a log that is already read, after one run on another has loaded the code."""
    import tutorlens
    from tutorlens import mastery

    features = {
        "check": tutorlens.check,
        "audit": lambda log: tutorlens.audit(log, rewards=REWARDS),
        "audit, every reward": tutorlens.audit,
        "audit, paper": lambda log: tutorlens.audit(log, method="paper"),
        "mastery fit": lambda log: mastery.fit(log, accuracy=0.65).save(rule),
        "mastery apply": lambda log: mastery.apply(mastery.load_rule(rule), log),
        "mastery compare": lambda log: mastery.compare(log, median=True),
        "model fit": lambda log: tutorlens.model.fit(log).save(f"{rule}.model"),
        "model predict": lambda log: tutorlens.model.predict(f"{rule}.model", log),
        "content": tutorlens.content,
        "experiment plan": lambda log: tutorlens.experiment.plan(log, effect=0.03),
        "recommend": tutorlens.recommend,
        "review": lambda log: tutorlens.review(log, f"{rule}.review"),
    }
    seconds = {}
    for log in map(tutorlens.read_log, (warm_up, path)):
        for name, feature in features.items():
            start = time.perf_counter()
            try:
                feature(log)
                seconds[name] = time.perf_counter() - start
            except tutorlens.InputError:
                seconds[name] = None
    return seconds


def elsewhere(job, *arguments):
    """A child's peak memory starts from its parent's, so this process stays small."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def time_shapes(folder, base, seed, shapes):
    rule, warm_up, cells, peaks = folder / "rule.json", folder / "warm.parquet", {}, []
    elsewhere(write_log, warm_up, 5000, 20, 1, None, seed + 1)
    for shape in shapes:
        multiple, *rest = SHAPES[shape]
        log = folder / "log.parquet"
        elsewhere(write_log, log, max(int(multiple * base), 5000), *rest, seed)
        in_python, peak = elsewhere(python_seconds, log, warm_up, rule), 0
        for name, words in COMMANDS.items():
            if in_python[name] is None:
                cells[name, shape] = "refused"
                continue
            run = timed("tutorlens", *(word.format(rule=rule) for word in words), log, "--json")
            cells[name, shape] = f"{in_python[name]:.2f} / {run.seconds:.1f}"
            peak = max(peak, run.gigabytes)
        peaks.append(f"{peak:.2f}")
    print(f"| Seconds, Python / command | {' | '.join(shapes)} |\n|---{'|---' * len(shapes)}|")
    for name in COMMANDS:
        print(f"| {name} | {' | '.join(cells[name, shape] for shape in shapes)} |")
    print(f"| Peak GB, any command | {' | '.join(peaks)} |\n\nThe base is {base:,} rows.")
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "tutorlens", "--help"], capture_output=True, check=True)
    print(f"--help takes {time.perf_counter() - start:.2f} s (target 0.3).", flush=True)


def time_huge(folder, seed):
    log = folder / "huge.parquet"
    elsewhere(write_log, log, 34_000_000, [39, 20, 51, 23, 107], None, None, seed)
    run = timed("tutorlens", *AUDIT, log, "--json")
    rows = run.output["log"]["rows"]
    print(f"{rows:,} rows: {run.seconds:.0f} s, peak {run.gigabytes:.2f} GB (target: under 8).")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    size = parser.add_mutually_exclusive_group()
    for name in ("--quick", "--shapes", "--huge"):
        size.add_argument(name, action="store_true")
    parser.add_argument("--shape", choices=SHAPES, action="append", help="only these")
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--obp-python", help="see benchmarks.estimators_vs_obp")
    parser.add_argument("--pybkt", help="see benchmarks.mastery_speed")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.huge:
            return time_huge(Path(folder), options.seed)
        base = 20_000 if options.quick else 100_000
        time_shapes(Path(folder), base, options.seed, options.shape or list(SHAPES))
    if options.quick or options.shapes:
        return None
    others = [
        ["paper_audit"],
        ["paper_audit", "--size", "paper", "--with-default"],
        ["reading"],
        ["report_speed"],
        ["mastery_paper"],
        ["mastery_speed", *(["--pybkt", options.pybkt] if options.pybkt else [])],
        ["cluster"],
        *(
            [["estimators_vs_obp", "--obp-python", options.obp_python]]
            if options.obp_python
            else []
        ),
    ]
    for module, *words in others:
        print(f"\n{' '.join([module, *words])}\n", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{module}", *words], check=True)
    return None


if __name__ == "__main__":
    main()

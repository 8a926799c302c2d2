"""Time `tutorlens audit --method paper` against the plain pipeline, and check that they agree.

    python -m benchmarks.paper_audit                 one topic of 500,000 rows and 39 items
    python -m benchmarks.paper_audit --size paper    the paper's five topics, 1.67 million rows
    python -m benchmarks.paper_audit --size quick    60,000 rows, to see that it runs

Each command runs in a process of its own, and its time includes start-up and reading the CSV.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

# Each topic's rows and items.
SIZES = {
    "quick": [(60_000, 39)],
    "topic": [(500_000, 39)],
    "paper": [(532_207, 39), (399_277, 20), (264_479, 51), (251_243, 23), (222_373, 107)],
}
# The least speed-up over the plain pipeline, and the most time as a multiple of its LightGBM fits.
TARGETS = {"topic": ("at least 5", "at most 2"), "paper": ("at least 7", "at most 1.5")}
AGREEMENT_TOPICS = [(50_000, 39), (20_000, 20)]


@dataclass(frozen=True)
class Run:
    seconds: float
    gigabytes: float
    output: dict


def write_log(path, topics, seed):
    import polars as pl

    from tutorlens import simulate

    rows, items = zip(*topics, strict=True)
    frame = simulate(tutor="geography", rows=max(rows) * len(rows), items=items, seed=seed).frame
    wanted = pl.Series(rows).gather(frame["topic"].to_physical())
    frame.filter(pl.int_range(pl.len()).over("topic") < wanted).write_csv(path)


def timed(*arguments, **environment):
    start = time.perf_counter()
    command = [sys.executable, "-m", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(command)}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Run(time.perf_counter() - start, peak / 1e9, json.loads(output))


def timing_rows(log, size, cache, with_default):
    audit = ("tutorlens", "audit", log, "--json")
    cold, warm = (timed(*audit, "--method", "paper", NUMBA_CACHE_DIR=cache) for _ in range(2))
    plain = timed("benchmarks.plain_pipeline", log)
    stages = plain.output["seconds"]
    faster, floor = TARGETS.get(size, ("", ""))
    yield "Plain pipeline", f"{plain.seconds:.1f} s", ""
    for name, seconds in stages.items():
        yield f"... of which {name}", f"{seconds:.1f} s", ""
    yield "`--method paper`, warm compile cache", f"{warm.seconds:.1f} s", ""
    yield "... times faster than the plain pipeline", f"{plain.seconds / warm.seconds:.1f}", faster
    yield "... times its LightGBM fits", f"{warm.seconds / stages['LightGBM fits']:.2f}", floor
    yield "... peak memory", f"{warm.gigabytes:.2f} GB", "under 2 GB"
    yield "`--method paper`, cold", f"{cold.seconds:.1f} s", "at most 15 s more"
    if with_default:
        rewards = ("--reward", "correct", "--reward", "log_time")
        _, default = (timed(*audit, *rewards, NUMBA_CACHE_DIR=cache) for _ in range(2))
        yield "Default method, warm", f"{default.seconds:.1f} s", ""
        speed_up = f"{plain.seconds / default.seconds:.1f}"
        yield "... times faster than the plain pipeline", speed_up, "at least 2"
        yield "... peak memory", f"{default.gigabytes:.2f} GB", "under 2 GB"


def agreement_rows(log):
    from benchmarks.paper_agreement import agreement

    found = agreement(log, "topic1")
    yield f"Largest gap in {found.cells} estimates", f"{found.estimate_gap:.1e}", "at most 1e-6"
    yield "Largest gap in the models' checks", f"{max(found.check_gaps.values()):.1e}", ""
    gap = found.objective - found.sklearn_objective
    yield (
        f"Behaviour objective less scikit-learn's {found.sklearn_objective:,.1f}",
        f"{gap:.2f}",
        "at most 0",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", choices=SIZES, default="topic")
    parser.add_argument("--quick", dest="size", action="store_const", const="quick")
    parser.add_argument("--with-default", action="store_true", help="time the default method too")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        timed_log, small_log = Path(folder, "timed.csv"), Path(folder, "small.csv")
        # A child's peak memory starts from its parent's, so this process stays small.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_log, timed_log, SIZES[options.size], options.seed).result()
            pool.submit(write_log, small_log, AGREEMENT_TOPICS, options.seed).result()
        rows = [
            *timing_rows(timed_log, options.size, f"{folder}/cache", options.with_default),
            *agreement_rows(small_log),
        ]
    print(f"| {sum(size for size, _ in SIZES[options.size]):,} rows | Measured | Target |")
    print("|---|---|---|")
    for row in rows:
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()

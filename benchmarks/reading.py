"""Time `check` against Polars' own read of the same file, at the audit paper's size.

    python -m benchmarks.reading                  the table, in about a minute
    python -m benchmarks.reading --rows 34000000 --repeats 1 --only CSV Parquet

Each run is a new process, timed after its imports.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

PAPER_ROWS = 1_670_000
TARGET = 5
ITEMS = np.array([39, 20, 51, 23, 107])
FILES = {
    "CSV": "log.csv",
    "CSV, shuffled": "shuffled.csv",
    "CSV, Slepemapy layout": "slepemapy.csv",
    "Parquet": "log.parquet",
    "JSON Lines": "log.jsonl",
}


def made_up_log(rows: int) -> pl.DataFrame:
    """Sittings of 20 answers in one topic, in order of time, as a server would write them."""
    chance = np.random.default_rng(0)
    sittings = -(-rows // 20)

    def each_sitting(values):
        return np.repeat(values, 20)[:rows]

    topic = each_sitting(chance.integers(0, len(ITEMS), sittings))
    start = each_sitting(chance.integers(0, 80 * 86_400, sittings))
    frame = pl.DataFrame(
        {
            "learner": each_sitting((chance.random(sittings) ** 2 * rows / 70).astype(np.int32)),
            "topic": topic.astype(np.int8),
            "item": (200 * topic + chance.integers(0, ITEMS[topic])).astype(np.int16),
            "correct": (chance.random(rows) < 0.75).astype(np.int8),
            "time": (1_446_600_000 + start + np.arange(rows) % 20 * 9) * 1000,
            "response_time": chance.lognormal(1.5, 0.7, rows).round(3),
            "options": chance.choice(np.array([0, 0, 2, 3, 4, 6], np.int8), rows),
            "direction": chance.random(rows) < 0.5,
        }
    )
    return frame.sort("time").with_columns(
        learner=pl.format("user{}", "learner"),
        topic=pl.format("region {}", "topic"),
        item=pl.format("place{}", "item"),
        time=pl.col("time").cast(pl.Datetime("ms")),
        direction=pl.when("direction").then(pl.lit("t2d")).otherwise(pl.lit("d2t")),
    )


def write(log: pl.DataFrame, path: Path) -> None:
    if path.stem == "shuffled":
        log = log.sample(fraction=1, shuffle=True, seed=0)
    if path.stem == "slepemapy":
        item = pl.col("item").str.strip_prefix("place")
        log = log.select(
            "time",
            "options",
            "direction",
            id=pl.int_range(pl.len()),
            response_time=(pl.col("response_time") * 1000).cast(pl.Int32),
            item_answered_id=pl.when(correct=1).then(item + ".0"),
            item_asked_id=item,
            user_id=pl.col("learner").str.strip_prefix("user"),
            context_name="topic",
            term_type=pl.lit("state"),
        )
    if path.suffix == ".csv":
        log.write_csv(path, datetime_format="%F %T")
    else:
        (log.write_parquet if path.suffix == ".parquet" else log.write_ndjson)(path)


def run_once(job: str, path: Path) -> None:
    from tutorlens import check

    readers = {".csv": pl.read_csv, ".parquet": pl.read_parquet, ".jsonl": pl.read_ndjson}
    wall, cpu = time.perf_counter(), time.process_time()
    if job == "check":
        check(path).to_json()
    else:
        readers[path.suffix](path)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([wall, cpu, peak / (2**30 if sys.platform == "darwin" else 2**20)]))


def in_new_process(*words: object) -> str:
    command = [sys.executable, "-m", "benchmarks.reading", *map(str, words)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=PAPER_ROWS)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=FILES, default=list(FILES))
    parser.add_argument("--job", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.job:
        job, path = given.job[0], Path(given.job[1])
        return write(made_up_log(given.rows), path) if job == "write" else run_once(job, path)
    print(f"{given.rows:,} rows; the best of {given.repeats}.\n")
    print("| File | Polars' read | `check` | Ratio | Target | Ratio of CPU time | Peak memory |")
    print("|---|---|---|---|---|---|---|")
    for kind in given.only:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, FILES[kind])
            in_new_process("--rows", given.rows, "--job", "write", path)
            runs = [
                [json.loads(in_new_process("--job", job, path)) for job in ("polars", "check")]
                for _ in range(given.repeats)
            ]
        theirs, ours = np.min(runs, axis=0)
        print(
            f"| {kind} | {theirs[0]:.2f} s | {ours[0]:.2f} s | {ours[0] / theirs[0]:.1f} "
            f"| at most {TARGET} | {ours[1] / theirs[1]:.1f} | {ours[2]:.1f} GB |",
            flush=True,
        )
    return None


if __name__ == "__main__":
    main()

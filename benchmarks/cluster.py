"""What the audit costs on a Dask cluster: `python -m benchmarks.cluster [--rows N] [--quick]`.

A scheduler and two workers run on this machine, so the figures are costs, not a speed-up.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import psutil
from distributed import get_task_stream

import tutorlens
from benchmarks.loopback_cluster import LoopbackCluster, loopback_cluster
from tutorlens.log.distributed import spread_log
from tutorlens.workers.cluster import cluster_workers
from tutorlens.workers.tasks import on_each

ITEMS = [20, 40, 60, 80, 107]
FILES = 30
FITTING = ("join_samples", "choose_method", "topics_without_choice", "fit_topic")
SCORING = ("take_census", "sample_of", "prepare", "score_shard", "add_tallies", "describe_topics")


def write_by_date(rows: int, folder: Path) -> None:
    frame = tutorlens.simulate(rows=rows, items=ITEMS, tutor="geography").frame
    frame = frame.cast({pl.selectors.enum(): pl.String})
    folder.mkdir()
    for day, part in enumerate(frame.iter_slices(-(-rows // FILES))):
        part.write_parquet(folder / f"part-{day}.parquet")


def run(*words: object) -> dict[str, Any]:
    """A command's JSON, and what its own process used."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "tutorlens", *map(str, words), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        peak, watched = 0, psutil.Process(process.pid)
        with ThreadPoolExecutor(1) as beside:
            printed = beside.submit(process.stdout.read)
            while not printed.done():
                peak = max(peak, watched.memory_info().rss)
                time.sleep(0.05)
        usage = os.wait4(process.pid, 0)[2]
    return {
        "result": json.loads(printed.result()),
        "wall": time.perf_counter() - start,
        "cpu": usage.ru_utime + usage.ru_stime,
        "peak": peak,
    }


def run_on(cluster: LoopbackCluster, *words: object) -> dict[str, Any]:
    def cpu() -> np.ndarray:
        return np.array(
            [sum(psutil.Process(one.pid).cpu_times()[:2]) for one in cluster.processes.values()]
        )

    before = cpu()
    with get_task_stream(cluster.client) as stream:
        used = run(*words, "--cluster", cluster.address)
    scheduler, *workers = cpu() - before
    busy = Counter[str]()
    for task in stream.data:
        kind = task["key"].rpartition("-")[0]
        stage = "fitting" if kind in FITTING else "scoring" if kind in SCORING else "reading"
        busy[stage] += sum(span["stop"] - span["start"] for span in task["startstops"])
    stages = {stage: sum(workers) * seconds / busy.total() for stage, seconds in busy.items()}
    return (
        used | stages | {"scheduler": scheduler, "workers": sum(workers), "tasks": len(stream.data)}
    )


def largest_difference(one: Any, other: Any) -> float:
    if isinstance(one, dict) and one.keys() == other.keys():
        # A sentence restates the numbers beside it, and may round them the other way.
        return max(
            (largest_difference(one[key], other[key]) for key in one if key != "sentence"),
            default=0.0,
        )
    if isinstance(one, list) and len(one) == len(other):
        return max(map(largest_difference, one, other), default=0.0)
    if isinstance(one, float) and isinstance(other, float):
        return abs(one - other) / max(1, abs(one))
    return 0.0 if one == other else np.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_670_000)
    parser.add_argument("--quick", dest="rows", action="store_const", const=200_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as scratch:
        log, small, rule = (Path(scratch, name) for name in ("log", "small", "rule.json"))
        write_by_date(rows, log)
        write_by_date(25_000, small)
        run("mastery", "fit", small, "-o", rule)
        jobs = {"audit": ("audit",), "mastery apply": ("mastery", "apply", rule)}
        with loopback_cluster(Path(scratch), "first", "second") as cluster:
            for words in jobs.values():  # Each worker imports and compiles once.
                run(*words, small, "--cluster", cluster.address)
            alone = [run(*words, log) for words in jobs.values()]
            spread = [run_on(cluster, *words, log) for words in jobs.values()]
            peak = max(cluster.client.run(_peak_bytes).values())
            with cluster_workers(cluster.client) as workers:
                shards = spread_log(workers, log, {}).shards
                held = sum(on_each(workers, lambda one: one.answers.estimated_size(), shards))

    differences = [
        largest_difference(one["result"], other["result"])
        for one, other in zip(alone, spread, strict=True)
    ]
    million = rows / 1e6
    table = {
        "Largest difference from one machine (target: rounding)": [f"{d:.0e}" for d in differences],
        "One machine: seconds": [f"{one['wall']:.1f}" for one in alone],
        "One machine: CPU seconds": [f"{one['cpu']:.1f}" for one in alone],
        "Cluster: seconds": [f"{one['wall']:.1f}" for one in spread],
        "Workers: CPU seconds": [f"{one['workers']:.1f}" for one in spread],
        "... a million rows, reading and applying": [
            f"{one['reading'] / million:.1f}" for one in spread
        ],
        "... a million rows, scoring": [f"{spread[0]['scoring'] / million:.1f}", ""],
        "... fitting": [f"{spread[0]['fitting']:.1f}", ""],
        "Scheduler: CPU ms a task": [
            f"{1e3 * one['scheduler'] / one['tasks']:.1f}" for one in spread
        ],
        "Tasks": [str(one["tasks"]) for one in spread],
        "Client: CPU seconds": [f"{one['cpu']:.1f}" for one in spread],
        "Client: peak GB": [f"{one['peak'] / 1e9:.2f}" for one in spread],
        "Largest worker: peak GB": [f"{peak / 1e9:.2f}", ""],
        "Shards: bytes a row": [f"{held / rows:.0f}"] * 2,
    }
    print(f"| {rows:,} rows | {' | '.join(jobs)} |\n|---|---|---|")
    for name, figures in table.items():
        print(f"| {name} | {' | '.join(figures)} |")


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


if __name__ == "__main__":
    main()

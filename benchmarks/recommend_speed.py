"""How long `recommend` and the live selector take: `python -m benchmarks.recommend_speed`."""

import resource
import subprocess
import sys
import tempfile
import time
import timeit
from datetime import UTC, datetime
from pathlib import Path

import fsrs
import polars as pl

import tutorlens
from benchmarks.seeds import print_table

FIRST_CHOICE = "import sys, tutorlens; p = tutorlens.load_policy(sys.argv[1]); p.choose(p.start())"


def process(*arguments):
    """Wall and CPU seconds of the second run, once anything has been compiled."""
    for _ in range(2):
        began, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def microseconds(call):
    return min(timeit.repeat(call, number=100, repeat=50, timer=time.process_time)) * 1e4


def main():
    with tempfile.TemporaryDirectory() as folder:
        log, file = Path(folder) / "log.csv", Path(folder) / "policy.json"
        tutorlens.simulate(rows=200_000, items=60).frame.write_csv(log)
        policy = tutorlens.recommend(tutorlens.simulate(rows=20_000, items=100).frame).policy
        policy.save(file)
        table = [
            ("audit, 200,000 rows", *process("-m", "tutorlens", "audit", log)),
            ("recommend, the same", *process("-m", "tutorlens", "recommend", log)),
            ("start, load and choose", *process("-c", FIRST_CHOICE, file)),
        ]
    print_table("Seconds", pl.DataFrame(table, ["job", "wall", "CPU"], orient="row"))

    state, now = policy.start(), 1.8e9
    for at, item in enumerate(policy.topics[state.topic].items):
        state = policy.step(state, item, at % 3 > 0, 3.0, time=now - 1000 + 10 * at)
    scheduler, when = fsrs.Scheduler(), datetime.fromtimestamp(now, UTC)
    cards = [scheduler.review_card(fsrs.Card(at), fsrs.Rating.Good, when)[0] for at in range(100)]

    def ours():
        policy.step(state, policy.choose(state, time=now).item, True, 3.0, time=now)

    def theirs():
        card = min(cards, key=lambda one: scheduler.get_card_retrievability(one, when))
        scheduler.review_card(card, fsrs.Rating.Good, when)

    table = [("choose and step", microseconds(ours)), ("py-fsrs", microseconds(theirs))]
    print_table("100 items", pl.DataFrame(table, ["job", "microseconds"], orient="row"))


if __name__ == "__main__":
    main()

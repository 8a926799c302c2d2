"""How fast the simulator is: `python -m benchmarks.simulator_speed [--quick]`."""

import argparse
import os
import subprocess
import sys
import tempfile

WARM_UP = "simulate(rows=100).truth(rewards=REWARDS)"
FIVE_TOPICS = "tutor='geography', items=[39, 50, 60, 80, 100]"
CASES = [
    ("Compile, simulate and value 100 rows", "6 s", "", "simulate(rows=100).truth()"),
    *(
        (
            f"100,000 rows, 100 items, with truth: {tutor}",
            "about 0.5 s",
            WARM_UP,
            f"s = simulate(tutor='{tutor}', rows=100_000, items=100); s.frame; s.truth()",
        )
        for tutor in ("softmax", "geography")
    ),
    *(
        (
            f"100,000 rows, with uniform's `correct` and `gain`: {name}",
            "about 1 s",
            WARM_UP,
            f"s = simulate(rows=100_000, {settings}); s.frame; "
            "s.truth(policies=['uniform'], rewards=['correct', 'gain'])",
        )
        for name, settings in {
            "Leitner boxes": "tutor='leitner'",
            "SM-2, growing stability": "tutor='sm-2', learners='growing-stability'",
            "200 topics of 10 items": "topics=200, items=10",
            "1,000 items": "tutor='placement', items=1000",
        }.items()
    ),
    (
        "30,000 rows, every reward, two policies",
        "",
        WARM_UP,
        "simulate(tutor='geography').truth(rewards=REWARDS)",
    ),
    (
        "1.67 million rows, five topics",
        "seconds",
        WARM_UP,
        f"simulate(rows=1_670_000, {FIVE_TOPICS}).frame",
    ),
    (
        "34 million rows, five topics",
        "10 GB",
        WARM_UP,
        f"simulate(rows=34_000_000, {FIVE_TOPICS}).frame",
    ),
]
PROGRAM = """
import resource, time
from tutorlens import simulate
from tutorlens.simulation.replay import REWARDS
{before}
start = time.process_time()
{timed}
print(time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="leave out the largest log")
    cases = CASES[:-1] if parser.parse_args().quick else CASES
    print("| Case | Target | CPU seconds | Peak GB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as empty_cache:
        for name, target, before, timed in cases:
            command = [sys.executable, "-c", PROGRAM.format(before=before, timed=timed)]
            printed = subprocess.check_output(
                command, env=os.environ | {"NUMBA_CACHE_DIR": empty_cache}
            )
            seconds, memory = map(float, printed.split())
            print(f"| {name} | {target} | {seconds:.2f} | {memory / 1e9:.2f} |", flush=True)


if __name__ == "__main__":
    main()

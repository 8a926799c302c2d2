"""Time the commands that write reports: `python -m benchmarks.report_speed`."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tutorlens


def timed(folder: str, *arguments: str) -> str:
    """Compiled code is cached in `folder`, so the first command there compiles."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "tutorlens", *arguments],
        cwd=folder,
        env=os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, "compiled"))},
        check=True,
        capture_output=True,
    )
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return f"{wall:.1f} s ({cpu:.1f} s of CPU)"


def main() -> None:
    print("| Task | Target | Measured |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        print(f"| `demo`, first run | 30 s | {timed(folder, 'demo')} |")
        print(f"| `demo`, again | | {timed(folder, 'demo')} |")
        tutorlens.simulate(tutor="geography", rows=5000).write(Path(folder, "small.csv"))
        small = ("audit", "small.csv", "-o", "small")
        timed(folder, *small)
        print(f"| A 5,000-row audit with its report | 5 s | {timed(folder, *small)} |")
        many = tutorlens.simulate(tutor="geography", rows=120_000, items=20, topics=40)
        many.write(Path(folder, "many.csv"))
        seconds = timed(folder, "audit", "many.csv", "-o", "many")
        print(f"| 40 topics of 3,000 rows, with the report | | {seconds} |")
        sizes = {path.name: path.stat().st_size / 1e6 for path in Path(folder, "many").iterdir()}
        page = sizes.pop("audit.html")
        print(f"| That report | 5 MB | {page:.1f} MB, and {sum(sizes.values()):.1f} MB of tables |")


if __name__ == "__main__":
    main()

"""How fast a mastery rule decides: one step, a whole log, a cold start and the service.

python -m benchmarks.mastery_speed [--pybkt PYTHON] [--no-service]

pyBKT needs older libraries, so PYTHON is the interpreter of an environment of its own:
python -m venv bkt && bkt/bin/pip install pyBKT 'scikit-learn<1.8' 'numpy<2.3' 'pandas<3'
"""

import argparse
import asyncio
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from benchmarks.mastery_populations import World, simulate
from tutorlens import mastery, read_log

FITTING_LIBRARIES = {"numpy", "scipy", "polars", "numba", "lightgbm", "sklearn", "pandas"}
CONNECTIONS, REQUESTS, ROUNDS, LONGEST_ROUND = 8, 500, 5, 30

PYBKT = """
import time, numpy as np, pandas as pd
from pyBKT.models import Model, Roster
random = np.random.default_rng(0)
log = pd.DataFrame({"user_id": np.repeat(range(50), 10), "skill_name": "all",
                    "correct": random.integers(2, size=500), "order_id": range(500)})
model = Model(seed=0, num_fits=1, parallel=False)
model.fit(data=log)
times = []
for _ in range(5):
    roster = Roster(students=list(range(200)), skills="all", model=model)
    answers = [(learner, int(random.integers(2))) for learner in range(200) for _ in range(10)]
    started = time.process_time()
    for learner, correct in answers:
        roster.update_state("all", learner, correct)
    times.append((time.process_time() - started) / len(answers))
print(min(times))
"""
COLD_START = """
import sys, tutorlens
rule = tutorlens.mastery.load_rule(sys.argv[1])
rule.step(rule.start(), "1", True, 5.0)
print(*sys.modules)
"""
EMPTY_SERVICE = """
import socket, sys, fastapi, uvicorn
app = fastapi.FastAPI()
@app.post("/decide")
async def decide():
    return {}
listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(f"Serving on http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run(sockets=[listener])
"""


def quickest(job, clock=time.process_time, times=5):
    found = []
    for _ in range(times):
        started = clock()
        job()
        found.append(clock() - started)
    return min(found)


def live_steps(rule, log):
    """Arguments for `step`, none of them on a state that is already decided."""
    steps = []
    for run in log.partition_by("learner"):
        state = rule.start()
        for _, *answer in run.iter_rows():
            if state.decision == "continue":
                steps.append((state, *answer))
                state = rule.step(*steps[-1])
    return steps


@contextmanager
def running(*arguments):
    """Start a server that listens on a free loopback port, and give that port."""
    with subprocess.Popen(
        [sys.executable, *arguments], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            yield int(server.stderr.readline().split()[2].rpartition(":")[2])
        finally:
            server.terminate()


async def requests_a_second(port, body):
    content = json.dumps(body).encode()
    request = (
        f"POST /decide HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"
        f"content-length: {len(content)}\r\n\r\n"
    ).encode() + content

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port, family=socket.AF_INET)
        for _ in range(REQUESTS):
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            if not head.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(f"The service answered {head!r}")
            await reader.readexactly(int(head.split(b"content-length: ")[1].split(b"\r")[0]))
        writer.close()

    started = time.perf_counter()
    await asyncio.wait_for(asyncio.gather(*(client() for _ in range(CONNECTIONS))), LONGEST_ROUND)
    return CONNECTIONS * REQUESTS / (time.perf_counter() - started)


def service_rows(path, steps):
    def answer(step):
        return dict(zip(("item", "correct", "response_time"), step[1:], strict=True))

    tenth = next(place for place, step in enumerate(steps) if step[0].questions == 9)
    bodies = {
        "a state and one answer": {
            "state": steps[tenth][0].to_dict(),
            "answer": answer(steps[tenth]),
        },
        "ten answers": {"answers": [answer(step) for step in steps[tenth - 9 : tenth + 1]]},
    }
    serve = ("-m", "tutorlens", "serve", str(path), "--port", "0")
    with running(*serve) as ours, running("-c", EMPTY_SERVICE) as empty:
        for name, body in bodies.items():
            rounds = [
                [asyncio.run(requests_a_second(port, body)) for port in (ours, empty)]
                for _ in range(ROUNDS)
            ]
            rate, floor = map(statistics.median, zip(*rounds, strict=True))
            yield (
                f"Service, {name}",
                f"{rate:,.0f} a second with no errors, {rate / floor:.0%} of an empty endpoint's",
                "70%",
            )


def rows(folder, pybkt, service):
    log, _ = simulate(World(), item_seed=0, learner_seed=0, count=1000, answers=40)
    started = time.process_time()
    rule = mastery.fit(log).rule
    yield "Fit, 1,000 learners of 40 answers", f"{time.process_time() - started:.1f} s", ""
    rule.save(path := folder / "rule.json")

    steps = live_steps(rule, log)
    step = quickest(lambda: [rule.step(*one) for one in steps]) / len(steps)
    figure = f"{step * 1e6:.1f} µs"
    if pybkt:
        theirs = float(subprocess.check_output([pybkt, "-c", PYBKT]).split()[-1])
        figure += f", {theirs / step:.0f} times faster than pyBKT's {theirs * 1e6:.0f} µs"
    yield "One live step", figure, "5 times"

    copies = (log.with_columns(pl.col("learner") + f"-{copy}") for copy in range(50))
    large = read_log(pl.concat(copies))
    seconds = quickest(lambda: mastery.apply(rule, large), time.perf_counter, 3)
    rate = large.answers.height / seconds / 1e6
    yield "Apply, 2 million answers once read", f"{rate:.1f} million a second", "2 million"

    command = [sys.executable, "-c", COLD_START, path]
    heavy = FITTING_LIBRARIES & set(subprocess.check_output(command, text=True).split())
    seconds = quickest(lambda: subprocess.check_output(command), time.perf_counter)
    figure = f"{seconds:.2f} s; fitting libraries imported: {', '.join(heavy) or 'none'}"
    yield "Start Python, load a rule and decide", figure, "0.3 s, none"
    yield from service_rows(path, steps) if service else ()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pybkt", metavar="PYTHON")
    parser.add_argument("--no-service", action="store_true")
    options = parser.parse_args()
    print("| | Measured | Target |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for row in rows(Path(folder), options.pybkt, not options.no_service):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()

"""A real Dask scheduler and workers on this machine, started as docs/cluster.md starts them."""

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from distributed import Client

_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")


class LoopbackCluster:
    client: Client

    def __init__(self, folder: Path) -> None:
        self.folder, self.file = folder, folder / "scheduler.json"
        self.processes: dict[str, subprocess.Popen[bytes]] = {}

    @property
    def address(self) -> str:
        return self.client.scheduler_info()["address"]

    def start(self, name: str, *words: str, environment: Mapping[str, str] = {}) -> None:
        with (self.folder / f"{name}.log").open("w") as log:
            self.processes[name] = subprocess.Popen(
                [sys.executable, "-m", "dask", *words, *_LOOPBACK, "--scheduler-file", self.file],
                cwd=self.folder,
                env={**os.environ, **_ONE_THREAD, **environment},
                stdout=log,
                stderr=log,
            )

    def add_workers(self, *names: str, **environment: str) -> None:
        """Without a nanny, so that one that is killed stays dead."""
        wanted = len(self.client.nthreads()) + len(names)
        for name in names:
            words = ("--name", name, "--nthreads", "1", "--no-nanny", "--local-directory", ".")
            self.start(name, "worker", *words, "--memory-limit", "6GB", environment=environment)
        self.client.wait_for_workers(wanted, timeout=60)

    def kill(self, name: str) -> None:
        self.processes[name].kill()
        self.processes.pop(name).wait()


@contextmanager
def loopback_cluster(folder: Path, *workers: str) -> Iterator[LoopbackCluster]:
    cluster = LoopbackCluster(folder)
    try:
        cluster.start("scheduler", "scheduler", "--port", "0")
        with Client(scheduler_file=str(cluster.file), set_as_default=False) as cluster.client:
            if workers:
                cluster.add_workers(*workers)
            yield cluster
    finally:
        for name in list(cluster.processes):
            cluster.kill(name)

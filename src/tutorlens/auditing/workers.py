"""Where the audit's tasks run: threads on this machine, or a Dask cluster."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from threadpoolctl import threadpool_limits

_MOST_THREADS = 8


class Pending(Protocol):
    def result(self) -> Any: ...


class Workers(Protocol):
    @property
    def width(self) -> int:
        """How many tasks run at once."""

    def submit(self, task: Callable[..., Any], *arguments: Any) -> Pending:
        """Start a task. Any argument that is itself pending is replaced by its result."""


@dataclass(frozen=True)
class _Threads:
    pool: ThreadPoolExecutor
    width: int

    def submit(self, task: Callable[..., Any], *arguments: Any) -> Pending:
        # Tasks start in order, so one never waits on a task that has not started.
        return self.pool.submit(
            lambda: task(*(one.result() if isinstance(one, Future) else one for one in arguments))
        )


@contextmanager
def local_workers() -> Iterator[Workers]:
    width = min(os.cpu_count() or 1, _MOST_THREADS)
    pool = ThreadPoolExecutor(width)
    try:
        # The matrices are small, so tasks use the cores better than BLAS would.
        with threadpool_limits(1, "blas"):
            yield _Threads(pool, width)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)

"""Workers that are threads of this process."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from tutorlens.workers.tasks import Pending, Workers

_MOST_THREADS = 8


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

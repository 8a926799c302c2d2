"""Workers on a Dask cluster.

Every value reaches the cluster as part of a task, never by `scatter`, so Dask can compute again
whatever a lost worker held.
"""

import asyncio
import logging
import pickle
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, is_dataclass
from importlib.metadata import PackageNotFoundError, version
from typing import TYPE_CHECKING, Any
from uuid import uuid4
from weakref import WeakSet

from tutorlens.errors import InputError
from tutorlens.workers.tasks import Workers

if TYPE_CHECKING:
    from distributed import Client, Future

CONNECT_SECONDS = 5.0
FIRST_WORKER_SECONDS = 5.0
NEXT_WORKER_SECONDS = 120.0
"""How long a job that has lost every worker waits for one to come back."""
_SAME_EVERYWHERE = ("tutorlens", "distributed", "polars", "numpy", "scipy", "numba", "lightgbm")


@contextmanager
def cluster_workers(cluster: "str | Client") -> Iterator[Workers]:
    """However the block ends, its tasks are cancelled. A client that was passed in stays open."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "--cluster needs Dask, which is not installed. "
            "In the tutorlens folder, run: pip install '.[cluster]'."
        ) from None
    with ExitStack() as stack:
        client = stack.enter_context(_connected(cluster)) if isinstance(cluster, str) else cluster
        if not isinstance(client, Client) or client.asynchronous or client.status != "running":
            raise InputError(
                f"cluster= is {cluster!r}. Give a scheduler's address, such as tcp://HOST:8786, "
                "or an open Dask Client that is not asynchronous."
            )
        workers = _Cluster(client)
        stack.callback(workers.cancel)
        yield workers


@contextmanager
def _connected(address: str) -> Iterator["Client"]:
    from distributed import Client

    # Closing with a message unsent, as after Ctrl-C, is harmless, but Dask logs its traceback.
    logging.getLogger("distributed.batched").setLevel(logging.WARNING)
    try:
        # Dask's own timeout does not cover a port that accepts the call and then says nothing.
        with ThreadPoolExecutor(1) as apart:  # A notebook's thread already has an event loop.
            apart.submit(asyncio.run, asyncio.wait_for(_greet(address), CONNECT_SECONDS)).result()
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except Exception as error:  # What answers at a wrong address can fail in any way.
        cause = str(error).partition("\n")[0][:200] or f"no reply in {CONNECT_SECONDS:g} s"
        raise InputError(
            f"No Dask scheduler answers at {address!r} ({cause}). "
            "Give the address that `dask scheduler` printed, such as tcp://HOST:8786."
        ) from None
    try:
        yield client
    finally:
        client.close()


async def _greet(address: str) -> None:
    from distributed import Security
    from distributed.comm import connect

    line = await connect(address, **Security().get_connection_args("client"))
    await line.close()


class _Cluster:
    def __init__(self, client: Any) -> None:
        self.client, self.name = client, f"The cluster at {client.scheduler.address}"
        # Weak, since the cluster keeps a result for as long as its future lives.
        self.futures: WeakSet[Future] = WeakSet()
        self.require_workers(FIRST_WORKER_SECONDS)
        self._require_same_versions()
        self.width = sum(client.nthreads().values())

    def submit(self, task: Callable[..., Any], *arguments: Any) -> "_Remote":
        import cloudpickle

        waited = {at: one.future for at, one in enumerate(arguments) if isinstance(one, _Remote)}
        plain = [None if at in waited else one for at, one in enumerate(arguments)]
        try:
            # Packed, so that Dask does not search the arguments, nor the scheduler import them.
            call = cloudpickle.dumps((task, plain, list(waited)))
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(
                f"A policy cannot be sent to the workers ({error}). "
                "Let it open its files and connections when it is called."
            ) from None
        name = f"{task.__name__.strip('_')}-{uuid4().hex}"
        future = self.client.submit(_run, call, *waited.values(), key=name)
        self.futures.add(future)
        return _Remote(self, future)

    def cancel(self) -> None:
        if self.client.status == "running":
            with suppress(OSError):
                self.client.cancel(list(self.futures))

    def require_workers(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while not self.client.nthreads():
            if time.monotonic() > end:
                raise InputError(
                    f"{self.name} has no workers. "
                    f"Start one with: dask worker {self.client.scheduler.address}"
                )
            time.sleep(0.2)

    def _require_same_versions(self) -> None:
        """Dask only warns, but other versions could give other numbers without failing."""
        for package in _SAME_EVERYWHERE:
            found = self.client.run(version, package, on_error="return")
            places = {f"The worker at {worker}": there for worker, there in found.items()}
            try:
                places["The scheduler"] = self.client.run_on_scheduler(version, package)
            except PackageNotFoundError as error:
                places["The scheduler"] = error
            for place, there in places.items():
                if isinstance(there, PackageNotFoundError):
                    _require_same(place, f"no {package}", f"{package} {version(package)}")
                elif isinstance(there, str):  # Any other error is a worker that has just left.
                    _require_same(place, f"{package} {there}", f"{package} {version(package)}")
        for worker, found in self.client.get_versions()["workers"].items():
            there = ".".join(found["host"]["python"].split(".")[:2])
            here = "{}.{}".format(*sys.version_info)
            _require_same(f"The worker at {worker}", f"Python {there}", f"Python {here}")


def _require_same(place: str, there: str, here: str) -> None:
    if there != here:
        raise InputError(
            f"{place} has {there}, and this machine has {here}. "
            "Install the same versions on every machine, and start the cluster again."
        )


@dataclass(frozen=True, eq=False)
class _Remote:
    cluster: _Cluster
    future: "Future"

    def result(self) -> Any:
        from distributed import KilledWorker

        try:
            while not self.future.done():
                try:
                    self.future.exception(timeout=1)
                except TimeoutError:
                    self.cluster.require_workers(NEXT_WORKER_SECONDS)
            return self.future.result().value
        except KilledWorker:
            raise InputError(
                f"{self.cluster.name} lost several workers to one task, which most often means "
                "too little memory. Give each worker more with `--memory-limit`, or fewer threads."
            ) from None
        except (CancelledError, OSError) as error:
            if self.future.status == "error":
                raise
            raise InputError(
                f"{self.cluster.name} stopped answering, or the job was cancelled there. "
                "Check the scheduler and run this again."
            ) from error


@dataclass(frozen=True)
class _Weighed:
    """A result that knows its size, by which Dask places tasks and spills to disk."""

    value: Any

    def __sizeof__(self) -> int:
        return _bytes_in(self.value)


def _run(call: bytes, *waited: _Weighed) -> _Weighed:
    try:
        task, arguments, places = pickle.loads(call)
    except ModuleNotFoundError as error:
        raise InputError(
            f"A worker cannot import {error.name}. Install it on every worker, or put its folder "
            "on their PYTHONPATH."
        ) from None
    for place, result in zip(places, waited, strict=True):
        arguments[place] = result.value
    return _Weighed(task(*arguments))


def _bytes_in(value: Any) -> int:
    if hasattr(value, "estimated_size"):
        return int(value.estimated_size())
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return sum(map(_bytes_in, value))
    return getattr(value, "nbytes", 64)

"""What a job may ask of the workers that run it."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol


class Pending(Protocol):
    def result(self) -> Any: ...


class Workers(Protocol):
    @property
    def width(self) -> int:
        """How many tasks run at once."""

    def submit(self, task: Callable[..., Any], *arguments: Any) -> Pending:
        """Start a task. Any argument that is itself pending is replaced by its result.

        A task may be run again if its result is lost, so it must not change its arguments.
        """


def shared(workers: Workers, value: Any) -> Pending:
    """An argument of many tasks, which then travels once to each worker."""
    return workers.submit(_itself, value)


def on_each(
    workers: Workers, task: Callable[..., Any], parts: Iterable[Any], *arguments: Any
) -> list[Any]:
    """The results of `task(part, *arguments)`. Of several errors, the first part's is raised."""
    pending = [workers.submit(task, part, *arguments) for part in parts]
    return [one.result() for one in pending]


def _itself(value: Any) -> Any:
    return value

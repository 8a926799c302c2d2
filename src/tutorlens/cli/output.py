"""What every command does with its result and its progress."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from tutorlens.progress import Progress
from tutorlens.results import Result

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
Cluster = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run on the workers of this Dask scheduler."),
]
Seed = Annotated[int, typer.Option(min=0, help="The same input and seed give the same result.")]


def show(result: Result, *, as_json: bool) -> None:
    typer.echo(result.to_json() if as_json else repr(result))


@contextmanager
def progress_line() -> Iterator[Progress]:
    """A bar on a terminal; elsewhere a line on standard error for each new activity."""
    from tutorlens.report.display import printable

    if not sys.stderr.isatty():
        said: set[str] = set()

        def say(activity: str, finished: float) -> None:
            if activity not in said:
                said.add(activity)
                typer.echo(f"{printable(activity)}...", err=True)

        yield say
        return

    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
    ) as bar:
        task = bar.add_task("Starting", total=1)
        yield lambda activity, finished: bar.update(
            task, description=printable(activity), completed=finished
        )

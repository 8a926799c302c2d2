"""What every command does with its result and its progress."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from tutorlens.files import planned_output
from tutorlens.progress import Progress
from tutorlens.results import Result

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
Cluster = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run on the workers of this Dask scheduler."),
]
Prerequisites = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A table of item,prerequisite. Either may be a concept."),
]
Seed = Annotated[int, typer.Option(min=0, help="The same input and seed give the same result.")]


def _planned(context: typer.Context, path: Path | None) -> Path | None:
    if path is not None:
        context.with_resource(planned_output(path))
    return path


def output_file(metavar: str, purpose: str, *flags: str) -> Any:
    """The option for a file to write, `-o` by default. It refuses an input before the work."""
    return typer.Option(
        *(flags or ("--output", "-o")), metavar=metavar, help=purpose, callback=_planned
    )


def _usable_folder(folder: Path | None) -> Path | None:
    if folder is not None:
        from tutorlens.report.folder import require_folder

        require_folder(folder)
    return folder


def report_folder(
    *flags: str,
    purpose: str = "Write a report there: one HTML file, with its tables as CSV and JSON.",
) -> Any:
    return typer.Option(*flags, metavar="DIR", help=purpose, callback=_usable_folder)


ReportFolder = Annotated[Path | None, report_folder("--output", "-o")]


def show(result: Result, *, as_json: bool) -> None:
    typer.echo(result.to_json() if as_json else repr(result))


def show_with_report(result: Result, folder: Path | None, *, log: Any, as_json: bool) -> None:
    if folder is None:
        return show(result, as_json=as_json)
    from tutorlens.report.wording import printable
    from tutorlens.report.writing import write_report

    page = write_report(result, folder, log=log)
    show(result, as_json=as_json)
    return typer.echo(f"\nThe report is {printable(str(page))}", err=as_json)


@contextmanager
def progress_line() -> Iterator[Progress]:
    """A bar on a terminal; elsewhere a line on standard error for each new activity."""
    from tutorlens.report.wording import printable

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

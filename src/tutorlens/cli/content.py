"""`tutorlens content`."""

from pathlib import Path
from typing import Annotated

import typer

from tutorlens.cli.log_options import LogSource, reads_log
from tutorlens.cli.output import (
    AsJson,
    Cluster,
    ReportFolder,
    Seed,
    progress_line,
    show_with_report,
)

app = typer.Typer()


@app.command()
@reads_log
def content(
    source: LogSource,
    output: ReportFolder = None,
    model: Annotated[
        Path | None,
        typer.Option("--model", metavar="MODEL", help="Reuse the file from `model fit`."),
    ] = None,
    cluster: Cluster = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Find the broken questions and the wasted practice."""
    from tutorlens.items import pipeline

    with progress_line() as progress:
        log = source.read() if output and not cluster else None
        result = pipeline.content(
            log or source.paths,
            reading=None if log else source.reading(),
            model=model,
            cluster=cluster,
            seed=seed,
            progress=progress,
        )
    show_with_report(result, output, log=log, as_json=as_json)

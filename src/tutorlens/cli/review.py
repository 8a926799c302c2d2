"""`tutorlens review`."""

from pathlib import Path
from typing import Annotated

import typer

from tutorlens.cli.log_options import LogSource, reads_log
from tutorlens.cli.output import AsJson, Seed, progress_line, report_folder, show

app = typer.Typer()


@app.command()
@reads_log
def review(
    source: LogSource,
    output: Annotated[
        Path | None,
        report_folder(
            "--output", "-o", purpose="Write index.html there, with each report and file to ship."
        ),
    ] = None,
    accuracy: Annotated[
        float, typer.Option(metavar="SHARE", help="Mastery is this chance of a right answer.")
    ] = 0.8,
    delay: Annotated[
        str,
        typer.Option(metavar="TIME", help="When items known are counted: seconds, or 12h, 7d."),
    ] = "7d",
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Run all that a log supports, and say what to do."""
    with progress_line() as progress:
        progress("Reading the log", 0.0)
        from tutorlens.reviewing import pipeline

        result = pipeline.review(
            source.paths,
            output,
            accuracy=accuracy,
            delay=delay,
            reading=source.options,
            seed=seed,
            progress=progress,
        )
    show(result, as_json=as_json)

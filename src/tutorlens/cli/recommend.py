from pathlib import Path
from typing import Annotated

import typer

from tutorlens.cli.log_options import LogSource, reads_log
from tutorlens.cli.output import (
    AsJson,
    Prerequisites,
    Seed,
    output_file,
    progress_line,
    report_folder,
    show_with_report,
)

app = typer.Typer()


@app.command()
@reads_log
def recommend(
    source: LogSource,
    output: Annotated[Path | None, output_file("POLICY", "Save the policy here.")] = None,
    delay: Annotated[
        str,
        typer.Option(metavar="TIME", help="When items known are counted: seconds, or 12h, 7d."),
    ] = "7d",
    minutes: Annotated[
        float | None,
        typer.Option(metavar="M", help="A learner's practice in a topic. By default, as logged."),
    ] = None,
    explore: Annotated[
        float, typer.Option(metavar="SHARE", help="The choices to make at random, as probes.")
    ] = 0.1,
    rule: Annotated[
        Path | None,
        typer.Option("--rule", metavar="RULE", help="Also forecast with this mastery rule."),
    ] = None,
    prerequisites: Prerequisites = None,
    report: Annotated[Path | None, report_folder("--report")] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Find a better way of choosing questions, with a forecast."""
    from tutorlens.courses import recommending

    with progress_line() as progress:
        progress("Reading the log", 0.0)
        log = source.read()
        result = recommending.recommend(
            log,
            delay=delay,
            minutes=minutes,
            explore=explore,
            rule=rule,
            prerequisites=prerequisites,
            seed=seed,
            progress=progress,
        )
    if output:
        result.save(output)
    show_with_report(result, report, log=log, as_json=as_json)

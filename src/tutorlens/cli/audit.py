"""`tutorlens audit`."""

import signal
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from tutorlens.cli.log_options import LogSource, reads_log
from tutorlens.cli.output import (
    AsJson,
    Cluster,
    Prerequisites,
    ReportFolder,
    Seed,
    output_file,
    progress_line,
    show_with_report,
)

app = typer.Typer()


def _option(metavar: str, purpose: str) -> typer.models.OptionInfo:
    return typer.Option(metavar=metavar, help=purpose)


@app.command()
@reads_log
def audit(
    source: LogSource,
    output: ReportFolder = None,
    method: Annotated[str, _option("default|paper", "Ours, or the audit paper's.")] = "default",
    policy: Annotated[
        list[str] | None,
        _option(
            "NAME",
            "uniform, least-practised, easiest, hardest, target:0.75, weights:FILE, "
            "file:POLICY or python:module:function. Repeatable.",
        ),
    ] = None,
    reward: Annotated[
        list[str] | None,
        _option(
            "NAME",
            "correct, log_time, score, next_correct, gain, gain_per_minute, next_probe, "
            "continued or a numeric column. Repeatable. By default, all that the log supports.",
        ),
    ] = None,
    top: Annotated[int | None, _option("N", "Audit only the N largest topics.")] = None,
    repeats: Annotated[
        str, _option("auto|yes|no", "Whether a policy may repeat an item.")
    ] = "auto",
    same_within: Annotated[
        float | None, _option("LIFT", "A lift this near 0 is the same (0.01; 0.02 for log_time).")
    ] = None,
    time_limit: Annotated[float | None, _option("SECONDS", "When score falls to 0.")] = None,
    delay: Annotated[
        str, _option("TIME", "When gain counts the items known: seconds, or 30m, 12h, 7d.")
    ] = "1d",
    horizon: Annotated[int, _option("H", "Follow each policy for up to H answers.")] = 1,
    action: Annotated[
        str, _option("PARTS", "What a policy chooses, such as item,direction,options.")
    ] = "item",
    sweep: Annotated[str | None, _option("target", "Try target success from 0.5 to 0.95.")] = None,
    by: Annotated[
        str | None, _option("COLUMN", "Also split by a column, or period, day, week or month.")
    ] = None,
    covariate: Annotated[
        list[str] | None,
        _option("COLUMN", "Known of each learner before their first answer. Repeatable."),
    ] = None,
    prerequisites: Prerequisites = None,
    holdout: Annotated[
        float, _option("SHARE", "The learners that the paper's method holds out: 0.1, 0.2, 0.3.")
    ] = 0.2,
    resample: Annotated[
        str, _option("learners|rows", "rows is the paper's own bootstrap, and too narrow.")
    ] = "learners",
    choices: Annotated[
        Path | None,
        output_file("FILE", "Write each policy's row,policy,item,probability.", "--choices"),
    ] = None,
    cluster: Cluster = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Estimate what other ways of choosing questions would have done."""
    from tutorlens.auditing import pipeline
    from tutorlens.tables import write_table

    # Importing Polars installs a handler under which Ctrl-C waits for the running task to end.
    signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))
    if any(name.startswith("python:") for name in policy or ()):
        # As `python -m` would, so that a module beside the log can be named.
        sys.path.append(str(Path.cwd()))
    # Other topics are read all the same, since they are part of each learner's history.
    topics = source.options["topic"] or ()
    source = replace(source, options=source.options | {"topic": None})
    with progress_line() as progress:
        keep, log = [*pipeline.further_columns(reward or (), by), *(covariate or ())], None
        if output and not cluster:
            progress("Reading the log", 0.0)
            log = source.read(keep)
        result = pipeline.audit(
            log or source.paths,
            reading=None if log else source.reading(keep=keep),
            cluster=cluster,
            method=method,
            policies=policy or (),
            rewards=reward or (),
            top=top,
            topics=topics,
            repeats=repeats,
            same_within=same_within,
            time_limit=time_limit,
            delay=delay,
            horizon=horizon,
            action=action,
            sweep=sweep,
            by=by,
            covariates=covariate or (),
            prerequisites=prerequisites,
            holdout=holdout,
            resample=resample,
            choices=choices is not None,
            seed=seed,
            progress=progress,
        )
    if choices is not None and result.choices is not None:
        write_table(result.choices, choices)
    show_with_report(result, output, log=log, as_json=as_json)

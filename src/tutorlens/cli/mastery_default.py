from pathlib import Path
from typing import Annotated

import typer

from tutorlens.cli.log_options import LogSource, reads_log
from tutorlens.cli.output import (
    AsJson,
    Cluster,
    ReportFolder,
    Seed,
    output_file,
    progress_line,
    show,
    show_with_report,
)

app = typer.Typer()

RuleFile = Annotated[
    Path, typer.Argument(metavar="RULE", help="The file from `mastery fit` or `mastery solve`.")
]
Accuracy = Annotated[
    float | None,
    typer.Option(help="Mastery is this accuracy at a fresh try.  [default: 0.8]"),
]
Score = Annotated[
    float | None,
    typer.Option(help="Or this mean score: a right answer earns 1 - seconds / time limit."),
]
TimeLimit = Annotated[float | None, typer.Option(help="The score's time limit, in seconds.")]
Practice = Annotated[
    bool | None,
    typer.Option(
        "--practice/--no-practice",
        help="Whether learners go on until they master it, or are tested.  [default: by the log]",
    ),
]
Current = Annotated[
    str | None,
    typer.Option(
        help="Your rule now: streak:3, '4 of the last 5', bkt:0.95, moving_average:0.8,0.7 or a "
        "file.  [default: the streak that cut the log]"
    ),
]
ModelFile = Annotated[
    Path | None, typer.Option("--model", metavar="MODEL", help="Use this, from `model fit`.")
]
_MARGIN = "Learners this close to the standard may go either way."


@app.command()
@reads_log
def fit(
    source: LogSource,
    output: Annotated[Path | None, output_file("RULE", "Save the rule here.")] = None,
    accuracy: Accuracy = None,
    score: Score = None,
    time_limit: TimeLimit = None,
    false_pass: Annotated[
        float, typer.Option(help="The share passed of the weak; in practice, weak of the passed.")
    ] = 0.1,
    false_hold: Annotated[
        float, typer.Option(help="The share that may be held of those above the margin.")
    ] = 0.1,
    margin: Annotated[float, typer.Option(help=_MARGIN)] = 0.05,
    max_questions: Annotated[int, typer.Option(help="Always decide by this question.")] = 40,
    practice: Practice = None,
    questions: Annotated[
        float | None, typer.Option(help="Give the fewest false passes at this mean length.")
    ] = None,
    current: Current = None,
    model: ModelFile = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Learn the rule with the fewest questions for the error rates that you accept."""
    from tutorlens import mastery

    with progress_line() as progress:
        result = mastery.fit(
            source.read(),
            accuracy=accuracy,
            score=score,
            time_limit=time_limit,
            false_pass=false_pass,
            false_hold=false_hold,
            margin=margin,
            max_questions=max_questions,
            practice=practice,
            questions=questions,
            current=current,
            model=model,
            seed=seed,
            progress=progress,
        )
    if output:
        result.save(output)
    show(result, as_json=as_json)
    typer.echo(f"Saved the rule as {output}." if output else "Add -o RULE to save it.", err=True)


@app.command()
@reads_log
def apply(
    rule: RuleFile,
    source: LogSource,
    output: Annotated[Path | None, output_file("FILE", "Save them as .csv or .parquet.")] = None,
    cluster: Cluster = None,
    as_json: AsJson = False,
) -> None:
    """Give a rule's decision for each learner and topic of a log."""
    from tutorlens import mastery

    with progress_line() as progress:
        result = mastery.apply(
            rule, source.paths, reading=source.reading(), cluster=cluster, progress=progress
        )
    if output:
        result.save(output)
    show(result, as_json=as_json)


@app.command()
@reads_log
def compare(
    source: LogSource,
    output: ReportFolder = None,
    accuracy: Accuracy = None,
    score: Score = None,
    time_limit: TimeLimit = None,
    median: Annotated[
        bool, typer.Option("--median", help="Put the standard at the median learner.")
    ] = False,
    margin: Annotated[float | None, typer.Option(help=f"{_MARGIN}  [default: 0.05]")] = None,
    max_questions: Annotated[
        int | None,
        typer.Option(help="The answers that rules see.  [default: 30, or fewer on a short log]"),
    ] = None,
    labels: Annotated[
        str | None,
        typer.Option(
            metavar="test|probes|later",
            help="What learners are judged by.  [default: the first of these that the log has]",
        ),
    ] = None,
    current: Current = None,
    rule: Annotated[
        Path | None, typer.Option(help="A rule's file: show what switching to it would change.")
    ] = None,
    practice: Practice = None,
    model: ModelFile = None,
    repeats: Annotated[int, typer.Option(help="Splits into folds to average over.")] = 1,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Show questions against errors for every kind of rule, on held-out learners."""
    from tutorlens import mastery

    with progress_line() as progress:
        log = source.read()
        result = mastery.compare(
            log,
            accuracy=accuracy,
            score=score,
            time_limit=time_limit,
            median=median,
            margin=margin,
            max_questions=max_questions,
            labels=labels,
            current=current,
            rule=rule,
            practice=practice,
            model=model,
            repeats=repeats,
            seed=seed,
            progress=progress,
        )
    show_with_report(result, output, log=log, as_json=as_json)

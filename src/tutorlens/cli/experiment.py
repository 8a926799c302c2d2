from pathlib import Path
from typing import Annotated

import typer

from tutorlens.cli.log_options import LogSource, pairs, reads_log
from tutorlens.cli.output import AsJson, ReportFolder, Seed, progress_line, show, show_with_report
from tutorlens.errors import InputError

app = typer.Typer()

Unit = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="What is assigned: a class's column, or learner."),
]


@app.command()
@reads_log
def plan(
    source: LogSource,
    effect: Annotated[
        float | None, typer.Option(help="The difference to find on the test: 0.03 is 3 points.")
    ] = None,
    policy: Annotated[
        Path | None, typer.Option("--policy", metavar="POLICY", help="Use this policy's forecast.")
    ] = None,
    rule: Annotated[
        Path | None, typer.Option("--rule", metavar="RULE", help="Use this rule's forecast.")
    ] = None,
    power: Annotated[float, typer.Option(help="The chance of finding it.")] = 0.8,
    unit: Unit = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Say how many learners and weeks an A/B test needs."""
    from tutorlens import experiment

    with progress_line() as progress:
        result = experiment.plan(
            source.paths,
            reading=source.options,
            effect=effect,
            policy=policy,
            rule=rule,
            power=power,
            unit=unit,
            seed=seed,
            progress=progress,
        )
    show(result, as_json=as_json)


@app.command("analyze", hidden=True)
@app.command()
@reads_log
def analyse(
    source: LogSource,
    output: ReportFolder = None,
    control: Annotated[
        str | None, typer.Option(metavar="ARM", help="The arm to compare the others with.")
    ] = None,
    unit: Unit = None,
    outcome: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="A column of numbers to decide by, in place of the test."
        ),
    ] = None,
    lower_is_better: Annotated[
        bool, typer.Option("--lower-is-better", help="For an --outcome such as errors or time.")
    ] = False,
    share: Annotated[
        list[str] | None,
        typer.Option(metavar="ARM=NUMBER", help="Each arm's share of an uneven split. Repeatable."),
    ] = None,
    same_within: Annotated[
        float | None, typer.Option(help="The largest difference that does not matter.")
    ] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Read an A/B test: ship, do not ship, or keep going."""
    from tutorlens import experiment
    from tutorlens.experiment.units import read_with_groups

    try:
        shares = {arm: float(sizes[-1]) for arm, sizes in pairs("--share", share).items()}
    except ValueError:
        raise InputError("--share needs an arm and a number: --share control=0.9") from None
    with progress_line() as progress:
        log = read_with_groups(source.paths, source.options, unit, outcome)
        result = experiment.analyse(
            log,
            control=control,
            unit=unit,
            outcome=outcome,
            lower_is_better=lower_is_better,
            shares=shares,
            same_within=same_within,
            seed=seed,
            progress=progress,
        )
    show_with_report(result, output, log=log, as_json=as_json)

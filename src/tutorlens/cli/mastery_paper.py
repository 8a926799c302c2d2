"""The commands of the paper's mastery rule."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tutorlens.cli.log_options import LogSource, reads_log
from tutorlens.cli.output import AsJson, Seed, output_file, progress_line, show
from tutorlens.files import whole_file
from tutorlens.mastery.paper import settings

if TYPE_CHECKING:
    from tutorlens.mastery.paper.calibrating import Calibration
    from tutorlens.mastery.paper.solving import Solution

app = typer.Typer()

_PRIOR = ",".join(f"{part:g}" for part in settings.PRIOR)

RuleFile = Annotated[Path | None, output_file("RULE", "Save the rule here.")]
Prior = Annotated[
    str,
    typer.Option(
        metavar="A,B,N,G",
        help="Start as if from A right and B wrong answers, and G seconds over N. All above 0.",
    ),
]
TimeLimit = Annotated[
    float, typer.Option(metavar="D", help="Seconds at which a right answer's score falls to 0.")
]
Threshold = Annotated[
    float, typer.Option(metavar="XI", help="The mean score that is mastery: between 0 and 1.")
]
Discount = Annotated[
    float, typer.Option(metavar="ETA", help="Above 0, up to 0.99. Higher waits for more evidence.")
]
LevelOff = Annotated[
    float,
    typer.Option(help="Decide once answers move the expected score by less than this. 0: never."),
]
LevelOffAnswers = Annotated[int, typer.Option(help="How many such answers in a row it takes.")]


@app.command()
def solve(
    output: RuleFile = None,
    prior: Prior = _PRIOR,
    time_limit: TimeLimit = settings.TIME_LIMIT,
    threshold: Threshold = settings.THRESHOLD,
    discount: Discount = settings.DISCOUNT,
    stopping: Annotated[bool, typer.Option(help="Without it: the value of asking forever.")] = True,
    level_off: LevelOff = settings.LEVEL_OFF,
    level_off_answers: LevelOffAnswers = settings.LEVEL_OFF_ANSWERS,
    table_answers: Annotated[
        int | None, typer.Option(help="The length of the rule's table: 60 to 300 by discount.")
    ] = None,
    solver: Annotated[
        str, typer.Option(metavar="exact|td", help="td is the paper's approximate route.")
    ] = "exact",
    episodes: Annotated[int, typer.Option(help="For td: from each prior.")] = settings.EPISODES,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Solve the paper's stopping rule. For a real course, use `fit`."""
    from tutorlens import mastery

    with progress_line() as progress:
        solution = mastery.solve(
            prior=prior,
            time_limit=time_limit,
            threshold=threshold,
            discount=discount,
            stopping=stopping,
            level_off=level_off,
            level_off_answers=level_off_answers,
            table_answers=table_answers,
            solver=solver,
            episodes=episodes,
            seed=seed,
            progress=progress,
        )
    _save_and_show(solution, output, as_json)


@app.command()
@reads_log
def calibrate(
    source: LogSource,
    output: RuleFile = None,
    reached_by: Annotated[
        float, typer.Option(help="The share of these masters whose score reaches the threshold.")
    ] = 0.9,
    prior: Prior = _PRIOR,
    time_limit: TimeLimit = settings.TIME_LIMIT,
    discount: Discount = settings.DISCOUNT,
    level_off: LevelOff = settings.LEVEL_OFF,
    level_off_answers: LevelOffAnswers = settings.LEVEL_OFF_ANSWERS,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Solve the paper's rule with a threshold taken from a log of known masters."""
    from tutorlens import mastery

    with progress_line() as progress:
        calibration = mastery.calibrate(
            source.read(),
            reached_by=reached_by,
            prior=prior,
            time_limit=time_limit,
            discount=discount,
            level_off=level_off,
            level_off_answers=level_off_answers,
            seed=seed,
            progress=progress,
        )
    _save_and_show(calibration, output, as_json)


@app.command()
def reproduce(
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="For the figures and numbers.")
    ] = Path("reproduction"),
    time_limit: TimeLimit = settings.TIME_LIMIT,
    threshold: Threshold = settings.THRESHOLD,
    quick: Annotated[bool, typer.Option("--quick", help="100 episodes from each prior.")] = False,
    episodes: Annotated[
        int | None, typer.Option(help="Episodes from each prior. The paper ran 100,000.")
    ] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Repeat the paper's three experiments, and draw its two figures."""
    from tutorlens import mastery
    from tutorlens.report.plots import as_png
    from tutorlens.report.views.paper import figures

    # Opened first, so that a folder that cannot be written is refused before the long run.
    with whole_file(output / "reproduction.json") as draft, progress_line() as progress:
        draft.touch()
        result = mastery.reproduce(
            time_limit=time_limit,
            threshold=threshold,
            quick=quick,
            episodes=episodes,
            seed=seed,
            progress=progress,
        )
        draft.write_text(result.to_json(), encoding="utf-8")
    for name, figure in figures(result).items():
        with whole_file(output / f"{name}.png") as draft:
            draft.write_bytes(as_png(figure))
    show(result, as_json=as_json)
    typer.echo(f"Wrote the two figures and reproduction.json in {output}.", err=True)


def _save_and_show(result: "Solution | Calibration", output: Path | None, as_json: bool) -> None:
    if output:
        result.rule.save(output)
    show(result, as_json=as_json)
    if output:
        typer.echo(f"Saved the rule as {output}.", err=True)

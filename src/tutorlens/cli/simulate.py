from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from tutorlens.cli.output import AsJson, Seed, output_file, progress_line, show
from tutorlens.errors import InputError

app = typer.Typer()

_TUTORS = (
    "random, softmax, argmax, geography, leitner, sm-2, weakest, adaptive-test, retry, "
    "study-first, curriculum, tracks, placement, fixed-order, blocked."
)
_KINDS = (
    "gradual, clusters, erratic, hard-teaches-more, all-or-nothing, echo, decaying-traces, "
    "growing-stability, interference, no-learning, fading-boost."
)
_REWARDS = "correct, log_time, score, gain, continued, next_correct, next_probe."


@app.command()
def simulate(
    context: typer.Context,
    output: Annotated[
        Path | None, output_file("LOG", "The log to write: .csv, .csv.gz or .parquet.")
    ] = None,
    tutor: Annotated[str, Option(help=_TUTORS)] = "softmax",
    learners: Annotated[str, Option(help=f"Their kind: {_KINDS}")] = "gradual",
    rows: Annotated[int, Option(help="Answers in all.")] = 30_000,
    items: Annotated[
        list[int] | None, Option(help="Items in a topic (40). Repeat it for each topic.")
    ] = None,
    topics: Annotated[int | None, Option(help="One, or as many as --items lists.")] = None,
    target: Annotated[float, Option(help="The success that softmax and argmax aim for.")] = 0.75,
    temperature: Annotated[float, Option(help="How loosely a tutor follows its score.")] = 2.0,
    repeats: Annotated[bool, Option(help="Whether an item can be asked again.")] = True,
    later_tutor: Annotated[str | None, Option(help="A tutor that takes over part-way.")] = None,
    change_at: Annotated[float, Option(help="When it does, as a share of the calendar.")] = 0.5,
    propensity: Annotated[bool, Option(help="Log the probability of each choice.")] = False,
    ratings: Annotated[bool, Option(help="Log the tutor's own ratings.")] = False,
    concepts: Annotated[bool, Option(help="Log each item's concept.")] = False,
    streak: Annotated[int, Option(help="End a topic after this many right in a row.")] = 0,
    dropout: Annotated[float, Option(help="The chance of leaving for good after a miss.")] = 0.0,
    median_answers: Annotated[int, Option(help="Of a learner in a topic.")] = 30,
    break_days: Annotated[float, Option(help="The median long break between sittings.")] = 0.7,
    difficulty: Annotated[float, Option(help="Log-odds added to every item's difficulty.")] = 0.0,
    seed: Seed = 0,
    truth: Annotated[
        Path | None, Option(help="The .truth.json file of an earlier log, in place of -o.")
    ] = None,
    score: Annotated[
        Path | None, Option(help="Choices to score: a table of row,policy,item,probability.")
    ] = None,
    policy: Annotated[
        list[str] | None, Option(help="As in audit, by the true chance of success. Repeatable.")
    ] = None,
    reward: Annotated[list[str] | None, Option(help=f"{_REWARDS} Repeatable.")] = None,
    horizon: Annotated[int, Option(help="Follow the policy for up to this many answers.")] = 1,
    time_limit: Annotated[float, Option(help="Seconds, for the score reward.")] = 20,
    delay: Annotated[float, Option(help="Seconds, for the gain reward.")] = 86400,
    replays: Annotated[int, Option(help="Rows played on from, in each topic.")] = 10_000,
    values: Annotated[bool, Option(help="Work out true values. Skip it for a huge log.")] = True,
    as_json: AsJson = False,
) -> None:
    """Write a log whose true policy values are known, or score choices on one."""
    from dataclasses import fields

    from tutorlens.simulation import export, simulator
    from tutorlens.simulation.replay import USUAL
    from tutorlens.simulation.settings import Settings

    names = ["topics", *(field.name for field in fields(Settings))]
    sources: dict[str, Any] = {name: context.get_parameter_source(name) for name in names}
    given = {name: context.params[name] for name in names if sources[name].name != "DEFAULT"}
    with progress_line() as progress:
        if output and not truth:
            export.require_log_name(output)
            simulation = simulator.simulate(**given, progress=progress)
        elif truth and not output:
            if given:
                option = "--" + next(iter(given)).replace("_", "-")
                raise InputError(f"{truth} already fixes {option}. Leave that option out.")
            simulation = simulator.load_simulation(truth, progress=progress)
        else:
            raise InputError(
                "Give either -o LOG to write a new log, or --truth LOG.truth.json to score "
                "policies on an earlier one."
            )
        findings = simulation.truth(
            policies=policy or (None if values else []),
            choices=score,
            rewards=reward or USUAL,
            horizon=horizon,
            time_limit=time_limit,
            delay=delay,
            replays=replays,
            progress=progress,
        )
        if output:
            progress("Writing the log", 1.0)
            truth = simulation.write(output)
    assert truth
    show(simulator.TrueValues(simulation, findings, horizon, truth, output), as_json=as_json)

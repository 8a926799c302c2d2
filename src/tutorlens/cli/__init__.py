"""The command line. Each command is a thin call of a public function, and imports it only when
it runs, so that `--help` stays quick."""

import os
import signal
import sys

import typer

from tutorlens.cli import (
    audit,
    check,
    content,
    demo,
    experiment,
    mastery_default,
    mastery_paper,
    model,
    recommend,
    review,
    serve,
    simulate,
)
from tutorlens.errors import InputError


def _group(purpose: str) -> typer.Typer:
    return typer.Typer(
        help=purpose,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


app = _group("Audit an adaptive tutor's choices and decide mastery, from its answer log.")
for _commands in (demo, review, check, audit, recommend, content, simulate, serve):
    app.add_typer(_commands.app)
_mastery = _group("Decide when a learner has answered enough.")
for _commands in (mastery_default, mastery_paper):
    _mastery.add_typer(_commands.app)
app.add_typer(_mastery, name="mastery")
_model = _group("Fit the model of a learner, and predict with it.")
_model.add_typer(model.app)
app.add_typer(_model, name="model")
_experiment = _group("Plan an A/B test, and read its result.")
_experiment.add_typer(experiment.app)
app.add_typer(_experiment, name="experiment")


def main() -> None:
    # Leaving by an exception lets unfinished output files remove themselves.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    try:
        app()
    except InputError as error:
        from tutorlens.report.wording import printable

        lines = (printable(line) for line in error.message.split("\n"))
        typer.echo("Error: " + "\n".join(lines), err=True)
        sys.exit(2)
    except SystemExit as leaving:
        if leaving.code in (128 + signal.SIGINT, 128 + signal.SIGTERM):
            # Files are tidied by now. A usual exit would wait for threads that are still fitting.
            os._exit(leaving.code)
        raise

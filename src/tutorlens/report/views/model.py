from collections.abc import Iterator, Mapping
from typing import Any

from tutorlens.model.learning import Effect
from tutorlens.model.modelling import ModelFit
from tutorlens.model.predicting import Predictions
from tutorlens.report.blocks import Block, Heading, Table
from tutorlens.report.wording import counted, log_size, number
from tutorlens.words import duration

_SHOWN = 5


def blocks(result: ModelFit) -> Iterator[Block]:
    held_out, learning, timed = result.held_out, result.learning, result.model.timed
    yield Heading("Learner model")
    yield log_size(result.log)
    yield _scores(
        f"{counted(held_out['learners'], 'held-out learner')}",
        {"This model": held_out["model"], "Item means": held_out["item_means"]},
    )
    what = "the same item" if learning.on == "item" else "another item of the topic"
    lasting = learning.lasting
    when = f"{duration(lasting.delay)} later" if timed else "once any echo has gone"
    if lasting.low > 0:
        opening = "A question teaches"
    elif lasting.high < 0:
        opening = "Answers get worse with practice"
    else:
        opening = "No lasting learning is shown"
    yield (
        f"{opening}: {when}, one question changes the chance of getting {what} right by "
        f"{_points(lasting)}. On the very next question it is {100 * learning.at_once:+.1f}."
        + ("" if lasting.checked else " Few answers came that late, so this is an extrapolation.")
    )
    if len(learning.by_delay) > 1:
        yield Table(
            ["What is left after", "Points (95% range)"],
            [[duration(effect.delay), _points(effect, "")] for effect in learning.by_delay],
        )
    elif timed:
        yield "How fast it fades is unknown: too few answers came a day after the last practice."
    else:
        yield "How fast it fades is unknown: the log has no clock."
    weighed = sorted(result.forms, key=lambda form: -form["share"])
    forms = ", ".join(f"{form['name']} {form['share']:.0%}" for form in weighed)
    yield f"Forms of memory, as held-out learners weigh them: {forms}."
    yield from result.notes


def predictions(result: Predictions) -> Iterator[Block]:
    table = result.predictions
    yield Heading("Predictions")
    if result.scores:
        yield _scores(counted(table.height, "answer"), {"This model": result.scores})
    rows = [[str(row), f"{chance:.3f}"] for row, chance in table.head(_SHOWN).iter_rows()]
    yield Table(["Row", "Probability"], rows)
    if table.height > _SHOWN:
        yield f"The first {_SHOWN} of {table.height:,}. -o FILE or --json gives them all."
    yield from result.notes


def _scores(title: str, scores: Mapping[str, Mapping[str, Any]]) -> Table:
    return Table(
        [title, "Log-loss", "AUC", "Calibration error"],
        [
            [name, *(number(own[key]) for key in ("log_loss", "auc", "ece"))]
            for name, own in scores.items()
        ],
    )


def _points(effect: Effect, unit: str = " points") -> str:
    value, low, high = (f"{100 * one:+.1f}" for one in (effect.value, effect.low, effect.high))
    return f"{value}{unit} ({low} to {high})"

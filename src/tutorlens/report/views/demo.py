"""The demo: a review, and its forecast beside the truth."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from tutorlens.report.blocks import (
    Block,
    Bullets,
    Charts,
    Command,
    Heading,
    Range,
    RangeChart,
    Section,
    Table,
    shared_axis,
)
from tutorlens.report.views.review import plan_of
from tutorlens.report.wording import log_size

if TYPE_CHECKING:
    from tutorlens.demonstration import Demo, Taught

_TITLE = "The forecast beside the truth"
_REWARDS = {"known": ("Items known a week later", 1), "correct": ("Accuracy in practice, %", 100)}


def blocks(demo: "Demo") -> Iterator[Block]:
    plan = plan_of(demo.review)
    yield f"Simulated a tutor: {log_size(demo.review.log)}. The review saw only its log."
    yield Heading(plan.headline)
    yield Bullets([(f"{step.title}.", step.effect) for step in plan.steps])
    yield Heading(_TITLE)
    yield _how(demo.taught)
    yield _table(demo.taught)
    if index := demo.review.files.get("index"):
        yield f"Open {index}, which links to each report. Then try your own log:"
    yield Command("tutorlens review YOUR-LOG.csv -o report")


def forecast_section(taught: Sequence["Taught"]) -> Section:
    charts = []
    for one in taught:
        title, scale = _REWARDS[one.reward]
        ends = [scale * end for end in (one.lift, one.lift_low, one.lift_high)]
        figures = [f"{end:+.1f}" for end in ends]
        rows = [Range("Recommended", ends, figures, one.verdict, scale * one.true_lift)]
        charts.append(RangeChart(title, "Against today's tutor", rows, shared_axis([rows])))
    legend = " The black tick is the truth, the dot the forecast, and the bar its range."
    return Section("The truth", _TITLE, [_how(taught) + legend, Charts(charts), _table(taught)])


def _how(taught: Sequence["Taught"]) -> str:
    return (
        f"{taught[0].learners} new simulated learners were taught live by today's tutor, and "
        "afresh by the recommended policy, for the same time."
    )


def _table(taught: Sequence["Taught"]) -> Table:
    rows = []
    for one in taught:
        title, scale = _REWARDS[one.reward]
        ends = (scale * end for end in (one.lift, one.lift_low, one.lift_high))
        rows.append(
            [
                title,
                f"{scale * one.true_deployed:.1f}",
                f"{scale * one.true_value:.1f}",
                f"{scale * one.true_lift:+.1f}",
                "{:+.1f} ({:+.1f} to {:+.1f})".format(*ends),
                "yes" if one.covered else "NO",
            ]
        )
    return Table(["", "Today", "Policy", "True lift", "Forecast (95%)", "In range"], rows)

"""The mastery paper's two figures."""

import os
from dataclasses import asdict
from pathlib import Path

import altair as alt

from tutorlens.files import whole_file
from tutorlens.mastery.paper.reproducing import Reproduction
from tutorlens.report.theme import CONFIG


def convergence_figure(result: Reproduction) -> alt.FacetChart:
    rows = [
        asdict(one) | {"learner": f"{one.chance_right:.0%} right, {one.mean_seconds:g} s an answer"}
        for one in result.convergence
    ]
    base = alt.Chart(width=280, height=170).encode(alt.X("answers:Q", title="Answers"))
    colour = alt.Color("prior_chance:N", title="Prior chance right")
    scale = alt.Scale(domain=[0, 1])
    band = base.mark_area(opacity=0.18).encode(
        alt.Y("low:Q", title="Expected score", scale=scale), alt.Y2("high:Q"), colour
    )
    mean = base.mark_line().encode(alt.Y("mean:Q"), colour)
    truth = base.mark_line(color="black", strokeDash=[4, 4], strokeWidth=1).encode(alt.Y("truth:Q"))
    title = alt.Title(
        "Figure 1. The expected score approaches the learner's true score (dashed)",
        subtitle="Mean and 10th to 90th percentile over simulated sequences of answers",
    )
    return alt.layer(band, mean, truth, data=alt.InlineData(rows)).facet(
        alt.Facet("learner:N", title=None, sort=None), columns=2, title=title
    )


def td_error_figure(result: Reproduction) -> alt.Chart:
    rows = [
        {"start": start, "end": end, "share": states / result.explored_states}
        for start, end, states in result.td_errors
    ]
    title = alt.Title(
        "Figure 2. Size of the last TD(0) update of each explored state",
        subtitle=f"{result.explored_states:,} states, {result.episodes:,} episodes from each prior",
    )
    return (
        alt.Chart(alt.InlineData(rows), width=560, height=260, title=title)
        .mark_bar()
        .encode(
            alt.X("start:Q", bin="binned", title="Absolute change in value").axis(format=".2f"),
            alt.X2("end:Q"),
            alt.Y("share:Q", title="Share of states").axis(format="%"),
        )
    )


def save_figures(result: Reproduction, folder: str | os.PathLike[str]) -> list[Path]:
    paths = []
    for name, draw in (("1-convergence", convergence_figure), ("2-td-errors", td_error_figure)):
        paths.append(Path(folder, f"figure-{name}.png"))
        with whole_file(paths[-1]) as draft:
            draw(result).configure(**CONFIG).save(draft, scale_factor=2)
    return paths

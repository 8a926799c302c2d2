"""The manual's examples run, page by page, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

import tutorlens
from tutorlens.cli import app
from tutorlens.experiment import assign

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def simulation():
    return tutorlens.simulate(tutor="softmax", rows=6000, items=12)


def as_experiment(answers):
    """Two arms that were taught alike, with each learner's last five answers as the test."""
    arms = {one: assign(str(one), "manual") for one in answers["learner"].unique()}
    left = pl.int_range(pl.len(), 0, -1).over("learner")
    return answers.with_columns(
        arm=pl.col("learner").replace_strict(arms, return_dtype=pl.String),
        role=pl.when(left <= 5).then(pl.lit("test")).otherwise(pl.lit("practice")),
    )


def audit_finds_the_true_lift(names, simulation):
    truth = simulation.truth(policies=["uniform"], rewards=["correct"])["lift"][0]
    finding = names["result"].finding("uniform", "correct")
    assert finding.lift_low <= truth <= finding.lift_high
    assert finding.lift == pytest.approx(truth, abs=0.02)
    assert finding.verdict == ("higher" if truth > 0 else "lower")


def predictions_beat_the_mean(names, simulation):
    right = simulation.frame["correct"].cast(pl.Float64)
    chance = pl.read_csv("predictions.csv").sort("row")["probability"]
    assert chance.mean() == pytest.approx(right.mean(), abs=0.02)
    assert ((chance - right) ** 2).mean() < 0.95 * right.var()


FIGURES = {"python.md": audit_finds_the_true_lift, "model.md": predictions_beat_the_mean}


def test_figures_are_checked_on_pages_with_examples():
    assert all(EXAMPLE.search((ROOT / "docs" / name).read_text("utf-8")) for name in FIGURES)


@pytest.mark.parametrize(
    "page",
    [one for one in PAGES if EXAMPLE.search(one.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_examples_run(page, simulation, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulation.frame.write_csv("answers.csv")
    as_experiment(simulation.frame).write_csv("experiment.csv")
    names = {}
    for language, text in EXAMPLE.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(text, page.name, "exec"), names)
            continue
        commands = re.findall(r"^\$ tutorlens (.*)", text.replace("\\\n", " "), re.MULTILINE)
        assert commands, text
        for command in commands:
            run = CliRunner().invoke(
                app, shlex.split(command, comments=True), catch_exceptions=False
            )
            assert run.exit_code == 0, (command, run.output)
    if page.name in FIGURES:
        FIGURES[page.name](names, simulation)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings
            ]

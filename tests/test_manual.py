"""The manual's examples run, page by page, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

import tutorlens
from tutorlens.cli import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def answers():
    return tutorlens.simulate(tutor="random", rows=20_000, items=20).frame


@pytest.mark.parametrize(
    "page",
    [one for one in PAGES if EXAMPLE.search(one.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_examples_run(page, answers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    answers.write_csv("answers.csv")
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

import csv
import hashlib
import html
import json
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import tutorlens
from tutorlens.auditing.sentences import NOTHING_UNLOGGED
from tutorlens.cli import app
from tutorlens.mastery.forecast import error_interval
from tutorlens.report.audit.advice import advise
from tutorlens.report.blocks import Axis
from tutorlens.words import as_one


def words(page):
    markup = re.sub(r"<style>.*?</style>", "", page.read_text("utf-8"), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", markup)).split())


def everything_in(folder):
    return "".join(path.read_text("utf-8") for path in folder.iterdir())


def run(*arguments):
    outcome = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return outcome.stdout


def test_the_answer_comes_first_and_the_papers_tables_follow(reports):
    text = words(reports / "audit.html")
    parts = [
        "What to do", "How sure", "What this log cannot tell", "What other ways of choosing",
        "Topic by topic", "Split by period", "Accuracy against learning", "How easy should",
        "The experiment in this log", "Table B-1", "Table B-2", "hold after a delay",
        "main table", "estimators agree", "against the clip", "Novices and experts",
        "Table E1", "Table E2", "Table E3", "Figure E1", "Figure E2", "What was read", "SHA-256",
    ]  # fmt: skip
    places = [text.index(part) for part in parts]
    assert places == sorted(places)
    assert "propensit" not in text[: text.index("Topic by topic")].lower()


def test_the_page_and_tables_hold_the_results_figures(reports, result):
    one = result.finding("easiest")
    lift, low, high = (f"{100 * one[key]:+.1f}" for key in ("lift", "lift_low", "lift_high"))
    assert f"Easiest first {lift} {one['verdict']} {low} to {high}" in words(reports / "audit.html")
    assert json.loads((reports / "audit.json").read_text()) == json.loads(result.to_json())
    lifts = pl.read_csv(reports / "audit-findings.csv", infer_schema_length=None)["lift"]
    assert lifts.to_list() == [finding["lift"] for finding in result.findings]


def test_names_stay_text(reports, result, hostile):
    for page in ((reports / "audit.html").read_text("utf-8"), result._repr_html_()):
        assert not re.search("<script|<img|\x1b", page)
    assert hostile.replace("\x1b", "\ufffd") in words(reports / "audit.html")
    assert "\x1b" not in repr(result)
    cells = set()
    for table in reports.glob("*.csv"):
        with table.open(newline="", encoding="utf-8") as file:
            cells |= {cell for row in csv.reader(file) for cell in row}
    assert f"'{hostile}" in cells
    assert not [cell for cell in cells if cell.startswith(("=", "+", "@"))]


def test_no_learner_id_is_in_the_folder(reports):
    assert "pupil-" not in everything_in(reports)


def test_a_few_learners_get_the_number_needed_and_stay_unnamed(tmp_path, frame):
    largest = frame["learner"].value_counts().sort("count", "learner").tail(17)["learner"]
    few = frame.filter(pl.col("learner").is_in(largest.to_list()))
    path = tmp_path / f"{largest[0]}.csv"
    few.with_columns(name="learner").write_csv(path)
    chosen = [word for one in largest for word in ("--where", f"learner={one}")]
    run("audit", path, *chosen, "--by", "name", "-o", tmp_path / "report")
    text = words(tmp_path / "report" / "audit.html")
    assert re.search(r"cannot tell whether.* only 17 learners, and any verdict needs \d\d", text)
    assert "Learner #17" in text
    assert "pupil-" not in everything_in(tmp_path / "report")


def test_a_fixed_order_offers_mastery_and_no_audit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [(f"p{n}", f"q{k}", int((n + k) % 3 > 0)) for n in range(80) for k in range(10)]
    pl.DataFrame(rows, ["who", "item", "correct"], orient="row").write_csv("exam.csv")
    printed = run("audit", "exam.csv", "--column", "learner=who", "-o", "report", "--json")
    assert json.loads(printed)["findings"] == []
    text = words(tmp_path / "report" / "audit.html")
    assert "no choice to audit" in text
    assert "tutorlens mastery compare exam.csv --column learner=who --median" in text
    assert "What other ways of choosing" not in text
    assert hashlib.sha256((tmp_path / "exam.csv").read_bytes()).hexdigest() in text


@pytest.mark.parametrize("command", ["audit", "check"])
def test_a_narrow_terminal_gets_the_mapping_and_whole_commands(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "50")
    rows = [(f"p{n}", f"q{k}", int((n + k) % 3 > 0)) for n in range(80) for k in range(10)]
    pl.DataFrame(rows, ["who", "Question", "correct"], orient="row").write_csv("my exam.csv")
    printed = run(command, "my exam.csv", "--column", "learner=who")
    fit = "tutorlens mastery fit 'my exam.csv' --column learner=who --accuracy 0.8 -o rule.json"
    assert f"  {fit}" in printed.splitlines()
    assert re.search(r"item\s+(from\s+')?Question", printed)


def test_a_doubt_about_the_reading_comes_first_and_its_option_stays_whole(result, monkeypatch):
    note = "If those \u202erows are a test, add --test 'phase=Post test'"
    doubted = replace(result, reading_notes=(note,))
    assert note in advise(doubted).do[0]
    for width in range(60, 80, 5):
        monkeypatch.setenv("COLUMNS", str(width))
        assert (printed := repr(doubted)).count("--test 'phase=Post test'") == 1
        assert "\u202e" not in printed


def test_horizons_are_drawn_and_the_log_is_optional(tmp_path, log):
    result = tutorlens.audit(log, horizon=2, policies="uniform", top=1)
    text = words(tutorlens.write_report(result, tmp_path))
    assert "Following a policy for longer" in text
    assert "9,000 rows" in text
    assert "Table E1" not in text


def test_forty_topics_stay_under_five_megabytes(tmp_path, result):
    def repeated(records):
        own = [one for one in records if one["topic"] == "topic2"]
        copies = ({**one, "topic": f"Topic number {n}"} for n in range(40) for one in own)
        return (*copies, *(one for one in records if one["topic"] is None))

    tables = {name: repeated(getattr(result, name)) for name in ("topics", "findings", "estimates")}
    page = tutorlens.write_report(replace(result, **tables), tmp_path)
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 5_000_000
    values = pl.read_csv(tmp_path / "audit-estimates.csv.gz", infer_schema_length=None)["value"]
    np.testing.assert_allclose(values, [one["value"] for one in tables["estimates"]], rtol=1e-5)
    assert json.loads((tmp_path / "audit.json").read_text())["findings"] == list(
        map(dict, tables["findings"])
    )
    assert "Topic number 39" in words(page)


@pytest.mark.parametrize("width", [80, 100])
def test_the_terminal_view_is_short_and_splits_no_figure(result, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    lines = repr(result).splitlines()
    assert len(lines) <= 40
    assert max(map(len, lines)) <= width
    one = result.finding("hardest")
    assert any(
        f"({100 * one['lift_low']:+.1f} to {100 * one['lift_high']:+.1f})" in x for x in lines
    )


def test_the_mastery_report_compares_rules(reports, comparison):
    text = words(reports / "mastery.html")
    assert f"The best streak, {comparison.best_streak['setting']}," in text
    assert text.index("What to do") < text.index("Questions against errors")
    assert pl.read_csv(reports / "mastery-rules.csv").height == len(comparison.rules)
    assert "<svg" in comparison._repr_html_()


def test_the_errors_interval_approaches_the_normal_one():
    reach = 1.96 * (0.2 * 0.8 / 40_000 + 0.3 * 0.7 / 10_000) ** 0.5 / 2
    expected = (0.25 - reach, 0.25 + reach)
    assert error_interval(0.2, 40_000, 0.3, 10_000) == pytest.approx(expected, abs=1e-4)


def test_every_axis_has_at_least_two_ticks():
    for low in (0, -0.003, -0.4, -7, -45):
        for high in (0.001, 0.09, 0.26, 3, 40, 2600):
            assert 2 <= len(Axis.around([low, high]).ticks) <= 6


def test_other_results_have_no_report(tmp_path, log):
    with pytest.raises(tutorlens.InputError, match="no report for a CheckResult"):
        tutorlens.write_report(tutorlens.check(log), tmp_path)


def test_the_terminal_fits_a_screen_whatever_the_log(untidy_result, untidy_log, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    policies = [
        replace(one, policy=f"weights:{'long' * 20}{n}")
        for n in range(9)
        for one in untidy_result.findings
    ]
    untidy_result = replace(untidy_result, assumption=NOTHING_UNLOGGED)
    notes = tuple(f"Note {n} on how the log was read." for n in range(200))
    crowded = replace(untidy_result, findings=tuple(policies), reading_notes=notes, notes=notes)
    for result in (untidy_result, crowded):
        text = repr(result)
        assert len(text.splitlines()) <= 40
        assert "Test % (95%)" in text and result.assumption in " ".join(text.split())
    checked = tutorlens.check(replace(untidy_log, notes=notes))
    assert len(repr(checked).splitlines()) <= 40
    assert re.search(r"\d+ more notes", repr(checked))
    assert "Item difficulty" in checked._repr_html_()


def test_like_notes_are_said_once():
    notes = [f"Q1 has {count} answers at 0.5." for count in ("90", "1,200", "7")]
    assert as_one(notes) == "Q1 has 7 to 1,200 answers at 0.5."


def test_a_range_that_leaves_out_zero_without_a_verdict_has_its_reason(result, tmp_path):
    doubted = tuple(
        replace(one, verdict="unknown", reason="Too few came back.") if one.topic is None else one
        for one in result.findings
    )
    result = replace(result, findings=doubted, sweep=())
    text = words(tutorlens.write_report(result, tmp_path))
    assert "though the range leaves out zero. Too few came back." in text
    assert "* Too few came back." in repr(result)
    assert "Every verdict is unknown" not in text and "some within 2 topics" in text


def test_a_colour_says_better_or_worse(result, tmp_path):
    risen = tuple(replace(one, verdict="higher") for one in result.findings)
    page = tutorlens.write_report(replace(result, findings=risen), tmp_path).read_text("utf-8")
    for title, tone in (("Response time", "worse"), ("Lasting learning", "better")):
        assert re.search(rf'<figcaption>{title}</figcaption>\s*<div class="row {tone}"', page)


def test_accuracy_when_an_item_returns_is_not_charted_as_learning(result, tmp_path):
    some = tuple(one for one in result.findings if one.reward in ("correct", "next_correct"))
    text = words(tutorlens.write_report(replace(result, findings=some), tmp_path))
    assert "cannot show how they trade off" in text and "Change in accuracy" not in text


def test_a_page_has_plain_settings_and_none_of_the_authors_folders(result, frame, tmp_path):
    frame.write_csv(tmp_path / "answers.csv")
    name = f"file:{tmp_path / 'policy.json'}"
    files = {"policies": [name], "prerequisites": str(tmp_path / "order.csv")}
    result = replace(result, settings={**result.settings, **files})
    (tmp_path / "audit.json").write_text("Someone else's.")
    page = tutorlens.write_report(result, tmp_path, log=tmp_path / "answers.csv")
    assert str(tmp_path) not in page.read_text("utf-8")
    assert 'href="audit-2-findings.csv"' in page.read_text("utf-8")
    for said in ("Read as answers.csv", "file:policy.json", "Learning is counted after 1 day"):
        assert said in words(page)


def test_the_rows_behind_the_findings_are_explained(untidy_result, untidy_log):
    used, rows = untidy_result.finding("uniform").rows, untidy_log.answers.height
    assert f"{used:,} of the {rows:,} rows" in " ".join(advise(untidy_result).sure)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_under_a_cap_on_memory_a_chart_becomes_its_figures():
    script = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (8 * 2**30, 8 * 2**30))
from tutorlens.report import blocks, markup, plots
line = plots.lines([{"x": 3, "y": 0.625}], plots.axis("x", "Week"), plots.axis("y", "Share"))
page = blocks.Page("Capped", [blocks.Charts([blocks.Plot("Trend", line)])])
print(markup.render(page, "", whole=True))
"""
    page = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert all(part in page.stdout for part in ("Trend", "Week", "0.625", "ulimit -v"))

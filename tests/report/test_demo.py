import json

from typer.testing import CliRunner

import tutorlens
from tutorlens.cli import app


def test_the_demo_writes_both_reports_and_a_rule(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = CliRunner().invoke(app, ["demo", "--json"], catch_exceptions=False)
    document = json.loads(outcome.stdout)
    audit, mastery, rule = (tmp_path / name for name in document["files"])
    assert "Each estimate beside its truth" in audit.read_text("utf-8")
    assert "simulated data" in mastery.read_text("utf-8")
    assert tutorlens.mastery.load_rule(rule).start().decision == "continue"

    truths = {(one["method"], one["policy"], one["reward"]): one for one in document["truths"]}
    ours, papers = (truths[method, "uniform", "correct"] for method in ("default", "paper"))
    assert abs(ours["lift"] - ours["true_lift"]) < 0.02
    assert abs(papers["lift"] - papers["true_lift"]) > 0.02

import json

import polars as pl
from typer.testing import CliRunner

from tutorlens import InputError
from tutorlens.cli import app


def run(command):
    return CliRunner().invoke(app, ["mastery", *command.split()])


def test_fit_apply_and_compare(make_log, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = make_log(learners=100).with_columns(pl.col("learner").replace("0", "=1+1"))
    log.write_csv("log.csv")

    fitted = json.loads(run("fit log.csv -o rule.json --accuracy 0.75 --json").stdout)
    assert fitted["log"]["rows"] == 4000 and fitted["standard"]["accuracy"] == 0.75
    decisions = json.loads(run("apply rule.json log.csv --json").stdout)["decisions"]
    assert len(decisions) == 100
    assert list(decisions[0]) == ["learner", "topic", "decision", "questions", "probability"]
    assert "Mastered" in run("apply rule.json log.csv -o decisions.csv").stdout
    assert pl.read_csv("decisions.csv", infer_schema=False)["learner"][-1] == "'=1+1"

    compared = json.loads(run("compare log.csv --rule rule.json --json").stdout)
    assert compared["standard"]["accuracy"] == 0.75
    keys = ["rule", "setting", "questions", "error", "false_pass", "false_hold"]
    assert list(compared["rules"][0]) == keys

    assert isinstance(run("fit log.csv -o log.csv").exception, InputError)
    assert pl.read_csv("log.csv", infer_schema=False).height == 4000

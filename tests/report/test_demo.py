import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

import tutorlens
from tutorlens import demonstration
from tutorlens.cli import app


def test_the_demo_reviews_a_tutor_and_its_policy_teaches_more(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = CliRunner().invoke(app, ["demo", "--json"], catch_exceptions=False)
    document = json.loads(outcome.stdout)
    files = {name: Path(path) for name, path in document["files"].items()}
    assert "The forecast beside the truth" in files["index"].read_text("utf-8")
    assert "Each estimate beside its truth" in files["audit"].read_text("utf-8")
    assert "simulated data" in files["mastery"].read_text("utf-8")
    assert tutorlens.mastery.load_rule(files["rule"]).start().decision == "continue"

    first, known = document["actions"][0], document["taught"][0]
    assert (first["part"], first["verdict"]) == ("recommend", "higher")
    assert first["command"].endswith(f"--policy {files['policy']}")
    assert tutorlens.load_policy(files["policy"]).forecast.lift == pytest.approx(known["lift"])
    assert known["true_lift"] > 0.03 * known["true_deployed"]

    truths = {(one["policy"], one["reward"]): one for one in document["truths"]}
    uniform = truths["uniform", "correct"]
    assert abs(uniform["lift"] - uniform["true_lift"]) < 0.02


def test_todays_tutor_does_live_what_it_did_in_the_log():
    simulation = tutorlens.simulate(tutor="random", rows=20_000, items=20, difficulty=2)
    cohort = simulation.cohort(simulation.frame["learner"].n_unique())
    demonstration._teach_as_logged(simulation.log, cohort)
    assert cohort.frame.height == 20_000
    logged = simulation.known(delay=86400)["known"].mean()
    assert cohort.known(86400).mean() == pytest.approx(logged, rel=0.08)
    assert cohort.frame["correct"].mean() == pytest.approx(
        simulation.frame["correct"].mean(), abs=0.04
    )

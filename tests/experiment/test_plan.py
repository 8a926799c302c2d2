import json
from collections import Counter
from hashlib import sha256
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from statsmodels.stats.power import TTestIndPower
from typer.testing import CliRunner

from benchmarks.experiment import simulated
from tutorlens import InputError
from tutorlens.cli import app
from tutorlens.experiment import assign, plan
from tutorlens.experiment.spread import spread_of

TEST = pl.col("role") == "test"
RULE = Path(__file__).parent.parent / "mastery/stored/default-format-1.json"
POLICY = Path(__file__).parent.parent / "courses/stored/schedule-format-1.json"


def test_the_size_is_a_t_tests_with_room_for_dropout():
    log = simulated(0, 400, dropout=0.25, practice=20).drop("arm")
    scores = log.filter(TEST).group_by("learner").agg(pl.col("correct").mean())["correct"]
    tested = TTestIndPower().solve_power(0.03 / scores.std(), power=0.9, alpha=0.05)
    result = plan(log, effect=0.03, power=0.9)
    assert result.tested_per_arm == np.ceil(tested)
    assert result.learners_per_arm == pytest.approx(tested * 400 / len(scores), abs=3)
    assert result.weeks == pytest.approx(2 * result.learners_per_arm / 168, 0.01)
    sizes = {one.option: one.learners_per_arm for one in result.options}
    longer = plan(simulated(0, 2000, practice=0, test=24), effect=0.03, power=0.9)
    assert sizes["with a test twice as long"] * len(scores) / 400 == pytest.approx(
        longer.learners_per_arm, rel=0.12
    )
    assert sizes["with history"] < 0.6 * sizes["as planned"]


def test_the_correlation_within_classes_is_recovered():
    rng = np.random.default_rng(0)
    room = np.repeat(np.arange(600), rng.integers(5, 30, 600))
    values = rng.normal(0, 0.5, 600)[room] + rng.normal(size=len(room)) + 3 * (room % 2)
    assert spread_of(values, room % 2, room).correlation == pytest.approx(0.2, abs=0.03)


def test_classes_need_more_learners():
    log = simulated(0, 600, classes=30, practice=0)
    by_class, by_learner = plan(log, effect=0.05), plan(log, effect=0.05, unit="learner")
    assert by_class.unit == "room"
    assert by_class.learners_per_arm > 2 * by_learner.learners_per_arm


def test_a_log_without_a_test_gets_a_rough_plan(tmp_path):
    simulated(0, test=0).write_csv(path := tmp_path / "log.csv")
    run = CliRunner().invoke(app, ["experiment", "plan", str(path), "--effect", "0.05", "--json"])
    assert "no test" in json.loads(run.stdout)["notes"][0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "what to look for"),
        ({"effect": 3}, "0.03 is 3 points"),
        ({"effect": float("nan")}, "0.03 is 3 points"),
        ({"effect": 0.1, "power": 80}, "such as 0.8"),
        ({"effect": 0.1}, "answers from 6"),
    ],
)
def test_what_cannot_be_planned_is_explained(options, words):
    with pytest.raises(InputError, match=words):
        plan(simulated(0, 6), **options)


def test_arms_follow_the_published_hash():
    for learner in range(50):
        low = sha256(f"spacing\n{learner}".encode()).digest()[0] < 128
        arms = {assign(one, "spacing") for one in (learner, f" {learner}", float(learner))}
        assert arms == {"control" if low else "treatment"}


def test_arms_take_their_shares_and_experiments_are_independent():
    pairs = Counter((assign(one, "x", {"b": 1, "a": 3}), assign(one, "y")) for one in range(8000))
    assert pairs["a", "control"] == pytest.approx(3000, abs=150)
    assert pairs["b", "treatment"] == pytest.approx(1000, abs=100)
    for arguments in ((None, "x"), (1, ""), (1, "x", ["a"]), (1, "x", {"a": 1, "b": 0})):
        with pytest.raises(InputError):
            assign(*arguments)


def policy_that_lifts(folder, lift, low):
    stored = json.loads(POLICY.read_text("utf-8"))
    stored["forecast"] |= {"items": 50, "lift": lift, "lift_low": low, "lift_high": lift + 2}
    (path := folder / "policy.json").write_text(json.dumps(stored), "utf-8")
    return path


def test_a_policy_is_planned_at_its_forecast_and_at_its_cautious_end(tmp_path):
    log = simulated(0, practice=0)
    sizes = [plan(log, effect=one).learners_per_arm for one in (0.06, 0.02)]
    options = plan(log, policy=policy_that_lifts(tmp_path, 3, 1)).options
    assert [options[0].learners_per_arm, options[1].learners_per_arm] == sizes
    assert "includes no gain" in plan(log, policy=policy_that_lifts(tmp_path, 3, -1)).notes[-1]
    with pytest.raises(InputError, match="forecasts no gain"):
        plan(log, policy=policy_that_lifts(tmp_path, -1, -2))
    both = plan(rule_log(), policy=policy_that_lifts(tmp_path, 3, 1), rule=RULE)
    assert both.arms == ("control", "policy", "rule", "policy+rule")
    corrected = next(one for one in both.options if "3 comparisons" in one.option)
    assert corrected.learners_per_arm == pytest.approx(1.33 * both.learners_per_arm, rel=0.03)


def rule_log():
    """Learners practise from 1 to 12 questions of the stored rule's topic."""
    topic = next(iter(json.loads(RULE.read_text("utf-8"))["topics"]))
    log = simulated(0, 240, practice=12).with_columns(topic=pl.lit(topic))
    return log.filter(TEST | (pl.col("item") <= pl.col("learner") // 2 % 12))


def test_a_rule_is_planned_by_its_forecast_of_questions():
    topic = next(iter(json.loads(RULE.read_text("utf-8"))["topics"].values()))
    change = topic["expected"]["questions"]["value"] - 6.5
    result = plan(rule_log(), rule=RULE)
    option = next(one for one in result.options if one.option.endswith("at the forecast"))
    needed = TTestIndPower().solve_power(abs(change) / np.arange(12).std(), power=0.8, alpha=0.05)
    assert option.effect == pytest.approx(change)
    assert option.learners_per_arm == pytest.approx(max(needed, 15), abs=2)
    assert result.learners_per_arm == plan(rule_log(), effect=0.03).learners_per_arm
    with pytest.raises(InputError, match="no forecast"):
        plan(simulated(0).with_columns(topic=pl.lit("another")), rule=RULE)

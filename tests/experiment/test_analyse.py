import json

import numpy as np
import polars as pl
import pytest
from statsmodels.stats.weightstats import CompareMeans
from typer.testing import CliRunner

import tutorlens
from benchmarks.experiment import simulated
from tutorlens import InputError
from tutorlens.cli import app
from tutorlens.experiment import analyse
from tutorlens.experiment.arms import arm_records, arm_sums
from tutorlens.log.shards import split_log
from tutorlens.report.terminal import render
from tutorlens.report.views.experiment import arm_blocks

TEST, TREATED, LEARNER = pl.col("role") == "test", pl.col("arm") == "treatment", pl.col("learner")


@pytest.fixture(scope="module")
def winning():
    return simulated(1, 300, effects=(0, 0.16))


def on(result, outcome):
    return next(one for one in result.effects if one.outcome == outcome)


def check(result, name):
    return next(one for one in result.checks if one.check == name)


def test_the_test_leads_and_agrees_with_statsmodels(winning):
    result = analyse(winning)
    scores = winning.filter(TEST).group_by("learner", "arm").agg(pl.col("correct").mean())
    arms = (scores.filter(arm=arm)["correct"].to_numpy() for arm in ("treatment", "control"))
    first = result.effects[0]
    theirs = CompareMeans.from_data(*arms).tconfint_diff(usevar="unequal")
    assert (first.low, first.high) == pytest.approx(theirs)
    assert (first.outcome, first.verdict, first.control) == ("test", "higher", "control")
    assert on(result, "items_right").difference == pytest.approx(12 * first.difference)
    assert on(result, "minutes").value == pytest.approx(34 / 60)
    assert on(result, "questions").value == 4
    assert not on(result, "practice_accuracy").measures_learning
    assert all(one.passed for one in result.checks)
    assert repr(result).startswith("Ship treatment")
    assert analyse(winning, control="treatment").decision.action == "do not ship"


def test_an_open_result_says_for_how_long():
    decision = analyse(simulated(2, 200, effects=(0, 0.02))).decision
    assert decision.action == "keep going"
    assert decision.more_weeks == pytest.approx(2 * (decision.learners_per_arm - 100) / 168, 0.01)


def test_no_worse_in_less_time_ships():
    log = simulated(3, 600, practice=8)
    log = log.filter(~(TREATED & ~TEST & (pl.col("item") > 3)))
    assert analyse(log).decision.action == "keep going"
    assert "fewer minutes" in analyse(log, same_within=0.08).decision.headline


def test_probes_stand_in_for_a_test_and_practice_does_not(winning):
    practice = winning.with_columns(role=pl.lit("practice"))
    assert analyse(practice.with_columns(probe=winning["role"] == "test")).outcome == "probes"
    result = analyse(practice)
    assert on(result, "practice_accuracy").verdict == "higher"
    assert (result.outcome, result.decision.action) == (None, "cannot tell")


def test_a_users_column_decides_and_is_never_its_own_covariate():
    log = simulated(1, 100, history=2).with_columns(grade=LEARNER % 7 + 5 * (LEARNER % 2))
    first = analyse(log, outcome="grade").effects[0]
    grades = np.arange(100) % 7 + 5 * (np.arange(100) % 2)
    assert first.outcome == "grade"
    assert first.difference == pytest.approx(grades[1::2].mean() - grades[::2].mean())
    assert first.high - first.low > 1
    assert analyse(log, outcome="grade", lower_is_better=True).decision.action == "do not ship"


def test_classes_are_found_and_widen_the_interval():
    log = simulated(4, 400, classes=14, class_share=0.4).with_columns(
        variant="arm", age=LEARNER % 9, pupil_number=LEARNER
    )
    by_class, by_learner = analyse(log), analyse(log, unit="learner")
    assert (by_class.unit, by_learner.unit) == ("room", "learner")
    wide, narrow = (one.effects[0].high - one.effects[0].low for one in (by_class, by_learner))
    assert wide > 2 * narrow
    assert analyse(log.with_columns(school=pl.col("room") % 8)).unit == "school"
    assert analyse(log.with_columns(room=LEARNER % 13)).unit == "learner"


def test_one_school_an_arm_gets_no_verdict(winning):
    result = analyse(winning.with_columns(school=LEARNER % 2))
    assert (result.effects[0].low, result.decision.action) == (None, "cannot tell")
    assert "single school" in repr(result)


def test_history_narrows_the_interval_and_later_practice_does_not():
    log = simulated(5, 200, effects=(0, 0.05), history=30, test=30)
    first = analyse(log).effects[0]
    assert first.high - first.low < 0.7 * (first.unadjusted_high - first.unadjusted_low)
    assert first.low < 0.05 < first.high
    flipped = log.with_columns(pl.col("correct") ^ (TREATED & ~TEST).fill_null(False))
    assert analyse(flipped).effects[0] == first


def test_a_stray_or_missing_arm_changes_nothing(winning):
    stray = pl.when(pl.int_range(pl.len()) == 2).then(pl.lit("treatment"))
    result = analyse(winning.with_columns(arm=stray.when(~TEST).then("arm")))
    assert result.effects == analyse(winning).effects
    assert check(result, "two_arms").learners == 1


def test_dropout_of_the_weak_is_not_a_gain():
    log = simulated(6, 600)
    weak = pl.col("correct").filter(TEST).mean().over("learner") < 0.3
    result = analyse(log.filter(~(TEST & TREATED & weak)))
    first = result.effects[0]
    assert first.low > 0 > first.dropout_low
    assert (first.verdict, result.decision.action) == ("unknown", "do not ship")


def test_an_easier_test_is_not_a_gain(winning):
    result = analyse(winning.with_columns(pl.col("item") + 3 * (TEST & TREATED)))
    assert (result.effects[0].verdict, result.decision.action) == ("unknown", "do not ship")
    assert "different items" in result.decision.headline


def test_a_test_of_what_each_studied_is_noted():
    log = simulated(7, practice=12)
    log = log.with_columns(item=(pl.col("item") % 1000 % 12 + LEARNER // 2) % 30)
    assert "those that they studied" in check(analyse(log), "items").sentence


def test_uneven_sizes_hold_a_release_unless_they_were_meant(winning):
    log = winning.filter(TREATED | (LEARNER % 6 == 0))
    assert analyse(log).decision.action == "do not ship"
    assert analyse(log, shares={"control": 1, "treatment": 3}).decision.action == "ship"


def test_arms_that_differed_beforehand_are_flagged():
    log = simulated(8, history=3)
    log = log.with_columns(pl.col("correct") | (pl.col("arm").is_null() & (LEARNER % 2 == 1)))
    assert check(analyse(log), "balance").blocks


@pytest.mark.parametrize(
    "arms",
    [
        ("control", "policy", "rule", "policy+rule"),
        ("old/old", "policy/old", "old/rule", "policy/rule"),
    ],
)
def test_two_changes_are_told_apart_and_corrected(arms):
    result = analyse(simulated(9, 800, arms=arms, effects=(0, 0.1, 0, 0.1)))
    truths = {"policy": 0.1, "rule": 0, "interaction": 0}
    assert {one.factor: one.low < truths[one.factor] < one.high for one in result.factors} == (
        dict.fromkeys(truths, True)
    )
    clearest = min(result.effects[:3], key=lambda one: one.p_value)
    assert clearest.p_corrected == pytest.approx(3 * clearest.p_value)
    assert len(repr(result).splitlines()) <= 40


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda log: log.drop("arm"), {}, "no arms"),
        (lambda log: log.filter(TREATED), {}, "the one arm 'treatment'"),
        (lambda log: log.filter(~TREATED | (LEARNER < 6)), {}, "'treatment' has only 3 learners"),
        (lambda log: log, {"control": "old"}, "no arm 'old'"),
        (lambda log: log, {"outcome": "grade"}, "no outcome 'grade'"),
        (lambda log: log, {"outcome": "probes"}, "no value after the split"),
        (lambda log: log.with_columns(mark=pl.lit("B")), {"outcome": "mark"}, "holds 'B'"),
        (lambda log: log, {"unit": "school"}, "school"),
    ],
)
def test_what_cannot_be_compared_is_explained(winning, change, options, words):
    with pytest.raises(InputError, match=words):
        analyse(change(winning), **options)


def test_a_test_in_one_arm_cannot_be_compared(winning):
    result = analyse(winning.filter(~(TEST & TREATED)))
    assert result.decision.action == "cannot tell"
    assert json.loads(result.to_json())["effects"][0]["difference"] is None


def test_the_command_writes_a_report_in_which_names_stay_text(winning, tmp_path):
    log = winning.with_columns(pl.col("arm").replace("treatment", "<b>new"))
    log.write_csv(path := tmp_path / "log.csv")
    run = CliRunner().invoke(
        app, ["experiment", "analyze", str(path), "--json", "-o", str(tmp_path / "report")]
    )
    assert json.loads(run.stdout)["effects"][0]["verdict"] == "higher"
    page = (tmp_path / "report" / "experiment.html").read_text("utf-8")
    assert "Ship &lt;b&gt;new" in page
    assert "<b>new" not in page


def test_the_audits_table_leads_with_the_test_however_the_log_is_cut():
    frame = simulated(1, 300, effects=(0, 0.16), classes=20).rename({"room": "class"})
    log = tutorlens.read_log(frame)

    def records(parts):
        right = pl.when(pl.col("role") == "practice").then(pl.col("correct").cast(float))
        sums = [
            arm_sums(shard, {"correct": shard.answers.select(right).to_series().to_numpy()})
            for shard in split_log(log, parts)
        ]
        return arm_records(sums, ["all"])

    whole, first = records(1), analyse(log).effects[0]
    assert records(3) == whole
    assert (whole[1]["reward"], whole[1]["unit"]) == ("test", "class")
    assert whole[1]["difference_low"] == pytest.approx(first.low)
    assert whole[3]["value"] == pytest.approx(frame.filter(TREATED, ~TEST)["correct"].mean())
    table = render(arm_blocks(whole))
    assert table.index("Test") < table.index("Practice accuracy")


@pytest.mark.parametrize("method", ["default", "paper"])
def test_an_audit_compares_all_learners_by_class_despite_a_stray_arm(method, tmp_path):
    log = simulated(1, 160, effects=(0, 0.16), classes=16, practice=20).rename({"room": "classId"})
    shuffled = pl.Series(np.random.default_rng(0).integers(10, size=log.height))
    log = log.with_columns(item=pl.when(TEST).then("item").otherwise(shuffled))
    log[3, "arm"] = "treatmnet"
    log.write_csv(path := tmp_path / "log.csv")
    options = ["--method", method, "--policy", "uniform", "--reward", "correct", "--json"]
    run = CliRunner().invoke(app, ["audit", str(path), *options], catch_exceptions=False)
    arms, first = json.loads(run.stdout)["arms"], analyse(log).effects[0]
    assert (arms[0]["reward"], arms[0]["unit"], arms[0]["in_two_arms"]) == ("test", "classId", 1)
    assert arms[1]["difference_low"] == pytest.approx(first.low)
    assert (arms[3]["reward"], arms[2]["learners"] + arms[3]["learners"]) == ("correct", 160)
    assert arms[3]["value"] == pytest.approx(log.filter(TREATED, ~TEST)["correct"].mean())

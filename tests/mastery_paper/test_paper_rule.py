import json
import math
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from scipy import stats
from typer.testing import CliRunner

from tutorlens import InputError, mastery
from tutorlens.cli import app
from tutorlens.mastery.paper.own_model import even_runs
from tutorlens.mastery.rule import DECISIONS


def play(rule, answers):
    state = rule.start()
    for correct, seconds in answers:
        state = rule.step(state, "item", correct, seconds)
    return state


def masters_log(learners=20):
    """Learner k is right 20 + k times out of 40, in 4 seconds each."""
    rows = [
        (f"learner {k}", f"item {place}", place < 20 + k, 4.0)
        for k in range(learners)
        for place in range(40)
    ]
    return pl.DataFrame(rows, ["learner", "item", "correct", "response_time"], orient="row")


def test_stops_just_inside_its_table():
    rule = mastery.solve().rule
    limit = rule.stop_below[2][2]
    assert play(rule, [(True, limit / 2 - 0.01)] * 2).decision == "mastered"
    assert play(rule, [(True, limit / 2 + 0.01)] * 2).decision == "continue"


def test_levelling_off_is_the_only_way_to_not_yet():
    failing = [(False, 5)] * 200
    state = play(mastery.solve().rule, failing)
    times = [stats.lomax(1 + k, scale=5 + 5 * k) for k in range(15)]
    scores = [time.expect(lambda t: 1 - t / 20, ub=20) / (2 + k) for k, time in enumerate(times)]
    last_large_move = np.flatnonzero(np.abs(np.diff(scores)) >= 0.01)[-1] + 1
    assert (state.decision, state.questions) == ("not_yet", last_large_move + 3)
    assert play(mastery.solve(level_off=0).rule, failing).decision == "continue"


def test_the_threshold_takes_over_past_the_table():
    rule = mastery.solve(table_answers=3, level_off=0).rule
    answers = [(False, 2)] * 3 + [(True, 2)] * 20
    state = play(rule, answers)
    before = play(rule, answers[: state.questions - 1])
    assert state.decision == "mastered"
    assert before.evidence[3] < 0.5 <= state.evidence[3]


def test_a_missing_time_is_the_pace_so_far():
    rule = mastery.solve().rule
    assert play(rule, [(True, 9), (False, None)]) == play(rule, [(True, 9), (False, (5 + 9) / 2)])


def test_a_returning_learner_keeps_their_answers():
    rule = mastery.solve().rule
    earlier = rule.read_state(play(rule, [(True, 3)]).to_json())
    state = rule.step(rule.start(earlier=earlier), "item", True, 3)
    assert (state.decision, state.questions) == ("mastered", 1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"table_answers": 4, "level_off": 0},
        {"prior": (4, 1, 4, 20)},
        {"prior": (1e-50, 1e-50, 1e-50, 1e-50)},
        {"prior": (1e50, 1e-50, 1e50, 1e50), "time_limit": 1e-50},
    ],
)
def test_whole_runs_and_a_reloaded_rule_agree_with_steps(options, tmp_path):
    rule = mastery.solve(**options).rule
    rule.save(tmp_path / "rule.json")
    loaded = mastery.load_rule(tmp_path / "rule.json")
    random = np.random.default_rng(1)
    correct = random.random((200, 30)) < random.random((200, 1))
    seconds = random.exponential(5, (200, 30))
    seconds[random.random((200, 30)) < 0.1] = math.nan
    seconds[0], seconds[1] = 1e308, 1e-300
    outcomes = rule.decide_answers(*even_runs(correct, seconds))
    states = [play(loaded, zip(*run, strict=True)) for run in zip(correct, seconds, strict=True)]
    assert [state.decision for state in states] == [DECISIONS[code] for code in outcomes.decision]
    assert [state.questions for state in states] == outcomes.questions.tolist()
    assert [state.probability for state in states] == pytest.approx(outcomes.probability)
    assert all(loaded.read_state(state.to_json()) == state for state in states)


def test_deciding_imports_no_array_library(tmp_path):
    mastery.solve().save(tmp_path / "rule.json")
    script = (
        "import sys; from tutorlens import mastery; rule = mastery.load_rule('rule.json');"
        "rule.step(rule.start(), 'a', True, 3);"
        "sys.exit(bool({'numpy', 'numba', 'scipy', 'polars'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_a_table_with_a_short_row_is_refused(tmp_path):
    document = mastery.solve(table_answers=3).rule.model_dump(mode="json")
    document["stop_below"][2].pop()
    (tmp_path / "rule.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match="stop_below"):
        mastery.load_rule(tmp_path / "rule.json")


def test_calibration_takes_the_score_that_most_masters_reach():
    calibration = mastery.calibrate(masters_log(), reached_by=0.9)
    credit = 1 - 165 / (20 * 40) * (1 - (165 / 185) ** 40)
    assert calibration.threshold == pytest.approx((1 + 22) / 42 * credit)
    assert calibration.rule.threshold == calibration.threshold


@pytest.mark.parametrize("times", [pl.exclude("response_time"), pl.all()], ids=["absent", "empty"])
def test_applying_needs_times(times):
    log = masters_log().with_columns(response_time=pl.lit(None, pl.Float64)).select(times)
    with pytest.raises(InputError, match="response_time"):
        mastery.apply(mastery.solve().rule, log)


def test_calibration_needs_times_and_enough_masters():
    with pytest.raises(InputError, match=r"columns={'response_time'"):
        mastery.calibrate(masters_log().drop("response_time"))
    with pytest.raises(InputError, match="at least 10"):
        mastery.calibrate(masters_log(3))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--prior 1,0,1,5", "--prior: beta is 0.*above 0"),
        ("--prior 1,1,nan,5", "--prior: n is nan"),
        ("--prior 1,1,5", "--prior.*four numbers"),
        ("--discount 1", "--discount.*at most 0.99"),
        ("--threshold 1", "--threshold.*below 1"),
        ("--threshold 0", "--threshold.*above 0"),
        ("--time-limit -3", "--time-limit.*above 0"),
        ("--level-off -1", "--level-off.*0 to 1"),
        ("--solver guess", "--solver.*exact or td"),
        ("--solver td --prior 50,1,1,5", "--prior.*outside"),
        ("--no-stopping -o unused.json", "--no-stopping"),
    ],
)
def test_bad_options_are_named(arguments, message):
    with pytest.raises(InputError) as raised:
        CliRunner().invoke(app, f"mastery solve {arguments}", catch_exceptions=False)
    assert re.search(message, raised.value.message)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "of non-masters"),
        ("--prior 4,1,4,20", "passes every learner before the first question"),
        ("--threshold 0.999", "No learner can pass"),
        ("--no-stopping", "stopping switched off"),
    ],
)
def test_solve_says_what_the_rule_does(arguments, words):
    printed = CliRunner().invoke(app, f"mastery solve {arguments}").stdout
    assert words in " ".join(printed.split())
    document = json.loads(CliRunner().invoke(app, f"mastery solve {arguments} --json").stdout)
    assert f"{document['value']:.6f}" in printed


def test_calibrate_saves_its_rule(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    masters_log().write_csv("masters.csv")
    printed = CliRunner().invoke(app, "mastery calibrate masters.csv -o rule.json").stdout
    assert f"{mastery.load_rule('rule.json').threshold:.3f}" in printed

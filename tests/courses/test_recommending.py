import json
from functools import partial

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import tutorlens
from benchmarks.recommend_teaching import Live, Today, teach
from tutorlens.cli import app
from tutorlens.courses import recommending
from tutorlens.courses.course import Sittings


@pytest.fixture(scope="module")
def taught(world, policy):
    return teach(world, partial(Live, policy), 150, seed=2)


def test_the_gain_is_real_and_within_its_range(world, recommended, taught):
    said = recommended.finding()
    live = (taught.known() - teach(world, Today, 150, seed=2).known()).mean()
    assert said.verdict == "higher" and not recommended.near_today
    assert live > 1 and said.lift_low < live < said.lift_high
    accuracy = recommended.finding(reward="correct").value
    assert taught.log()["correct"].mean() == pytest.approx(accuracy, abs=0.06)


def test_todays_own_policy_is_forecast_to_change_nothing(recommended, answers):
    known, correct = (recommended.finding("uniform", one) for one in ("known", "correct"))
    assert known.lift_low < 0 < known.lift_high and abs(known.lift) < 0.6
    assert correct.deployed == pytest.approx(answers["correct"].mean(), abs=0.03)


def test_time_spent_on_retired_items_is_not_held_against_todays_tutor(answers):
    early = pl.col("time").min().over("learner").rank() < 0.4 * pl.len()
    item = pl.col("item").cast(str)
    old = early & (item < "t1-q31")
    log = answers.with_columns(item=pl.when(old).then(item + "-old").otherwise(item))
    log = log.with_columns(
        time=pl.when(early).then(pl.col("time") - pl.duration(days=200)).otherwise("time")
    )
    result = tutorlens.recommend(log)
    assert result.course["items"] == 60
    assert abs(result.finding("uniform").lift) < 0.4
    assert result.policy.topics["topic1"].items["t1-q01-old"].pool is None


def test_the_file_keeps_the_forecast(recommended):
    said, kept = recommended.finding(), recommended.policy.forecast
    assert (kept.lift, kept.lift_low, kept.items) == (said.lift, said.lift_low, 60)
    assert recommended.curve[-1].known == pytest.approx(said.value)


def test_the_audit_gives_the_selectors_own_propensities(taught, policy, tmp_path):
    policy.save(tmp_path / "policy.json")
    # With concepts, the audit would take the policy's usual order of them for prerequisites.
    log = taught.log().drop("concept")
    audit = tutorlens.audit(
        log, policies=f"file:{tmp_path / 'policy.json'}", rewards="correct", choices=True
    )
    both = log.with_row_index("row").cast({"row": pl.Int64, "item": str})
    both = both.join(audit.choices.cast({"item": str}), on=["row", "item"])
    assert both.height > 0.8 * log.filter(~pl.col("probe")).height
    assert np.allclose(both["probability"], both["propensity"], rtol=1e-3)
    assert abs(audit.findings[-1]["lift"]) < 0.015


def test_the_audit_accepts_propensities_beside_study_cards():
    world = tutorlens.simulate(tutor="study-first", items=20, rows=2000, difficulty=2)
    policy = tutorlens.recommend(teach(world, Today, 100, seed=1).log()).policy
    log = teach(world, partial(Live, policy), 80, seed=2).log()
    assert 0.05 < (log["role"] == "study").mean() < 0.4
    [topic] = tutorlens.audit(log, policies="uniform", rewards="correct").to_dict()["topics"]
    assert topic["propensity"]["used"]


def test_where_nobody_learns_the_policy_stays_near_todays():
    world = tutorlens.simulate(tutor="leitner", learners="fading-boost", items=30, rows=2000)
    log = teach(world, Today, 200, seed=1).log()
    result = tutorlens.recommend(log)
    assert result.near_today and "Nothing is shown to be better" in repr(result)
    assert not any(one.verdict == "higher" for one in result.findings if one.reward == "known")
    live = teach(world, partial(Live, result.policy), 60, seed=1).log()
    assert live["correct"].mean() == pytest.approx(log["correct"].mean(), abs=0.06)
    assert live["probe"].mean() == pytest.approx(0.1, abs=0.02)


def test_the_search_and_the_forecast_share_no_learner(answers):
    log = tutorlens.read_log(answers)
    halves = recommending._halves(recommending.Sequences.of(log), log.learner_hashes(0))
    searched, tested = (set(half.learner) for half in halves)
    assert len(searched) == len(tested) == 500 and not searched & tested


@pytest.mark.parametrize(
    ("tutor", "told"),
    [("study-first", False), ("curriculum", False), ("curriculum", True), ("adaptive-test", False)],
)
def test_the_policy_keeps_to_what_the_course_allows(tutor, told, tmp_path):
    world = tutorlens.simulate(
        tutor=tutor, items=20, rows=6000, concepts=not told, median_answers=25
    )
    if file := tmp_path / "order.csv" if told else None:
        world.prerequisites.write_csv(file)
    policy = tutorlens.recommend(world.frame, prerequisites=file).policy
    cohort, states, everyone = world.cohort(20), [policy.start()] * 20, np.arange(20)
    for _ in range(18):
        choices = [policy.choose(state, seed=who) for who, state in enumerate(states)]
        places = [cohort.items.index(one.item) for one in choices]
        study = np.array([one.role == "study" for one in choices])
        assert (cohort.eligible[everyone, places] != study).all()
        right = cohort.ask(places, study=study).correct
        states = [
            policy.step(state, one.item, bool(correct), role=one.role)
            for state, one, correct in zip(states, choices, right, strict=True)
        ]


def test_a_log_without_a_clock_is_counted_in_questions():
    log = tutorlens.simulate(rows=4000, items=12).frame.drop("time")
    result = tutorlens.recommend(log)
    assert result.course["minutes"] is None and "no clock" in repr(result)
    assert result.course["questions"] == pytest.approx(4000 / log["learner"].n_unique(), rel=0.3)
    with pytest.raises(tutorlens.InputError, match="clock"):
        tutorlens.recommend(log, minutes=5)


def test_one_sitting_says_nothing_of_next_week(answers):
    first = answers.filter(pl.col("time").rank().over("learner") <= 10)
    first = first.with_columns(time=10 * pl.col("time").rank().over("learner") + 1_700_000_000)
    result = tutorlens.recommend(first)
    assert {one.verdict for one in result.findings if one.reward == "known"} == {"unknown"}
    assert result.near_today and "shorter --delay" in result.finding().reason


def test_the_command_with_minutes_a_rule_and_a_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tutorlens.simulate(tutor="random", rows=6000, items=12, topics=2).write("log.csv")
    tutorlens.mastery.fit("log.csv").save("rule.json")
    line = "recommend log.csv -o policy.json --minutes 8 --rule rule.json --report out --json"
    run = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    result = json.loads(run.stdout)
    assert result["course"]["minutes"] == pytest.approx(8, rel=0.05)
    assert {one["reward"] for one in result["findings"]} == {"known", "correct", "minutes"}
    assert {one["topic"] for one in result["findings"]} == {None, "topic1", "topic2"}
    assert all(0 < one["minutes"] < 8 and 0 < one["mastered"] < 1 for one in result["mastery"])
    assert "Knowledge over the course" in (tmp_path / "out/recommend.html").read_text("utf-8")
    assert list(tutorlens.load_policy("policy.json").topics) == ["topic1", "topic2"]


@pytest.mark.parametrize(
    "wrong", [{"explore": 2}, {"delay": "soon"}, {"delay": "nan"}, {"minutes": 0}, {"rule": 3}]
)
def test_a_bad_setting_is_named_before_the_log_is_read(wrong):
    with pytest.raises(tutorlens.InputError, match=next(iter(wrong))):
        tutorlens.recommend("no-such-log.csv", **wrong)


def test_too_few_learners_are_refused(answers):
    with pytest.raises(tutorlens.InputError, match="20 learners"):
        tutorlens.recommend(answers.filter(pl.col("learner").rank("dense") < 20))


def test_sittings_drawn_for_some_minutes_fill_them_exactly():
    logged = Sittings(np.array([0, 2, 3]), np.array([0, 9e4, 5.0]), np.array([100, 200, 50.0]))
    drawn = logged.lasting(700, 40, np.random.default_rng(0))
    assert np.allclose(drawn.totals, 700)
    assert np.allclose((np.diff(drawn.starts) - drawn.lengths[:-1])[drawn.starts[1:] > 0], 89_900)

"""The default audit against simulated truth."""

import json

import numpy as np
import polars as pl
import pytest

import tutorlens
from benchmarks.judging import HELD, NATIVE, WRONG, beside_truth, ranking_choices


def judged(simulation, *, rewards, **options):
    result = tutorlens.audit(
        simulation.log, rewards=rewards, time_limit=20, choices=True, **options
    )
    truth = simulation.truth(policies=NATIVE, choices=ranking_choices(result), rewards=rewards)
    return result, pl.DataFrame(beside_truth(result, truth))


@pytest.fixture(scope="module")
def geography():
    return tutorlens.simulate(tutor="geography", rows=40_000, items=39)


@pytest.fixture(scope="module")
def softmax():
    return tutorlens.simulate(tutor="softmax", rows=20_000, items=20, propensity=True, ratings=True)


@pytest.fixture(scope="module")
def every_reward(geography):
    rewards = ["correct", "log_time", "score", "next_correct", "gain", "next_probe", "continued"]
    return judged(geography, rewards=rewards)


def test_ranges_hold_the_truth_for_every_reward(every_reward):
    _, findings = every_reward
    assert findings.height == 35
    assert findings.select(HELD.mean()).item() >= 0.9
    assert not findings.select(WRONG.any()).item()


def test_it_sees_the_gap_that_the_papers_method_misses(geography, every_reward):
    true = geography.truth(rewards="correct").filter(policy="uniform")["lift"][0]
    ours = every_reward[0].finding("uniform")
    paper = tutorlens.audit(geography.log, method="paper", rewards="correct").finding("uniform")
    assert ours["verdict"] == "higher"
    assert abs(ours["lift"] - true) < 0.012 < 0.025 < abs(paper["lift"] - true)
    assert ours["sentence"].startswith("Choosing at random would raise accuracy by ")


def test_a_reward_does_not_depend_on_the_others_asked(geography, every_reward):
    alone = tutorlens.audit(geography.log, policies="uniform", rewards="log_time")
    for key in ("lift", "lift_low", "lift_high"):
        expected = every_reward[0].finding("uniform", "log_time")[key]
        assert alone.finding("uniform", "log_time")[key] == pytest.approx(expected, abs=1e-6)


def test_checks_and_arms(geography, every_reward):
    result = every_reward[0]
    (topic,) = result.topics
    assert topic["choice_model"]["top1"] > 0.25
    recovered = topic["deployed_recovered"]["correct"]
    assert recovered["modelled"] == pytest.approx(recovered["logged"], abs=0.015)
    assert not topic["drift"]["changed"]
    means = dict(geography.frame.group_by("arm").agg(pl.col("correct").mean()).rows())
    arms = result.to_polars("arms").filter(pl.col("topic").is_null(), reward="correct")
    assert dict(arms["arm", "value"].rows()) == pytest.approx(means)
    assert len(topic["arms_from_the_others"]) == 4
    for arm in topic["arms_from_the_others"]:
        assert arm["high"] - 0.1 < arm["low"] < means[arm["arm"]] < arm["high"]
    json.loads(result.to_json())


def test_a_random_tutor_is_the_same_as_random_and_supports_it_wholly():
    log = tutorlens.simulate(tutor="random", rows=20_000, items=20).log
    finding = tutorlens.audit(log, policies="uniform", rewards="correct").finding("uniform")
    assert finding["verdict"] == "same"
    assert finding["unsupported_share"] < 0.01
    assert finding["mean_weight"] == pytest.approx(1, abs=0.05)


def test_an_item_that_is_hardly_ever_played_gets_a_wide_range():
    frame = tutorlens.simulate(tutor="random", rows=20_000, items=10).frame
    rare = pl.col("item") == "t1-q01"
    frame = frame.filter(~rare | (rare.cum_sum() % 400 == 0))
    result = tutorlens.audit(frame, policies=lambda histories: {"t1-q01": 1.0}, rewards="correct")
    finding = result.findings[-1]
    assert finding["unsupported_share"] > 0.8
    assert finding["lift_high"] - finding["lift_low"] > 0.3


@pytest.mark.parametrize(
    ("learners", "verdict"), [("hard-teaches-more", "lower"), ("no-learning", "unknown")]
)
def test_gain_tells_teaching_from_accuracy(learners, verdict):
    log = tutorlens.simulate(tutor="softmax", learners=learners, rows=30_000, items=20).log
    result = tutorlens.audit(log, policies="easiest", rewards=["correct", "gain"])
    assert result.finding("easiest")["verdict"] == "higher"
    assert result.finding("easiest", "gain")["verdict"] == verdict
    assert bool(result.disagreements) == (verdict == "lower")


def test_gain_is_unknown_without_delayed_answers(softmax):
    since_start = pl.col("time") - pl.col("time").min().over("learner")
    one_sitting = softmax.frame.filter(since_start < pl.duration(hours=1))
    finding = tutorlens.audit(one_sitting, policies="easiest", rewards="gain").finding(
        "easiest", "gain"
    )
    assert finding["verdict"] == "unknown"
    assert "too few to check the knowledge model" in finding["reason"]


def test_true_propensities_are_used(softmax):
    result, findings = judged(softmax, rewards=["correct"])
    assert result.topics[0]["propensity"] == {"used": True, "reason": None}
    assert findings.select(HELD.all()).item()
    ips = result.to_polars("estimates").filter(
        pl.col("clip").is_null(), group="all", policy="uniform", estimator="ips"
    )
    by_hand = softmax.frame.select((pl.col("correct") / 20 / pl.col("propensity")).mean()).item()
    assert ips["value"].item() == pytest.approx(by_hand, rel=1e-5)


@pytest.mark.parametrize(
    "wrong", [pl.lit(1 / 20), pl.col("propensity") / 2, pl.col("propensity").reverse()]
)
def test_implausible_propensities_are_set_aside(softmax, wrong):
    def audit(frame):
        return tutorlens.audit(frame, policies="uniform", rewards="correct")

    result = audit(softmax.frame.with_columns(propensity=wrong))
    assert not result.topics[0]["propensity"]["used"]
    assert result.findings == audit(softmax.frame.drop("propensity")).findings


def test_a_horizon_follows_the_truth_and_loses_its_sample(softmax):
    result = tutorlens.audit(
        softmax.log, policies=[*NATIVE, "easiest"], rewards="correct", horizon=3
    )
    findings = pl.DataFrame(beside_truth(result, softmax.truth(rewards="correct", horizon=3)))
    assert findings["lift"].to_numpy() == pytest.approx(findings["true"].to_numpy(), abs=0.015)
    assert findings.select(HELD.all()).item()
    sizes = result.to_polars("horizons").filter(
        pl.col("topic").is_null(), policy="uniform", estimator="pdis"
    )
    assert (np.diff(sizes["ess"]) < 0).all()
    assert result.finding("easiest")["verdict"] == "unknown"


def test_joint_actions_hold_the_truth(geography):
    result = tutorlens.audit(
        geography.log,
        policies=["easiest", "hardest"],
        rewards="correct",
        action="item,direction,options",
        choices=True,
    )
    assert result.choices.columns == [
        "row",
        "policy",
        "item",
        "probability",
        "direction",
        "options",
    ]
    assert result.choices.filter(policy="hardest")["options"].mode().item() == 0
    findings = pl.DataFrame(beside_truth(result, geography.truth(choices=result.choices)))
    assert findings.select(HELD.all()).item()


def test_a_sweep_rises_with_the_target(softmax):
    result = tutorlens.audit(softmax.log, policies="uniform", rewards="correct", sweep="target")
    sweep = result.to_polars("sweep").filter(pl.col("topic").is_null())
    assert sweep["target"].to_list() == pytest.approx(np.arange(0.5, 0.96, 0.05))
    assert np.corrcoef(sweep["target"], sweep["value"])[0, 1] > 0.97
    assert {finding["policy"] for finding in result.findings} == {"uniform"}


def test_a_changed_tutor_is_noticed_and_periods_tell_the_two_apart():
    simulation = tutorlens.simulate(
        tutor="random", later_tutor="argmax", rows=40_000, items=20, propensity=True
    )
    result = tutorlens.audit(
        simulation.frame.drop("propensity"), policies="uniform", rewards="correct", by="period"
    )
    changed = simulation.frame.filter(pl.col("propensity") != 1 / 20)["time"][0]
    noticed = np.datetime64(result.topics[0]["drift"]["around"])
    assert abs(noticed - np.datetime64(changed)) < np.timedelta64(7, "D")
    splits = result.to_polars("splits").filter(pl.col("topic").is_null())
    assert splits["rows"].sum() == 40_000
    assert splits["unsupported_share"][0] < 0.1 < 0.3 < splits["unsupported_share"][2]


def test_a_numeric_column_is_a_reward(softmax):
    frame = softmax.frame.with_columns(stars=2.0 + 3 * pl.col("correct"), flat=1.0)
    result = tutorlens.audit(
        frame, policies="least-practised", rewards=["correct", "stars", "flat"]
    )
    correct, stars = (result.finding("least-practised", name) for name in ("correct", "stars"))
    assert stars["value"] == pytest.approx(2 + 3 * correct["value"], abs=0.02)
    assert result.topics[0]["skipped_rewards"] == {"flat": "it has the same value on every row"}


@pytest.mark.parametrize("items", [150, 600, 3000])
def test_coin_flips_over_rarely_answered_items_show_no_easy_ones(items):
    rng = np.random.default_rng(items)
    frame = pl.DataFrame(
        {
            "learner": np.arange(9000) // 30,
            "item": rng.integers(0, items, 9000),
            "correct": rng.random(9000) < 0.5,
        }
    )
    for finding in tutorlens.audit(
        frame, policies=["easiest", "hardest"], rewards="correct"
    ).findings:
        assert finding["lift_low"] < 0 < finding["lift_high"]


def test_a_log_of_probes_alone_is_the_same_as_random():
    frame = tutorlens.simulate(tutor="random", rows=10_000, items=10).frame
    result = tutorlens.audit(frame.with_columns(probe=True), policies="uniform", rewards="correct")
    assert result.finding("uniform")["verdict"] == "same"


def test_progress_in_step_is_not_taken_for_a_changed_tutor():
    step = pl.int_range(pl.len()).over("learner")
    frame = tutorlens.simulate(tutor="random", rows=20_000, items=20).frame.filter(step < 30)
    unlocked = pl.col("item").to_physical() % (3 + step)
    frame = frame.with_columns(item=unlocked, time=1.7e9 + 10 * step)
    assert not tutorlens.audit(frame, policies="uniform", rewards="correct").topics[0]["drift"][
        "changed"
    ]


def test_a_huge_bank_is_scored_on_a_share_of_its_learners(softmax, monkeypatch):
    for name, value in (("_MOST_ITEMS_FOR_ALL", 1), ("_LEAST_SCORED_PAIRS", 0)):
        monkeypatch.setattr(f"tutorlens.auditing.default.method.{name}", value)
    result = tutorlens.audit(softmax.log, policies="uniform", rewards="correct")
    finding = result.finding("uniform")
    lift = softmax.truth(policies="uniform", rewards="correct")["lift"][-1]
    assert finding.learners == pytest.approx(300, abs=40)
    assert finding.lift_low < lift < finding.lift_high
    assert "of the learners were scored" in " ".join(result.notes)

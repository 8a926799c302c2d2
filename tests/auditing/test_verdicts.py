"""Verdicts, and logs that cannot give one."""

import json
import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import tutorlens
from tutorlens import InputError
from tutorlens.auditing.verdicts import Evidence, judge

PLENTY = Evidence(
    lift=0,
    low=0,
    high=0,
    widening=0,
    margin=0.01,
    learners=1000,
    effective_learners=500,
    unsupported=0,
    deviation=0.45,
    narrowness=1,
    modelled=False,
    horizon=1,
    doubt=None,
)


def evidence(low, high, **changes):
    return replace(PLENTY, lift=(low + high) / 2, low=low, high=high, **changes)


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (-0.01, 0.01, "same"),
        (0.002, 0.009, "same"),
        (0.002, 0.011, "higher"),
        (-0.2, -0.001, "lower"),
        (-0.002, 0.011, "unknown"),
        (0.0, 0.1, "unknown"),
    ],
)
def test_the_verdict_follows_the_range(low, high, verdict):
    judged = judge(evidence(low, high))
    assert judged.verdict == verdict
    assert (judged.reason is not None) == (verdict == "unknown")


def test_unknown_says_what_would_settle_it():
    assert judge(evidence(0.1, 0.2, learners=17)).learners_needed == 30
    assert judge(evidence(-0.01, 0.05)).learners_needed == math.ceil(10 * (0.03 / 0.014) ** 2) * 100
    unplayed = judge(evidence(-0.01, 0.05, widening=0.025, unsupported=0.7))
    assert 1.96 * 0.45 / math.sqrt(unplayed.probes_needed) == pytest.approx(0.014, rel=0.03)
    assert "70%" in unplayed.reason


def test_the_stated_hidden_influence_is_just_enough_at_its_worst():
    influence = judge(evidence(0.05, 0.07, deviation=1)).hidden_influence
    often = 1 / (1 + influence)
    weights, chances = np.array([influence, 1 / influence]), np.array([often, 1 - often])
    reward = np.array([1 - often, -often]) / math.sqrt(often * (1 - often))
    assert chances @ weights == pytest.approx(1)
    assert chances @ (weights * reward) == pytest.approx(0.05)


@pytest.fixture(scope="module")
def frame():
    return tutorlens.simulate(tutor="softmax", rows=6000, items=10).frame


_POSITION = pl.int_range(pl.len()).over("learner")


@pytest.mark.parametrize("method", ["default", "paper"])
@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda frame: frame.with_columns(learner=pl.lit("ann")), "learner"),
        (lambda frame: frame.with_columns(item=pl.lit("a")), "one item"),
        (lambda frame: frame.head(40), "learner"),
        (lambda frame: frame.with_columns(correct=True), "easier"),
        (lambda frame: frame.with_columns(item=_POSITION % 10), "fixed order leaves no choice"),
        (lambda frame: frame.with_columns(role=pl.lit("test")), "no practice"),
    ],
)
def test_a_log_that_cannot_be_audited_is_a_counted_skip(frame, method, spoil, reason):
    result = tutorlens.audit(spoil(frame), method=method)
    assert result.findings == result.estimates == ()
    assert reason in result.skipped[0]["reason"]
    assert "nan" not in repr(result).lower().split()
    json.loads(result.to_json())


def test_few_learners_give_ranges_but_no_verdict(frame):
    result = tutorlens.audit(frame.filter(pl.col("learner").rank("dense") <= 17))
    assert result.findings
    for finding in result.findings:
        assert finding["verdict"] == "unknown"
        assert finding["learners_needed"] >= 30
        assert finding["lift_low"] <= finding["lift"] <= finding["lift_high"]


def test_rarely_answered_items_get_the_advice_to_audit_templates(frame):
    variant = pl.Series(np.random.default_rng(0).integers(0, 150, len(frame))).cast(str)
    result = tutorlens.audit(frame.with_columns(item=pl.col("item") + variant), rewards="correct")
    assert "templates" in " ".join(result.notes)


def test_topics_pool_by_their_rows_and_top_keeps_the_largest():
    frame = tutorlens.simulate(tutor="softmax", rows=12_000, items=10, topics=3).frame
    frame = frame.filter((pl.col("topic") != "topic2") | (_POSITION < 20))
    result = tutorlens.audit(frame, policies="uniform", rewards="correct", top=2)
    assert [topic["topic"] for topic in result.skipped] == ["topic2"]
    *topics, pooled = result.findings
    assert pooled["topic"] is None
    kept = frame.filter(pl.col("topic") != "topic2")
    assert pooled["deployed"] == pytest.approx(kept["correct"].mean())
    assert pooled["lift"] == pytest.approx(np.mean([one["lift"] for one in topics]), abs=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "best"}, "^method"),
        ({"rewards": "joy"}, "no reward 'joy'"),
        ({"rewards": "score"}, "`time_limit`"),
        ({"rewards": "next_probe"}, "'probe'"),
        ({"rewards": "gain", "horizon": 2}, "`horizon`"),
        ({"horizon": 0}, "^horizon"),
        ({"delay": "soon"}, "^delay"),
        ({"same_within": float("nan")}, "same_within"),
        ({"action": "item,options"}, "'options'"),
        ({"by": "correct"}, "outcome"),
        ({"by": "learner"}, "too many groups"),
        ({"by": "school"}, "'school'"),
        ({"method": "paper", "sweep": "target"}, "method='default'"),
        ({"method": "paper", "policies": "least-practised"}, "no policy"),
    ],
)
def test_a_bad_option_is_named(frame, options, message):
    with pytest.raises(InputError, match=message):
        tutorlens.audit(frame, **options)


def test_the_command_gives_the_functions_result_and_a_users_policy(frame, tmp_path):
    frame.write_parquet(tmp_path / "log.parquet")
    (tmp_path / "mine.py").write_text("def even(histories):\n    return [0.1] * 10\n")
    words = "audit log.parquet --json --reward correct --policy python:mine:even --choices c.csv"
    run = subprocess.run(
        [sys.executable, "-m", "tutorlens", *words.split()],
        cwd=tmp_path,
        capture_output=True,
        check=True,
    )
    expected = tutorlens.audit(frame, policies="uniform", rewards="correct").finding("uniform")
    assert json.loads(run.stdout)["findings"][-1]["lift"] == pytest.approx(expected["lift"])
    assert pl.read_csv(tmp_path / "c.csv")["probability"].sum() == pytest.approx(len(frame))


def test_one_topic_alone_keeps_the_others_as_history():
    frame = tutorlens.simulate(tutor="softmax", rows=8000, items=10, topics=2).frame
    options = {"policies": "uniform", "rewards": "correct"}
    whole, alone = (
        tutorlens.audit(frame, **options),
        tutorlens.audit(frame, topics="topic2", **options),
    )
    assert [topic["topic"] for topic in alone.topics] == ["topic2"]
    assert alone.finding("uniform", topic="topic2") == whole.finding("uniform", topic="topic2")
    with pytest.raises(InputError, match="topic='topic3'"):
        tutorlens.audit(frame, topics="topic3")

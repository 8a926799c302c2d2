import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from statsmodels.stats.multitest import multipletests
from typer.testing import CliRunner

import tutorlens
from benchmarks.content import item_total
from benchmarks.loopback_cluster import loopback_cluster
from tutorlens.cli import app
from tutorlens.items.hindsight import skill_from_other_items
from tutorlens.log import shards
from tutorlens.model import equations as eq
from tutorlens.model import fitting
from tutorlens.model.modelling import model_for
from tutorlens.stats.discoveries import discoveries, probable

PLANTED = ("miskeyed", "uninformative", "unanswerable", "trivial", "slow", "changed")
EASE = np.linspace(-1.5, 1.5, 25)


def item_flags(result):
    return {flag.item: flag for flag in result.flags if flag.item}


def topic_flags(result):
    return {(flag.topic, flag.kind) for flag in result.flags if flag.item is None}


def test_each_fault_is_found_and_nothing_else(found):
    flags = [(flag.item, flag.kind) for flag in found.flags if flag.item]
    assert sorted(flags) == [(f"q{at}", kind) for at, kind in enumerate(PLANTED)]
    hours = [flag.hours for flag in found.flags]
    assert hours == sorted(hours, reverse=True)


def test_evidence_matches_what_was_planted(found, faulty):
    flags = item_flags(found)
    assert flags["q0"].evidence["discrimination"] == pytest.approx(-1, abs=0.4)
    assert flags["q4"].evidence["time_ratio"] == pytest.approx(3, rel=0.1)
    spent = faulty.filter(item="q4")["response_time"].sum() / 3600
    assert flags["q4"].hours == pytest.approx(spent * 2 / 3, rel=0.05)
    assert "2023-12-11" <= flags["q5"].evidence["date"] <= "2023-12-19"
    assert "harder" in flags["q5"].sentence


def test_an_item_of_few_learners_is_unchecked(found):
    assert found.items.filter(~pl.col("checked"))["item"].to_list() == ["q6"]
    assert found.to_dict()["unchecked"] == 1


def test_a_common_wrong_answer_is_quoted_as_text_and_a_rare_one_never(found, faulty, tmp_path):
    evidence = item_flags(found)["q0"].evidence
    assert evidence["wrong_answer"].startswith("=HYPERLINK") and evidence["strong_learners_agree"]
    page = tutorlens.write_report(found, tmp_path, log=faulty).read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page and page.count("<svg") >= 7
    assert "'=HYPERLINK" in (tmp_path / "content-flags.csv").read_text()
    assert not any("private" in file.read_text() for file in tmp_path.iterdir())
    items = pl.read_csv(tmp_path / "content-items.csv")
    assert items.height == 30 and (items["time_low"] < items["time_high"]).all()


def test_a_column_of_keys_is_not_taken_for_answers(faulty):
    result = tutorlens.content(faulty.with_columns(answer="key of " + pl.col("item")))
    assert result.flags and not any("wrong_answer" in flag.evidence for flag in result.flags)


def test_an_adaptive_test_misleads_the_correlation_but_not_the_slope(practice):
    ease = np.linspace(-2, 2, 40)
    frame = practice("t", ease, learners=1500, adaptive=True)
    result = tutorlens.content(frame)
    assert not item_flags(result)
    assert (item_total(tutorlens.read_log(frame)) < 0.1).sum() >= 5
    items = result.items.filter("checked")
    assert items["discrimination_low"].median() > 0.4
    true = -ease[items["item"].str.slice(1).cast(int)]
    raw = np.corrcoef(1 - items["right"], true)[0, 1]
    assert raw < 0.9 < np.corrcoef(items["difficulty"], true)[0, 1]


def test_intervals_cover_the_truth(practice):
    rng = np.random.default_rng(2)
    ease, slope = rng.normal(0, 1, 80), rng.lognormal(0, 0.3, 80)
    items = tutorlens.content(practice("t", ease, slope=slope, length=40, learners=600)).items
    at = items["item"].str.slice(1).cast(int)
    for name, true in (("difficulty", -ease[at]), ("discrimination", slope[at])):
        # The unit of skill is the model's own.
        true = true * (items[name].to_numpy() @ true / (true @ true))
        covered = (items[f"{name}_low"] < true) & (items[f"{name}_high"] > true)
        assert covered.mean() >= 0.85
        assert np.corrcoef(items[name], true)[0, 1] > 0.75


def test_topics_are_judged_through_a_streak(practice):
    common = {"learners": 1500, "length": 25, "streak": 3}
    result = tutorlens.content(
        pl.concat(
            [
                practice("learned", EASE, gain=0.8, seed=1, **common),
                practice("flat", EASE, seed=2, **common),
                practice("known", EASE + 3, gain=0.8, seed=3, **common),
                practice("stuck", EASE - 2.2, gain=0.6, seed=4, **common),
            ]
        )
    )
    assert topic_flags(result) - {("flat", "wheel_spinning")} == {
        ("flat", "no_learning"),
        ("known", "already_known"),
        ("stuck", "wheel_spinning"),
    }
    assert result.topics.filter(topic="learned")["gain"].item() == pytest.approx(0.8, abs=0.25)
    curve = result.curves.filter(topic="learned")
    assert curve["raw"][-1] < curve["raw"][0] < curve["corrected"][-1] - 0.1


def test_an_exam_in_one_order_says_nothing_of_learning(practice):
    result = tutorlens.content(practice("t", -EASE - 0.5, length=25, in_order=True))
    assert not result.flags and not result.topics["gain_checked"].item()


def test_skill_from_other_items_is_the_gaussian_posterior(practice):
    log = tutorlens.read_log(practice("t", EASE, learners=40))
    model = model_for(log, None, seed=0)[0][0]
    model.weights[: eq.SLIP] = [0.0, 0.9, 0.0, 0.3, 1, 1, 1, 1]
    model.item_traits[:, eq.DISCRIMINATION] = 1
    seen, precision = np.array([1.0, -0.5, 2.0, 0.3]), np.array([0.2, 0.5, 0.1, 0.3])
    pairs = pl.DataFrame({"precision": precision, "evidence": precision * seen}).with_columns(
        learner=pl.lit(0, pl.Int32),
        item=pl.int_range(4, dtype=pl.Int32),
        answers=pl.lit(1, pl.UInt32),
        shared=False,
    )
    for at, found in enumerate(zip(*skill_from_other_items(model, pairs), strict=True)):
        others = np.arange(4) != at
        gain = np.linalg.solve(0.9 + np.diag(0.3 + 1 / precision[others]), np.full(3, 0.9))
        assert found == pytest.approx((gain @ seen[others], 0.9 - 0.9 * gain.sum()))


def test_an_answer_in_two_topics_is_no_evidence_of_itself(practice):
    slope = np.r_[0.0, np.ones(24)]
    frame = practice("t", 0 * EASE, slope=slope, learners=3000, length=4)
    steps = frame.select(
        pl.col("learner").alias("Anon Student Id"),
        pl.col("item").alias("Problem Name"),
        pl.lit("s").alias("Step Name"),
        pl.col("correct").alias("First Attempt"),
        pl.when(item="q0").then(pl.lit("a~~b")).otherwise(pl.lit("a")).alias("KC (Model)"),
    )
    slopes = tutorlens.content(steps).items.filter(item="q0 / s")["discrimination"]
    assert len(slopes) == 2 and slopes.abs().max() < 0.4


def test_a_cluster_and_any_cut_give_one_result(faulty, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "MOST_ROWS", 6000)
    faulty.write_parquet(path := tmp_path / "log.parquet")
    sampled = tutorlens.content(path)
    model = tutorlens.model.fit(path).model
    alone = tutorlens.content(path, model=model)
    monkeypatch.setattr(shards, "LEAST_ROWS_TO_SHARE", 0)
    monkeypatch.setattr(shards, "SHARD_ROWS", 1500)
    with loopback_cluster(tmp_path, "only") as cluster:
        spread = tutorlens.content(path, model=model, cluster=cluster.address)
    for one, other in ((sampled, tutorlens.content(path)), (alone, spread)):
        assert [flag.sentence for flag in one.flags] == [flag.sentence for flag in other.flags]
        for table in ("items", "topics", "curves", "levels"):
            assert_frame_equal(getattr(one, table), getattr(other, table), abs_tol=2e-4)


def test_the_command_reuses_a_model_and_refuses_a_stranger(faulty, found, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    faulty.write_csv("log.csv")
    tutorlens.model.fit("log.csv").save("model.json")
    run = CliRunner().invoke(app, ["content", "log.csv", "--model", "model.json", "--json"])
    flags = json.loads(run.stdout)["flags"]
    assert [(one["item"], one["kind"]) for one in flags] == [
        (one.item, one.kind) for one in found.flags
    ]
    with pytest.raises(tutorlens.InputError, match="does not know the items of 100%"):
        tutorlens.content(faulty.with_columns(item="other " + pl.col("item")), model="model.json")


def test_a_small_bare_log_is_unchecked_and_not_called_sound(practice, tmp_path):
    frame = practice("t", EASE, learners=12).select("learner", "item", "correct")
    result = tutorlens.content(frame)
    assert "too few answers" in repr(result) and result.to_polars().is_empty()
    assert json.loads(result.to_json())["checked"] == 0
    assert tutorlens.write_report(result, tmp_path).exists()


def test_the_terminal_stays_short_and_shows_every_kind(found):
    text = repr(found)
    assert len(text.splitlines()) <= 40 and all(kind in text for kind in PLANTED)


def test_discoveries_are_benjamini_and_hochberg_s():
    rng = np.random.default_rng(0)
    for _ in range(20):
        p_values, tested = rng.random(60) ** 4, rng.random(60) < 0.8
        expected = np.zeros(60, bool)
        expected[tested] = multipletests(p_values[tested], 0.05, "fdr_bh")[0]
        assert (discoveries(p_values, tested) == expected).all()
    chances = np.array([0.85, 1.0, 0.99, 0.82, 0.5, 1.0])
    assert probable(chances, np.ones(6, bool), 0.8).tolist() == [1, 1, 1, 0, 0, 1]


def test_retries_with_an_echo_do_not_make_items_uninformative():
    log = tutorlens.simulate(tutor="retry", learners="echo", seed=101).log
    assert "uninformative" not in {flag.kind for flag in tutorlens.content(log).flags}

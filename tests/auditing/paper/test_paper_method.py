import json
import pickle
import sys

import numpy as np
import polars as pl
import pytest

from benchmarks.paper_agreement import agreement
from tutorlens import InputError, read_log
from tutorlens.auditing.paper import PaperMethod

ITEMS = [f"q{number}" for number in range(6)]


def answers(learners=120, rows=25, topics=("maps",), seed=0):
    """Item q0 is much the easiest and quickest, and q5 much the hardest."""
    rng = np.random.default_rng(seed)
    size = learners * rows
    item = rng.integers(len(ITEMS), size=size)
    success = np.array([0.97, 0.6, 0.6, 0.6, 0.6, 0.15])[item]
    seconds = rng.lognormal(1 + 0.2 * item, 0.4).round(3)
    return pl.DataFrame(
        {
            "learner": [f"u{number:03}" for number in np.repeat(range(learners), rows)],
            "topic": rng.choice(topics, size),
            "item": np.array(ITEMS)[item],
            "correct": (rng.random(size) < success).astype(int),
            "response_time": pl.Series(seconds).scatter(np.arange(0, size, 17), None),
            "options": rng.choice([0, 2, 4], size),
            "direction": rng.choice(["t2d", "d2t"], size),
        }
    )


def fit(frame, items=ITEMS, **options):
    log, method = read_log(frame), PaperMethod(**options)
    history = method.prepare(log)
    return method.fit(log, history, "maps", items), log, history


@pytest.fixture(scope="module")
def fitted():
    return fit(answers())


def test_it_agrees_with_the_plain_pipeline(tmp_path):
    answers(rows=60, topics=("maps", "flags")).write_csv(tmp_path / "log.csv")
    found = agreement(tmp_path / "log.csv", "maps")
    assert found.cells == 3 * 3 * 2 * 18
    assert found.estimate_gap < 1e-9
    assert found.check_gaps.pop("reward_models.auc") < 1e-3
    assert max(found.check_gaps.values()) < 1e-9
    assert found.objective <= found.sklearn_objective


def test_choices_name_the_easiest_and_hardest_items_of_held_out_rows(fitted):
    models, log, history = fitted
    parts = []
    scores = models.score(log, history, choices=parts)
    choices = pl.concat(parts)
    totals = choices.group_by("policy", "row").agg(pl.col("probability").sum())
    assert np.allclose(totals["probability"], 1)
    assert sorted(totals["row"]) == sorted(3 * log.answers["row"].gather(scores.place).to_list())
    for policy, item in (("easiest", "q0"), ("hardest", "q5")):
        chosen = choices.filter(policy=policy, item=item)["probability"].sum()
        assert chosen > 0.9 * len(scores.place)


def test_a_shard_with_other_codes_gets_the_same_scores(fitted):
    models, log, history = fitted
    whole = models.score(log, history)
    other = answers(learners=1).with_columns(
        learner=pl.lit("a"), topic=pl.lit("a"), item=pl.lit("a"), direction=pl.lit("a")
    )
    shard = read_log(pl.concat([other, answers().filter(pl.col("learner") >= "u060")]))
    part = pickle.loads(pickle.dumps(models)).score(shard, PaperMethod().prepare(shard))
    shared = np.isin(whole.learner, part.learner)
    assert 0 < shared.sum() < len(shared)
    assert np.allclose(part.weight, whole.weight[:, shared], rtol=1e-12)
    for name, reward in part.rewards.items():
        assert np.array_equal(reward.total.direct, whole.rewards[name].total.direct[:, shared])


def test_a_shard_without_the_topic_has_no_rows_and_no_nan(fitted):
    shard = read_log(answers(learners=3, topics=("flags",)))
    scores = fitted[0].score(shard, PaperMethod().prepare(shard))
    assert scores.weight.shape == (3, 0)
    json.dumps(fitted[0].describe(scores.diagnostics), allow_nan=False)


def test_held_out_answers_never_reach_the_reward_models(fitted):
    models, log, history = fitted
    held_out = pl.col("learner").is_in(log.answers["learner"].filter(history.held_out).to_list())
    flipped = pl.when(held_out).then(1 - pl.col("correct")).otherwise("correct")
    again, _, _ = fit(answers().with_columns(correct=flipped))
    for name, forest in models.forests.items():
        assert np.array_equal(forest.leaf_values, again.forests[name].leaf_values)


def test_a_bare_log_says_what_it_lacks():
    models, log, history = fit(answers().drop("response_time", "options", "direction"))
    scores = models.score(log, history)
    described = models.describe(scores.diagnostics)
    assert list(scores.rewards) == ["correct"]
    assert described["missing_features"] == ["open_question", "direction"]
    assert "response time" in described["skipped_rewards"]["log_time"]
    assert described["reward_models"]["rmse"] is None


@pytest.mark.parametrize(
    ("frame", "reason"),
    [
        (answers(learners=1, rows=2000), "held-out learners"),
        (answers(rows=3), "trees need 400"),
        (answers().with_columns(correct=1), "every training answer is right"),
        (answers().with_columns(item=pl.lit("q0")), "one item"),
        (answers().with_columns(item=pl.int_range(pl.len()).cast(str)), "too few for the trees"),
    ],
)
def test_a_topic_that_cannot_be_fitted_gives_its_reason(frame, reason):
    with pytest.raises(InputError, match=reason):
        fit(frame, frame["item"].unique().sort().to_list())


@pytest.mark.parametrize(
    "options", [{"policies": ["target:0.7"]}, {"rewards": ["score"]}, {"holdout": 1.0}]
)
def test_options_outside_the_paper_are_refused(options):
    with pytest.raises(InputError):
        PaperMethod(**options)


def test_a_missing_openmp_runtime_is_named(monkeypatch, tmp_path):
    (tmp_path / "lightgbm.py").write_text("raise OSError('libgomp.so.1: no such file')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "lightgbm")
    with pytest.raises(InputError, match="OpenMP"):
        PaperMethod().prepare(read_log(answers()))

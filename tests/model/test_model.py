import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss, roc_auc_score
from typer.testing import CliRunner

import tutorlens
from tutorlens import InputError
from tutorlens.cli import app
from tutorlens.model import equations as eq
from tutorlens.model.batch import BatchModel
from tutorlens.model.sequences import Sequences

STORED = Path(__file__).parent / "stored"


def chances(model, frame):
    return tutorlens.model.predict(model, frame).predictions["probability"].to_numpy()


def stepped(model, frame):
    state = model.start()
    for row in frame.iter_rows(named=True):
        asked = {"topic": row["topic"], "time": row["time"]}
        yield model.predict(state, row["item"], **asked)
        state = model.update(state, row["item"], row["correct"], row["response_time"], **asked)
        state = model.read_state(state.to_json())


def test_it_beats_item_means_and_finds_the_learning(fitted):
    assert fitted.held_out["model"]["log_loss"] < fitted.held_out["item_means"]["log_loss"] - 0.02
    lasting = fitted.learning.lasting
    # Half a logit is worth 0.5 × p(1 − p), which averages about 0.075 for these learners.
    assert 0 < lasting.low < 0.075 < lasting.high
    assert (lasting.delay, lasting.checked) == (86_400, True)
    assert "A question teaches" in repr(fitted)


def test_leitner_boxes_are_not_taken_for_learning(make_answers):
    lasting = tutorlens.model.fit(make_answers(seed=1, learners=200, boxes=True)).learning.lasting
    assert -0.05 < lasting.low < 0 < lasting.high < 0.05


def test_times_are_those_of_the_log(fitted):
    weights = fitted.model.forms[0].weights
    assert (weights["pause.right"], weights["pause.wrong"]) == pytest.approx((2, 6), abs=0.01)
    assert weights["time.variance"] == pytest.approx(0.09, abs=0.01)
    model, state = fitted.model, fitted.model.start()
    drawn = [model.sample(state, "q4", seed=seed) for seed in range(600)]
    for right, expected in ((True, 1.2), (False, 1.7)):
        times = [np.log(seconds) for correct, seconds in drawn if correct == right]
        assert np.mean(times) == pytest.approx(expected, abs=0.08)


def test_scores_agree_with_scikit_learn(fitted, make_answers):
    frame = make_answers(seed=5, learners=20, teaches=0.5)
    result = tutorlens.model.predict(fitted, frame)
    assert result.predictions["row"].to_list() == list(range(frame.height))
    given = frame["correct"], result.predictions["probability"]
    assert result.scores["auc"] == pytest.approx(roc_auc_score(*given))
    assert result.scores["log_loss"] == pytest.approx(log_loss(*given))


def test_nothing_at_or_after_a_row_reaches_its_prediction(fitted, make_answers):
    frame = make_answers(seed=5, learners=3)
    late = pl.int_range(pl.len()).over("learner") >= 20
    changed = frame.with_columns(
        correct=pl.col("correct") ^ late, response_time=pl.col("response_time") * (1 + late)
    )
    before, after = (chances(fitted, one).reshape(3, 40) for one in (frame, changed))
    assert (before[:, :21] == after[:, :21]).all()
    assert (before[:, 21] != after[:, 21]).all()


def test_an_answer_in_two_topics_does_not_predict_itself():
    rng = np.random.default_rng(0)
    once = pl.DataFrame(
        {
            "order_id": range(2000),
            "user_id": np.arange(2000) // 20,
            "problem_id": rng.integers(0, 10, 2000),
            "correct": rng.integers(0, 2, 2000),
            "original": 1,
            "ms_first_response": 3000,
        }
    )
    twice = pl.concat(once.with_columns(skill_id=skill) for skill in (1, 2)).sort("order_id")
    assert tutorlens.read_log(twice).has("copy")
    assert tutorlens.model.fit(twice).held_out["model"]["log_loss"] > 0.68


def test_a_live_learner_gets_the_same_as_a_whole_log(fitted, make_answers):
    frame = make_answers(seed=6, learners=1).with_columns(
        pl.col("item").replace("q3", "new item"), pl.col("topic").replace("t1", "new topic")
    )
    frame = frame.drop("concept")
    assert list(stepped(fitted.model, frame)) == pytest.approx(chances(fitted, frame), abs=1e-5)


def test_a_batch_steps_as_the_log_replays(fitted, make_answers):
    model = BatchModel.forms_of(fitted.model)[0]
    log = tutorlens.read_log(make_answers(seed=7, learners=4))
    rows = Sequences.of(log, model.catalogue)
    replay, own = model.replay(rows), rows.topic_rows["t1"][::3]
    [(_, learners)] = replay.states(own, np.array(model.catalogue.spans["t1"]))
    asked = rows.item[own] - model.catalogue.spans["t1"].start
    assert learners.predict()[np.arange(len(own)), asked] == pytest.approx(replay.chances[own])

    batch = model.start(1, np.arange(12))
    for row in range(40):
        batch = batch.later(rows.time[row] - batch.now)
        assert batch.predict()[0, rows.item[row]] == pytest.approx(replay.chances[row])
        batch = batch.update(rows.item[[row]], rows.correct[row], rows.log_seconds[row])

    chance, chosen = batch.predict()[0, 4], np.array([4])
    futures = (
        (-1, batch),
        (1 - chance, batch.update(chosen, 0)),
        (chance, batch.update(chosen, 1)),
    )
    concept = model.paths[:, eq.CONCEPT] == model.paths[4, eq.CONCEPT]
    by_hand = sum(share * one.later(5000).predict()[0, concept].sum() for share, one in futures)
    assert batch.gain(5000)[0, 4] == pytest.approx(by_hand)


def test_the_commands_fit_save_and_predict(taught, tmp_path):
    log, model, out = (str(tmp_path / name) for name in ("log.csv", "model.json", "out.csv"))
    taught.head(400).write_csv(log)
    fit = CliRunner().invoke(app, ["model", "fit", log, "-o", model, "--json"])
    assert json.loads(fit.stdout)["held_out"]["learners"] == 2
    assert '"u1"' not in Path(model).read_text()
    assert "Log-loss" in CliRunner().invoke(app, ["model", "predict", model, log, "-o", out]).stdout
    assert pl.read_csv(out).columns == ["row", "probability"]
    with pytest.raises(InputError, match="10 learners"):
        tutorlens.model.fit(taught.head(360))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.update(format_version=2), "format_version 2"),
        (lambda file: file.update(kind="default"), "kind 'default'"),
        (lambda file: file["forms"][0]["weights"].pop("slip"), "weights.slip is missing"),
        (lambda file: file["forms"][0]["weights"].update(slip=2), "weights.slip cannot be 2"),
        (lambda file: file["forms"][0]["traits"]["ease"].pop(), "traits.ease"),
        (lambda file: file["catalogue"]["topics"]["t0"]["concepts"].pop(), "topics.t0"),
    ],
)
def test_a_damaged_or_later_file_is_refused_by_field(fitted, tmp_path, damage, message):
    document = json.loads(fitted.model.model_dump_json())
    damage(document)
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=message):
        tutorlens.load_model(tmp_path / "model.json")


def test_a_stored_file_and_state_still_predict_the_same():
    model = tutorlens.load_model(STORED / "model-format-1.json")
    kept = json.loads((STORED / "model-format-1-state.json").read_text())
    state = model.update(model.read_state(kept["state"]), "q2", False, 3.0, time=1.8e9)
    assert model.predict(state, "q1", time=1.8e9 + 600) == pytest.approx(kept["chance"], abs=1e-6)


def test_a_state_of_another_fit_is_refused(fitted, taught):
    other = tutorlens.model.fit(taught.head(400)).model
    with pytest.raises(InputError, match="another fit"):
        fitted.model.update(other.start(), "q1", True)


def test_stepping_loads_no_fitting_library(fitted, tmp_path):
    fitted.save(tmp_path / "model.json")
    script = (
        "import sys, tutorlens; model = tutorlens.load_model(sys.argv[1]);"
        "model.predict(model.update(model.start(), 'q1', True), 'q1');"
        "assert not {'numba', 'scipy', 'polars'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "model.json"], check=True)

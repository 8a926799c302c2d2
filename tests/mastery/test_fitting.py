import json
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

import tutorlens
from benchmarks.mastery_errors import trial
from benchmarks.mastery_populations import CUT_WORLDS, WORLDS
from tutorlens import InputError, mastery, read_log
from tutorlens.mastery import stopping_boundary
from tutorlens.mastery.baselines import find_cut
from tutorlens.mastery.population import Population, Responses
from tutorlens.mastery.runs import by_run, practice_runs
from tutorlens.model.modelling import model_for


@pytest.mark.parametrize(
    "world",
    [
        WORLDS["three options, fast guessers"],
        WORLDS["score, with learning"],
        WORLDS["practice, retries"],
        WORLDS["study cards"],
        WORLDS["blocks"],
        WORLDS["weeks of forgetting"],
        CUT_WORLDS["two humps, test, 3 in a row"],
    ],
)
def test_new_learners_meet_the_stated_rates_by_their_true_level(world):
    found = trial(world, seed=0, new_learners=3000)
    assert found["stated"]["met"]
    for rate in ("false_pass", "false_hold"):
        assert found[rate] == pytest.approx(found["stated"][rate], abs=0.035)
    assert found["questions"] == pytest.approx(found["stated"]["questions"], rel=0.15)


@pytest.fixture(scope="module")
def responses(make_log):
    forms, sequences = model_for(read_log(make_log(learners=30, answers=3)), None, seed=0)
    return Responses.of(forms[0], by_run(sequences))


def test_the_likelihood_is_the_sum_over_every_path_of_skill(responses):
    prior = Population.prior(responses)
    population = replace(prior, logits=np.random.default_rng(0).normal(size=len(prior.logits)))
    likelihoods, (start, jumps) = responses.likelihoods(prior.grid), population.chances
    step = np.zeros((32, 32))
    for point, (jump, chance) in product(
        range(32), zip((0, -1, 1, -4, 4, 10), jumps[0], strict=True)
    ):
        step[point, np.clip(point + jump, 0, 31)] += chance
    one, two, three = likelihoods.reshape(30, 3, 32).transpose(1, 0, 2)
    totals = np.einsum("a,ra,ab,rb,bc,rc->r", start, one, step, two, step, three)
    value, scores, _ = population.smooth(responses, likelihoods)
    assert value == pytest.approx(np.log(totals).sum(), abs=1e-3)
    nudge = np.random.default_rng(1).normal(0, 0.02, len(prior.logits))
    up, down = (
        replace(population, logits=population.logits + sign * nudge).smooth(responses, likelihoods)
        for sign in (1, -1)
    )
    assert (up[0] - down[0]) / 2 == pytest.approx(scores.sum(axis=0) @ nudge, rel=0.02)


def test_the_weights_are_a_logistic_regression_with_none_negative():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(30_000, 1, 3))
    target = rng.logistic(size=(30_000, 1)) < features @ [1.2, 0.4, -0.5] - 0.7
    _, line = stopping_boundary._regressions(features, np.ones((30_000, 1), int), target, 0, False)
    reference = LogisticRegression(C=1e6).fit(features[:, 0, :2], target[:, 0])
    assert line == pytest.approx([*reference.intercept_, *reference.coef_[0], 0], abs=0.02)


def test_the_same_seed_gives_the_same_rule_from_a_saved_model(log):
    model = tutorlens.model.fit(log)
    first, second = (mastery.fit(log, model=model).rule for _ in range(2))
    assert first == second


def test_it_learns_repeats_guessing_and_which_way_speed_points(fitted):
    sums, words = fitted.rule.topics.values()
    assert sums.reading.repeat_gain > 0.3 and sums.items["3"].lucky == 0.25
    assert not any(item.speed_weight for item in sums.items.values())
    assert sums.reading.time_spread > 0 > words.reading.time_spread


def test_rates_out_of_reach_are_stated_in_the_output_and_the_file(make_log, tmp_path):
    result = mastery.fit(make_log(times="none"), max_questions=5)
    result.save(tmp_path / "rule.json")
    expected = json.loads((tmp_path / "rule.json").read_text())["topics"]["all"]["expected"]
    assert not expected["met"] and 0.13 < expected["false_hold"]["value"] < 0.5
    assert "does NOT meet" in repr(result) and "ignores speed" in repr(result)


def test_a_standard_that_nobody_reaches_is_not_called_met(make_log):
    result = mastery.fit(make_log(learners=60, answers=15), score=0.9, time_limit=2)
    assert not result.rule.expected.met and "Few learners reach" in repr(result)


def test_the_log_decides_the_purpose(make_log):
    logs = make_log(), make_log(learning="steady", mean=0.8), make_log(cut_at_streak=5)
    steady, learning, cut = (mastery.fit(one).to_dict() for one in logs)
    assert [one["purpose"] for one in (steady, learning, cut)] == ["test", "practice", "practice"]
    assert (cut["current"]["name"], cut["current"]["source"]) == ("5 in a row", "recognised")
    assert cut["current"]["questions"] == pytest.approx(logs[2].height / 300, rel=0.1)


@pytest.mark.parametrize("practice", [True, False])
def test_the_floors_hold_where_all_start_low(make_log, practice):
    log = make_log(learning="levelling", mean=-0.3, spread=0.8)
    decisions = mastery.apply(mastery.fit(log, practice=practice), log).decisions
    passed, held = (decisions.filter(decision=one) for one in ("mastered", "not_yet"))
    assert passed["probability"].min() >= 0.5 and passed["questions"].min() >= 3
    assert held["questions"].min() >= (8 if practice else 2)


def test_a_mean_length_is_kept_and_a_longer_one_passes_fewer_wrongly(make_log):
    log = make_log(learning="steady", mean=0.8)
    short, long = (mastery.fit(log, questions=length).rule.expected for length in (15, 24))
    assert 14 < short.questions.value <= 15 and 22 < long.questions.value <= 24
    assert long.false_pass.value < 0.6 * short.false_pass.value


def test_every_topic_gets_a_rule_and_the_output_stays_short(make_log):
    sizes = {"large": 250, "small": 20, "lone": 1} | {f"t{n}": n for n in range(2, 12)}
    log = pl.concat(make_log(n, seed=n).with_columns(topic=pl.lit(t)) for t, n in sizes.items())
    result = mastery.fit(log)
    assert result.rule.topics.keys() == sizes.keys() and len(repr(result).splitlines()) < 45
    large, small = (result.rule.topics[one].expected.false_pass for one in ("large", "small"))
    assert small.high - small.low > large.high - large.low


def test_items_met_only_after_the_cap_are_part_of_the_topic(make_log):
    log = make_log(learners=100, answers=150, items=150, order="fixed")
    assert len(mastery.fit(log, max_questions=10).rule.topics["all"].items) == 150


def test_a_study_cards_echo_is_known_even_if_the_tutor_never_reports_the_card(make_log):
    rule = mastery.fit(make_log(order="studied", items=15)).rule
    state = rule.step_through(rule.start(), [(str(item), True, 8, None) for item in range(15)])
    assert (state.decision, state.probability) == (
        "continue",
        pytest.approx(rule.start().probability),
    )


@pytest.mark.parametrize(
    ("traits", "options", "named"),
    [
        ({"learners": 7}, {}, "10 learners"),
        ({"times": "none"}, {"score": 0.5, "time_limit": 20}, "response_time"),
        ({}, {"accuracy": 80}, "accuracy is 80"),
        ({}, {"accuracy": 0.97}, "^margin"),
        ({}, {"score": 0.5}, "time_limit"),
        ({}, {"accuracy": 0.8, "time_limit": 9}, "one meaning"),
        ({}, {"false_pass": float("nan")}, "false_pass"),
        ({}, {"max_questions": 10**6}, "max_questions"),
        ({}, {"questions": 41}, "questions is 41"),
    ],
)
def test_what_cannot_be_fitted_is_refused(make_log, traits, options, named):
    with pytest.raises(InputError, match=named):
        mastery.fit(make_log(**traits), **options)


def test_runs_of_one_answer_do_not_pass_for_the_tutors_rule(make_log):
    cut = make_log(cut_at_streak=3)
    once = pl.DataFrame({"learner": [f"once{at}" for at in range(320)], "item": cut["item"][0]})
    rows = cut.select(pl.col("learner").cast(pl.String), "item", pl.col("correct").cast(pl.Boolean))
    log = read_log(pl.concat([rows, once.with_columns(correct=True)]))
    assert find_cut(practice_runs(log))[1].name == "3 in a row"

import dataclasses
import json
import math
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st

from tutorlens import InputError, mastery
from tutorlens.service import create_app

STORED = Path(__file__).parent / "stored"


@pytest.fixture(scope="module")
def messy_log(log):
    """Unknown items, missing times, long pauses, runs that end early, and interleaved topics."""
    some = log.filter(pl.col("learner").cast(int) < 40)
    chance = pl.Series(np.random.default_rng(0).random(some.height))
    place = pl.int_range(pl.len()).over("learner", "topic")
    return (
        some.with_columns(
            item=pl.when(chance < 0.05).then(pl.lit("new")).otherwise("item"),
            response_time=pl.when(chance > 0.95)
            .then(None)
            .when(chance > 0.9)
            .then(3000.0)
            .when(chance > 0.85)
            .then(28.0)
            .when(chance > 0.8)
            .then(0.3)
            .otherwise("response_time"),
            place=place,
            time=1.7e9 + 20.0 * place + 90_000.0 * (place // 7),
        )
        .filter(pl.col("place") <= pl.col("learner").cast(int))
        .sort("learner", "place", maintain_order=True)
        .drop("place")
    )


@pytest.mark.parametrize("dropped", [[], ["options", "time"]])
def test_step_apply_and_the_service_agree(rule, messy_log, dropped):
    log = messy_log.drop(dropped)
    decisions = mastery.apply(rule, log).decisions
    runs = log.partition_by("learner", "topic", as_dict=True)
    assert decisions.height == len(runs) and decisions["decision"].n_unique() == 3
    with TestClient(create_app(rule)) as client:
        for learner, topic, *applied in decisions.iter_rows():
            answers = runs[learner, topic].drop("learner", "topic").to_dicts()
            state = rule.start(topic)
            for one in answers:
                state = rule.read_state(state.to_json())
                given = (one["item"], one["correct"], one["response_time"])
                state = rule.step(state, *given, options=one.get("options"), time=one.get("time"))
            assert applied == [state.decision, state.questions, pytest.approx(state.probability)]
            reply = client.post("/decide", json={"topic": topic, "answers": answers}).json()
            assert reply["state"] == state.to_dict()


def test_shards_of_whole_learners_concatenate(rule, messy_log):
    shards = messy_log.with_columns(shard=pl.col("learner").cast(int) % 3).partition_by("shard")
    joined = pl.concat(mastery.apply(rule, shard).decisions for shard in shards)
    assert joined.sort("learner", "topic").equals(mastery.apply(rule, messy_log).decisions)


def final_probability(rule, topic, answers):
    state = rule.start(topic)
    for answer in answers:
        state = rule.step(dataclasses.replace(state, decision="continue"), *answer)
    return state.probability


ANSWERS = st.tuples(
    st.sampled_from(["0", "1", "2", "7", "new"]), st.booleans(), st.none() | st.floats(3, 5000)
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    kind=st.sampled_from(["accuracy", "score"]),
    topic=st.sampled_from(["sums", "words"]),
    before=st.lists(ANSWERS, max_size=15),
    after=st.lists(ANSWERS, max_size=15),
    answer=ANSWERS,
)
def test_a_wrong_answer_never_helps_however_fast(rules, kind, topic, before, after, answer):
    item, _, seconds = answer
    right, wrong, wrong_sooner = (
        final_probability(rules[kind], topic, [*before, changed, *after])
        for changed in [(item, True, seconds), (item, False, seconds), (item, False, 0.005)]
    )
    assert right >= wrong >= wrong_sooner


def test_echoes_and_hasty_answers_add_nothing(fitted):
    rule = fitted.rule
    missed = rule.step(rule.step(rule.start("words"), "0", True, 9), "1", False, 9, time=1000)
    studied = rule.step(missed, "2", None)
    for before, item, seconds in ((missed, "1", 9), (studied, "2", 9), (missed, "3", 0.5)):
        after = rule.step(before, item, True, seconds, time=1010)
        assert after.probability == missed.probability and after.questions == 3
        assert "does not count" in after.reason
    assert rule.step(missed, "1", True, 9, time=2000).probability > missed.probability


@pytest.mark.parametrize("kind", ["accuracy", "score"])
def test_repeaters_and_fast_guessers_never_pass(rules, kind):
    rule, coin = rules[kind], np.random.default_rng(0)
    hours = [(str(turn % 2), True, 5, None, 3600 * (turn + 1)) for turn in range(40)]
    guesses = [[(str(k), coin.random() < 0.5, 0.5, 2) for k in range(40)] for _ in range(50)]
    for answers in (hours, *guesses):
        assert rule.step_through(rule.start("words"), answers).decision == "not_yet"


def test_a_new_topic_gets_the_fallback_and_says_so(fitted):
    rule = fitted.rule
    states = [rule.start("algebra")] * 3
    for item in range(40):
        states = rule.step_each(states, [(item, True, 8, None), (item, False, 8, None), None])
    assert [one.decision for one in states] == ["mastered", "not_yet", "continue"]
    assert all("fallback" in one.reason for one in states)


def test_a_hard_item_counts_for_more(fitted):
    rule = fitted.rule
    items = rule.topics["words"].items
    hardest, *_, easiest = sorted(items, key=lambda name: items[name].log_odds)
    for correct in (True, False):
        hard, easy = (rule.step(rule.start("words"), one, correct) for one in (hardest, easiest))
        assert hard.probability > easy.probability


def test_a_pause_counts_as_a_missing_time(rules):
    rule = rules["score"]
    states = [rule.step(rule.start("sums"), "1", True, t) for t in (None, 3600, math.nan, 0)]
    assert len(set(states)) == 1


def test_right_but_too_slow_is_not_a_mastered_score(make_log):
    # Within so long a limit, nobody in the log loses much by being slow.
    rule = mastery.fit(make_log(), score=0.7, time_limit=300).rule
    slow, quick = ([(str(item), True, t, None) for item in range(40)] for t in (250, 8))
    assert rule.step_through(rule.start(), slow).decision == "not_yet"
    assert rule.step_through(rule.start(), quick).decision == "mastered"


def test_a_returning_learner_starts_nearer_to_their_last_result(fitted):
    rule = fitted.rule
    new = rule.start("words")
    passed, held = (
        rule.step_through(new, [(str(item), correct, None, None) for item in range(30)])
        for correct in (True, False)
    )
    starts = [rule.start(earlier=held), new, rule.start(earlier=passed)]
    assert all(one.decision == "continue" and one.questions == 0 for one in starts)
    low, middle, high = (rule.step(one, "3", True).probability for one in starts)
    assert held.probability < starts[0].probability and low < middle < high


def test_states_are_immutable_json_and_stay_decided(rule):
    state = rule.step_through(rule.start("sums"), [(str(k), True, 3, None) for k in range(40)])
    assert state.decision == "mastered" and rule.step(state, "1", False, 3) == state
    assert rule.read_state(json.loads(state.to_json())) == state
    with pytest.raises(dataclasses.FrozenInstanceError):
        state.questions = 0


def test_ids_are_spelt_as_the_reader_spells_them(fitted):
    rule = fitted.rule
    start = rule.start(" words")
    assert len({rule.step(start, item, True) for item in (7, 7.0, "7.0", " 7 ", "7")}) == 1
    assert "does not know" in rule.step(start, "007", True).reason


@pytest.mark.parametrize(
    ("misuse", "named"),
    [
        (lambda rule, _: rule.start(), "topic: none was given"),
        (lambda rule, _: rule.step(rule.start("sums"), "1", "no"), "correct"),
        (lambda rule, _: rule.step(rule.start("sums"), "1", True, -1), "seconds"),
        (lambda rule, _: rule.step(rule.start("sums").to_dict(), "1", True), "read_state"),
        (lambda rule, _: rule.start("words", earlier=rule.start("sums")), "earlier"),
        (lambda rule, rules: rule.step(rules["score"].start("sums"), "1", True), "another fit"),
        (lambda rule, rules: rule.step(rules["paper"].start(), "1", True), "'paper' rule"),
    ],
)
def test_misuse_is_named(rules, misuse, named):
    with pytest.raises(InputError, match=named):
        misuse(rules["accuracy"], rules)


def test_apply_accounts_for_every_row(fitted, messy_log):
    log = pl.concat([messy_log, messy_log.head(5).with_columns(topic=pl.lit("algebra"))])
    result = mastery.apply(fitted, log)
    assert (
        "the fallback rule" in " ".join(repr(result).split())
        and "algebra" in result.decisions["topic"]
    )
    assert result.decisions["questions"].sum() + sum(result.unused.values()) == log.height
    assert result.unknown_items == (messy_log["item"] == "new").sum()


def test_a_score_needs_times(rules, log):
    with pytest.raises(InputError, match="response_time"):
        mastery.apply(rules["score"], log.drop("response_time"))


def test_a_state_is_refused_by_a_fit_that_differs_only_in_its_rates(log, rules):
    for rule, other in (
        (rules["accuracy"], mastery.fit(log, false_pass=0.2, practice=False).rule),
        (rules["paper"], mastery.solve(discount=0.8).rule),
    ):
        state = rule.step(rule.start("sums"), "1", True, 4)
        with pytest.raises(InputError, match="another fit"):
            other.step(other.read_state(state.to_json()), "2", True, 4)
        assert other.start(earlier=other.read_state(state.to_json())).questions == 0


@pytest.mark.parametrize("kind", ["default", "paper"])
def test_a_state_of_the_first_release_steps_under_its_own_rule(kind, rules):
    rule = mastery.load_rule(STORED / f"{kind}-format-1.json")
    state = rule.step(rule.start(), "a", True, 10)
    stored = {key: value for key, value in state.to_dict().items() if key != "fit"}
    assert rule.step(rule.read_state(stored), "b", True, 4) == rule.step(state, "b", True, 4)
    other = mastery.solve(threshold=0.6).rule if kind == "paper" else rules["accuracy"]
    with pytest.raises(InputError, match="another fit"):
        other.step(other.read_state(stored), "b", True, 4)
    assert other.start(earlier=other.read_state(stored)).questions == 0

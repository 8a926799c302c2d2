import json
from itertools import product

import numpy as np
import polars as pl
import pytest

from benchmarks.mastery_errors import trial
from benchmarks.mastery_populations import WORLDS
from tutorlens import InputError, mastery, read_log
from tutorlens.mastery.default import skills
from tutorlens.mastery.default.band import Band, Chain
from tutorlens.mastery.default.estimating import fit_population
from tutorlens.mastery.default.population import Likelihood
from tutorlens.mastery.runs import practice_runs
from tutorlens.mastery.sheet import Sheet


def sheet_of(log):
    runs = practice_runs(read_log(log))
    return Sheet.of(runs, np.arange(len(runs.topic)), 100)


@pytest.mark.parametrize(
    ("world", "seed"),
    [
        ("steady learning, own rates", 0),
        ("three options, fast guessers", 3),
        ("tutor aims at 75%", 0),
        ("score, exponential times", 0),
        ("three in a row, 200 run on", 0),
    ],
)
def test_new_learners_meet_the_rates_by_their_true_level(world, seed):
    found = trial(WORLDS[world], seed, new_learners=3000)
    assert 0.02 < found["false_pass"] < 0.13 and 0.02 < found["false_hold"] < 0.13
    assert found["stated"]["met"] and found["questions"] < 15
    assert found["questions"] == pytest.approx(found["stated"]["questions"], rel=0.15)


def test_the_likelihood_is_the_sum_over_every_path_of_skill(make_log):
    sheet = sheet_of(make_log(learners=1, answers=3))
    cells = skills.Cells.of(sheet)
    right = np.random.default_rng(0).uniform(0.1, 0.9, (3, 32)).astype(np.float32)
    start, step = np.full(32, 1 / 32), skills.moves(0.1, 0.1, 1, 1)
    one, two, three = (np.vstack([1 - right, right])[rows[0]] for rows in cells.rows)
    paths = np.einsum("a,a,ab,b,bc,c->abc", start, one, step, two, step, three)
    found = skills.posterior(cells, right, start, step)
    assert found.log_likelihood == pytest.approx(np.log(paths.sum()), abs=1e-5)
    assert found.skills[1] == pytest.approx(paths.sum(axis=(0, 2)) / paths.sum(), abs=1e-6)


def test_the_gradient_matches_finite_differences(make_log):
    sheet = sheet_of(make_log(learners=60, answers=15, items=6, order="random"))
    given = fit_population(sheet).parameters
    given = {name: values + 0.05 for name, values in given.items()}
    likelihood = Likelihood(sheet)
    for name, gradient in likelihood.with_gradient(given)[1].items():
        nudge = np.random.default_rng(0).uniform(0.002, 0.004, len(gradient))
        up, down = (
            likelihood.with_gradient(given | {name: given[name] + sign * nudge})[0]
            for sign in (1, -1)
        )
        assert (up - down) / 2 == pytest.approx(gradient @ nudge, rel=0.02, abs=2e-4), name


def test_backward_induction_finds_the_cheapest_of_all_bands():
    random, cap, prices = np.random.default_rng(0), 4, (30.0, 20.0)
    master = random.random(4000) < 0.5
    right = random.random((cap, 4000)) < np.where(master, 0.75, 0.25)
    log_odds = np.log(3) * np.cumsum(2 * right - 1, axis=0) + 0.2
    above = np.tile(master, (cap, 1))
    chain = Chain(log_odds, ~above, above, practice=False)

    def cost(band):
        tally = chain.tally(band)
        errors = (tally.passed & tally.below), (~tally.passed & tally.above)
        return (tally.questions + prices[0] * errors[0] + prices[1] * errors[1]).mean()

    cuts = list(product([0.7, 1.8, 3, 9], repeat=cap - 1))
    bands = (
        Band(np.array([*up, last]), np.array([*(0.4 - np.array(down)), last]))
        for up, down, last in product(cuts, cuts, (-1, 1))
        if up[0] > 1 and down[0] > 1 and up[1] != 1.8 and down[1] != 1.8
    )
    upper, lower = chain.solve(*np.array(prices)[:, None])
    assert cost(chain.band(upper[:, 0], lower[:, 0])) == pytest.approx(
        min(map(cost, bands)), abs=0.02
    )


def test_the_same_seed_gives_the_same_rule(log, fitted):
    assert (
        mastery.fit(log.filter(topic="words")).rule.topics["words"] == fitted.rule.topics["words"]
    )


def test_it_learns_repeats_guessing_and_which_way_speed_points(fitted):
    sums, words = fitted.rule.topics.values()
    assert sums.repeat_gain > 0.5 > abs(words.repeat_gain)
    assert sums.items["3"].guess == 0.25
    assert sums.faster_is_better and not words.faster_is_better


def test_rates_out_of_reach_are_stated_in_the_output_and_the_file(make_log, tmp_path):
    result = mastery.fit(make_log(times="none"), max_questions=5)
    result.save(tmp_path / "rule.json")
    expected = json.loads((tmp_path / "rule.json").read_text())["topics"]["all"]["expected"]
    assert not expected["met"] and 0.13 < expected["false_pass"]["value"] < 0.3
    assert "does NOT meet" in repr(result) and "ignores speed" in repr(result)


def test_a_practice_rule_holds_nobody_before_the_cap(make_log):
    log = make_log(learning="steady", mean=0.8)
    decisions = mastery.apply(mastery.fit(log, practice=True), log).decisions
    assert set(decisions.filter(decision="not_yet")["questions"]) == {40}
    assert decisions.filter(decision="mastered")["questions"].min() < 15


def test_where_all_start_low_they_are_not_held_at_once_or_passed_on_slim_odds(make_log):
    log = make_log(learning="levelling", mean=-0.8, spread=0.6)
    early = mastery.apply(mastery.fit(log), log).decisions.filter(pl.col("questions") < 40)
    assert early["questions"].min() > 3
    assert ((early["probability"] >= 0.5) == (early["decision"] == "mastered")).all()


def test_a_small_topic_borrows_and_a_tiny_one_is_left_out(make_log):
    sizes = {"large": 250, "small": 20, "tiny": 2}
    log = pl.concat(make_log(n, seed=n).with_columns(topic=pl.lit(t)) for t, n in sizes.items())
    result = mastery.fit(log)
    assert list(result.rule.topics) == ["large", "small"] and list(result.refused) == ["tiny"]
    large, small = (one.expected.false_pass for one in result.rule.topics.values())
    assert small.high - small.low > large.high - large.low


def test_items_met_only_after_the_cap_are_part_of_the_topic(make_log):
    log = make_log(learners=100, answers=150, items=150, order="fixed")
    assert len(mastery.fit(log, max_questions=10).rule.topics["all"].items) == 150


def test_short_runs_shorten_the_rule(make_log):
    [topic] = mastery.fit(make_log(answers=8)).rule.topics.values()
    assert len(topic.questions) == 16 and "stops by question 16" in topic.notes[0]


@pytest.mark.parametrize(
    ("traits", "options", "named"),
    [
        ({"cut_at_streak": 3}, {}, "3 right in a row.*Let 200 learners"),
        ({"cut_at_streak": 5, "ran_on": 20}, {}, "5 right in a row"),
        ({"learners": 17}, {}, "17 learner.*at least 50"),
        ({"answers": 2}, {}, "more than 2 answer"),
        ({}, {"score": 0.9, "time_limit": 2}, "no learner is more than the margin above"),
        ({"times": "none"}, {"score": 0.5, "time_limit": 20}, "response_time"),
        ({}, {"accuracy": 80}, "accuracy is 80"),
        ({}, {"accuracy": 0.97}, "^margin"),
        ({}, {"score": 0.5}, "time_limit"),
        ({}, {"accuracy": 0.8, "time_limit": 9}, "one meaning"),
        ({}, {"false_pass": float("nan")}, "false_pass"),
        ({}, {"max_questions": 10**6}, "max_questions"),
    ],
)
def test_what_cannot_be_fitted_is_refused(make_log, traits, options, named):
    with pytest.raises(InputError, match=named):
        mastery.fit(make_log(**traits), **options)

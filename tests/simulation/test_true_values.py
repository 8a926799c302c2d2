"""The truth agrees with what is observed in the logs, and with itself by other routes."""

from collections import defaultdict

import numpy as np
import polars as pl
import pytest

from tutorlens import InputError, simulate
from tutorlens.simulation import replay, rollouts
from tutorlens.simulation.choices import Listed, named_policy
from tutorlens.simulation.learners import KINDS
from tutorlens.simulation.replay import EXACT, REWARDS

RIGHT, TOOK = pl.col("correct").cast(pl.Float64), pl.col("response_time")
WAIT = (pl.col("time").shift(-1) - pl.col("time")).over("learner").dt.total_seconds()
OBSERVED = {
    "correct": RIGHT,
    "log_time": (1000 * TOOK).log1p(),
    "score": RIGHT * (1 - TOOK / 8).clip(0),
    "continued": (WAIT < 1800).fill_null(False).cast(pl.Float64),
    "next_correct": RIGHT.shift(-1).over("learner", "item"),
    "next_probe": pl.when("probe").then(RIGHT).backward_fill().shift(-1).over("learner", "topic"),
}


def pooled(truth, column="value"):
    return {(row["policy"], row["reward"]): row[column] for row in truth.to_dicts()}


def logged_choices(simulation, *columns):
    rows = simulation.frame.with_row_index("row")
    return rows.select("row", "item", *columns, policy=pl.lit("logged"), probability=1.0)


@pytest.mark.parametrize("kind", KINDS)
def test_deployed_values_are_what_the_log_shows(kind):
    simulation = simulate(tutor="geography", learners=kind, rows=150_000, items=[12, 20])
    truth = simulation.truth(policies=["uniform"], rewards=list(OBSERVED), time_limit=8)
    deployed, observed = pooled(truth, "deployed"), simulation.frame.select(**OBSERVED).mean()
    for reward in OBSERVED:
        # About 3.5 standard errors. Ten rows share each probe, so that reward is the noisiest.
        error = {"next_probe": 0.014, "next_correct": 0.008}.get(reward, 0.004)
        assert deployed["uniform", reward] == pytest.approx(observed[reward][0], abs=error)


@pytest.mark.parametrize(
    "options", [{"streak": 3}, {"dropout": 0.1}, {"tutor": "study-first"}, {"tutor": "curriculum"}]
)
def test_deployed_values_hold_where_answers_decide_what_follows(options):
    simulation = simulate(rows=150_000, items=12, **options)
    rewards = ["correct", "log_time", "continued", "next_correct"]
    truth = simulation.truth(policies=["uniform"], rewards=rewards, replays=20_000)
    observed = simulation.frame.with_columns(continued=OBSERVED["continued"]).drop_nulls("correct")
    assert truth["rows"][0] == observed.height
    for reward, deployed in truth.drop_nulls("topic").select("reward", "deployed").rows():
        seen = observed.select(reward if reward == "continued" else OBSERVED[reward]).mean().item()
        # About 3.5 standard errors. After a streak few items return, so that reward is noisy.
        assert deployed == pytest.approx(seen, abs=0.013 if reward == "next_correct" else 0.004)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("tutor", ["leitner", "study-first", "curriculum", "adaptive-test"])
def test_uniform_is_the_mean_over_the_items_that_the_log_shows_to_be_eligible(tutor, kind):
    simulation = simulate(tutor=tutor, learners=kind, rows=600, items=18, dropout=0.02)
    items, listed = simulation.topics[0].item_names, []
    needs = [] if simulation.prerequisites is None else simulation.prerequisites.rows()
    shown, right = defaultdict(set), defaultdict(set)
    for row, (who, item, correct) in enumerate(
        simulation.frame["learner", "item", "correct"].rows()
    ):
        eligible = set(items) - {later for later, first in needs if first not in right[who]}
        eligible = {"study-first": shown[who], "adaptive-test": eligible - shown[who]}.get(
            tutor, eligible
        )
        if correct is not None:
            assert item in eligible
            listed += [(row, "uniform", one, 1 / len(eligible)) for one in eligible]
        shown[who].add(item)
        right[who] |= {item} if correct else set()
    choices = pl.DataFrame(listed, ["row", "policy", "item", "probability"], orient="row")
    counted = pooled(simulation.truth(choices=choices, rewards=EXACT), "lift")
    built_in = pooled(simulation.truth(policies=["uniform"], rewards=EXACT), "lift")
    assert built_in == pytest.approx(counted, abs=1e-12)


def test_ranking_policies_go_by_the_true_chance():
    simulation = simulate(tutor="retry", rows=25, items=4)

    def chance(row, item):
        choice = {"row": [row], "policy": ["one"], "item": [item], "probability": [1.0]}
        return simulation.truth(choices=pl.DataFrame(choice), rewards=["correct"])["value"][0]

    chances = np.array([[chance(row, f"t1-q{n}") for n in range(1, 5)] for row in range(25)])
    nearest = chances[np.arange(25), np.abs(chances - 0.6).argmin(axis=1)]
    truth = simulation.truth(policies=["easiest", "hardest", "target:0.6"], rewards=["correct"])
    expected = [chances.max(axis=1).mean(), chances.min(axis=1).mean(), nearest.mean()]
    assert truth["value"][:3].to_list() == pytest.approx(expected)


def test_a_horizon_passes_over_study_rows():
    simulation = simulate(tutor="study-first", rows=100_000, items=10)
    top = sum(
        RIGHT.shift(-step).over("learner").filter(RIGHT.is_not_null()).sum() for step in range(3)
    )
    bottom = sum(
        RIGHT.shift(-step).over("learner").filter(RIGHT.is_not_null()).count() for step in range(3)
    )
    truth = simulation.truth(policies=["uniform"], rewards=["correct"], horizon=3, replays=20_000)
    assert truth["deployed"][0] == pytest.approx(
        simulation.frame.select(top / bottom).item(), abs=0.006
    )


def test_another_policys_value_is_what_weighting_by_propensity_finds():
    simulation = simulate(rows=200_000, items=10, temperature=5, propensity=True)
    rewards = ["correct", "log_time", "next_correct"]
    values = pooled(simulation.truth(policies=["uniform"], rewards=rewards, replays=20_000))
    for reward in rewards:
        rows = simulation.frame.select(y=OBSERVED[reward], w=1 / pl.col("propensity")).drop_nulls()
        expected = np.average(rows["y"], weights=rows["w"])
        assert values["uniform", reward] == pytest.approx(expected, abs=0.006)


def test_a_horizon_is_what_sequential_weighting_finds():
    simulation = simulate(rows=200_000, items=10, temperature=5, propensity=True)
    top, bottom, weight = 0, 0, 1
    for step in range(3):
        weight = weight * 0.1 / pl.col("propensity").shift(-step).over("learner")
        top += (weight * RIGHT.shift(-step).over("learner")).sum()
        bottom += weight.sum()
    truth = simulation.truth(policies=["uniform"], rewards=["correct"], horizon=3, replays=40_000)
    assert truth["value"][0] == pytest.approx(
        simulation.frame.select(top / bottom).item(), abs=0.006
    )


def test_least_practised_and_weights_equal_their_choices_written_out():
    simulation = simulate(tutor="geography", learners="clusters", rows=2000, items=6)
    items, counts, listed = [f"t1-q{n}" for n in range(1, 7)], {}, []
    for row, (learner, asked) in enumerate(simulation.frame.select("learner", "item").rows()):
        count = counts.setdefault(learner, dict.fromkeys(items, 0))
        least = [item for item in items if count[item] == min(count.values())]
        listed += [(row, "least-practised", item, 1 / len(least)) for item in least]
        listed += [(row, "mine", items[0], 0.25), (row, "mine", items[4], 0.75)]
        count[asked] += 1
    choices = pl.DataFrame(listed, ["row", "policy", "item", "probability"], orient="row")
    weights = {"mine": {items[0]: 1, items[4]: 3}}
    options = {"rewards": (*EXACT, "next_correct"), "replays": 20_000}
    native = pooled(simulation.truth(policies=["least-practised"], weights=weights, **options))
    for key, value in pooled(simulation.truth(choices=choices.reverse(), **options)).items():
        assert value == pytest.approx(native[key], abs=0.008 if "next_correct" in key else 1e-12)


def test_without_repeats_only_unanswered_items_are_eligible():
    values = pooled(simulate(rows=3000, repeats=False).truth())
    assert values["uniform", "correct"] == pytest.approx(values["least-practised", "correct"])


def test_the_logged_choices_have_no_lift():
    simulation = simulate(tutor="geography", rows=3000, topics=2)
    choices = logged_choices(simulation).gather_every(3)
    truth = simulation.truth(choices=choices, rewards=REWARDS, replays=500)
    assert truth["lift"].abs().max() < 1e-12
    assert truth["rows"][-1] == 1000


def test_a_joint_action_sets_the_format():
    simulation = simulate(tutor="geography", rows=3000)

    def value(direction, options):
        formats = {"direction": pl.lit(direction), "options": options}
        return simulation.truth(choices=logged_choices(simulation).with_columns(**formats))[
            "value"
        ][0]

    known = value("find", 0)
    assert value("find", 4) == pytest.approx(known + (1 - known) / 4)
    assert value("name", 0) < known


@pytest.mark.parametrize("kind", [name for name, kind in KINDS.items() if kind.learning])
def test_gain_is_what_asking_the_question_adds_a_day_later(kind):
    simulation = simulate(tutor="random", learners=kind, rows=3000, items=8)
    topic, count, rows = simulation.topics[0], 20_000, np.arange(3000)
    (origin,) = rollouts.branch_off(topic, np.ones(3000, bool), count)
    a_day_later = origin.learners["clock"] + 86400
    once = 1, np.zeros(len(REWARDS), bool), (0.0, 0.0)

    def known(copies):
        """Each item is put, open, to its own rested copy of each learner."""
        copies.learners["clock"] = a_day_later
        copies.learners["mood"] = copies.learners["sitting_answers"] = 0
        copies.learners["length"] = copies.learners["answered"] + 1
        policies = (named_policy("only", {item: 1}, [topic])[0] for item in topic.item_names)
        return sum(rollouts.play(topic, rows, copies, one, *once)[0][:, 0] for one in policies)

    asked = []

    def keep_state(live, active, _answers):
        asked.append(live)
        questions = replay.logged_questions(topic, live.rows)
        questions["row"] = active
        return Listed(questions, np.ones(count))

    rollouts.play(topic, rows, origin, keep_state, *once)
    difference = known(asked[0]) - known(origin)
    expected = simulation.truth(rewards=["gain"])["deployed"][0]
    assert expected > 0.02
    assert difference.mean() == pytest.approx(expected, abs=4 * difference.std() / count**0.5)


@pytest.mark.parametrize("kind", ["no-learning", "fading-boost"])
def test_nothing_lasts_where_nothing_is_learned(kind):
    simulation = simulate(learners=kind, rows=2000)
    assert simulation.truth(rewards=["gain"])["value"].abs().max() == 0
    soon = simulation.truth(rewards=["gain"], delay=60)["value"][0]
    assert (soon > 0.05) if kind == "fading-boost" else (soon == 0)


def test_where_hard_items_teach_more_easy_ones_win_only_on_correctness():
    simulation = simulate(learners="hard-teaches-more", rows=10_000)
    easiest = simulation.frame.group_by("item").agg(RIGHT.mean()).top_k(3, by="correct")["item"]
    weights = {"easy": dict.fromkeys(easiest, 1)}
    lifts = pooled(simulation.truth(weights=weights, rewards=["correct", "gain"]), "lift")
    assert lifts["easy", "correct"] > 0.1
    assert lifts["easy", "gain"] < -0.02


def test_a_chooser_sees_the_history_that_its_choices_made():
    simulation = simulate(tutor="geography", rows=400, items=[4, 4], concepts=True, ratings=True)

    def least_practised(history, rows):
        assert history.columns == [*simulation.frame.columns, "origin"]
        table = history.with_row_index("row")
        asked = table[rows].select("row", "learner", "topic")
        items = simulation.frame.select("topic", "item").unique()
        counts = table.filter(~pl.col("row").is_in(rows)).group_by("learner", "item").len()
        each = asked.join(items, on="topic").join(counts, on=["learner", "item"], how="left")
        each = each.filter(
            pl.col("len").fill_null(0) == pl.col("len").fill_null(0).min().over("row")
        )
        return each.select("row", "item", probability=1 / pl.len().over("row")).sort("row", "item")

    truth = simulation.truth(
        policies=["least-practised"], choosers={"own": least_practised}, horizon=4, replays=3000
    )
    values = pooled(truth)
    assert values["own", "correct"] == pytest.approx(
        values["least-practised", "correct"], abs=0.004
    )


def test_the_standard_error_is_the_spread_between_replays():
    simulation = simulate(rows=5000, items=10)
    found = pl.concat(
        simulation.truth(policies=["uniform"], rewards=["next_correct"], replays=count).head(1)
        for count in range(400, 2000, 40)
    )
    assert 0.6 < ((found["lift"] - found["lift"].mean()) / found["standard_error"]).std() < 1.4


def test_parts_of_a_log_pool_to_the_whole_whatever_the_chunks(monkeypatch):
    simulation = simulate(tutor="geography", rows=3000, items=[10, 20])
    options = {"rewards": ["correct", "next_correct"], "replays": 300}
    whole = simulation.truth(**options)
    monkeypatch.setattr(replay, "CELLS_PER_CHUNK", 700)
    monkeypatch.setattr(rollouts, "CELLS_PER_BATCH", 700)
    assert pooled(simulation.truth(**options)) == pytest.approx(pooled(whole))
    parts = [simulation.truth(where=pl.col("probe") == flag).row(-4, named=True) for flag in (0, 1)]
    value = sum(part["value"] * part["rows"] for part in parts) / 3000
    assert value == pytest.approx(pooled(whole)["uniform", "correct"])


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"row": pl.col("row") + 1}, "0 to 99"),
        ({"row": pl.col("row") + 0.5}, "row is 0.5"),
        ({"row": pl.col("row").reverse()}, "another topic"),
        ({"item": pl.lit("Paris")}, "Paris"),
        ({"probability": 0.5}, "sum to 0.5"),
        ({"probability": float("nan")}, "probability is nan"),
        ({"direction": pl.lit("up")}, "find or name"),
        ({"options": 1}, "options is 1"),
        ({"options": 2.5}, "options is 2.5"),
    ],
)
def test_bad_choices_are_named(change, named):
    simulation = simulate(rows=100, topics=2)
    with pytest.raises(InputError, match=named):
        simulation.truth(choices=logged_choices(simulation).with_columns(**change))

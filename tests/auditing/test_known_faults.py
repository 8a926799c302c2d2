"""Logs on which the audit was once confidently wrong, each with its right value."""

import numpy as np
import polars as pl
import pytest

import tutorlens
from tutorlens import InputError

START = 1.7e9


def sigmoid(logit):
    return 1 / (1 + np.exp(-logit))


def audit(frame, **options):
    return tutorlens.audit(frame, **{"policies": "uniform", "rewards": "correct"} | options)


def holds(finding, lift):
    return finding["lift_low"] <= lift <= finding["lift_high"]


def random_tutor(learners=200, answers=25, items=12, seed=0):
    """Higher items are harder, and nobody learns."""
    rng, rows = np.random.default_rng(seed), learners * answers
    learner, step = np.divmod(np.arange(rows), answers)
    item = rng.integers(0, items, rows)
    chance = sigmoid(rng.normal(size=learners)[learner] + 2 - 3.5 * item / items)
    return pl.DataFrame(
        {
            "learner": learner,
            "item": item,
            "correct": rng.random(rows) < chance,
            "time": START + 5000 * learner + 8.0 * step,
        }
    )


def only(item):
    def always(histories):
        return {str(item): 1.0}

    return always


@pytest.fixture(scope="module")
def frame():
    return random_tutor()


def under_two_skills(frame):
    names = {"learner": "user_id", "item": "problem_id"}
    return (
        frame.drop("time")
        .rename(names)
        .with_row_index("order_id")
        .with_columns(original=1, skill_id=pl.lit("1_2"))
    )


def test_coin_flips_under_two_skills_cannot_be_predicted():
    coins = np.random.default_rng(0).random(4500) < 0.5
    result = audit(under_two_skills(random_tutor(1500, 3).with_columns(correct=coins)))
    losses = [topic["outcome_model"]["log_loss"] for topic in result.topics]
    assert losses == pytest.approx([np.log(2)] * 2, abs=0.01)


@pytest.mark.parametrize("shape", [under_two_skills, lambda frame: frame])
def test_a_row_and_those_after_it_never_reach_its_features(frame, shape):
    """Every feature that a policy's batch is made from, as the audit itself fits them."""
    cut, end = 2510, 2525
    later = pl.int_range(pl.len()).is_between(cut, end - 1)
    frame = frame.with_columns(item_rating=pl.col("item") / 4, learner_rating=pl.col("learner") % 3)
    changed = frame.with_columns(
        correct=pl.col("correct") ^ later,
        item=(pl.col("item") + later) % 12,
        item_rating=pl.col("item_rating") + later,
        learner_rating=pl.col("learner_rating") + later,
    )

    def seen_at_the_cut(log):
        seen = {}

        def watching(histories):
            for at in np.flatnonzero(histories.row == cut):
                seen[histories.topic] = np.c_[
                    histories.learners.describe(0, 0)[1][at], histories.success[at]
                ]
            return histories.eligible / histories.eligible.sum(axis=1, keepdims=True)

        audit(shape(log), policies=watching)
        return np.array([seen[topic] for topic in sorted(seen)])

    before = seen_at_the_cut(frame)
    assert before.size
    assert np.array_equal(before, seen_at_the_cut(changed))


def moody(lean, seed=0, rows=12_000, items=8):
    """An unlogged mood lifts the answer, and leans the tutor to the last item or away from it.

    Also gives the true lift of always asking that item.
    """
    rng = np.random.default_rng(seed)
    good = rng.random(rows) < 0.5
    last = np.where(good, 0.4, lean)
    item = np.where(rng.random(rows) < last, items - 1, rng.integers(0, items - 1, rows))
    chance = sigmoid(np.where(good, 1.5, -1.5)[:, None] + np.linspace(1, -1, items))
    log = pl.DataFrame(
        {
            "learner": np.arange(rows) // 25,
            "item": item,
            "correct": rng.random(rows) < chance[np.arange(rows), item],
            "propensity": np.where(item == items - 1, last, (1 - last) / (items - 1)),
        }
    )
    return log, chance[:, -1].mean() - chance[np.arange(rows), item].mean()


@pytest.mark.parametrize("lean", [0.03, 0.005, 0.0002, 0])
def test_exact_propensities_outrank_a_confounded_model(lean):
    log, lift = moody(lean)
    result = audit(log, policies=only(7))
    assert result.topics[0]["propensity"]["used"]
    assert holds(result.findings[-1], lift)
    assert not holds(audit(log.drop("propensity"), policies=only(7)).findings[-1], lift)
    if lean >= 0.03:
        assert result.findings[-1]["verdict"] == "lower"


@pytest.mark.parametrize("value", [0.5, 0.2, 1.0, 0.3 + pl.col("item") / 20])
def test_propensities_that_add_up_to_more_than_one_are_set_aside(frame, value):
    result = audit(frame.with_columns(propensity=value))
    assert not result.topics[0]["propensity"]["used"]
    assert "add up to" in " ".join(result.notes)
    assert result.findings == audit(frame).findings


@pytest.mark.parametrize("choices", [12, 4, 1])
def test_a_true_constant_propensity_is_used(frame, choices):
    """The tutor draws among the few items after the last one, or among all."""
    steps = 1 + pl.col("item") % choices
    log = frame.with_columns(item=(steps.cum_sum() + pl.col("learner")) % 12)
    if choices == 4:
        log = frame.with_columns(item=(pl.col("item") % 4 + 3 * (pl.col("learner") % 4)) % 12)
    assert audit(log.with_columns(propensity=1 / choices)).topics[0]["propensity"]["used"]


def flashcards(pretest=False, learners=150, cards=20):
    """Nobody knows a card before studying it. The tutor asks any studied card alike."""
    rng, rows = np.random.default_rng(0), []
    for learner in range(learners):
        deck = rng.permutation(cards).tolist()
        rows += [(learner, card, "test", False) for card in deck[::2] if pretest]
        for studied in range(1, 9):
            rows.append((learner, deck[studied - 1], "study", None))
            for card in rng.choice(deck[:studied], 4).tolist():
                rows.append((learner, card, "practice", rng.random() < 0.95 - card / 50))
    return pl.DataFrame(rows, ["learner", "item", "role", "correct"], orient="row")


@pytest.mark.parametrize("pretest", [False, True])
def test_a_card_is_eligible_only_once_studied(pretest):
    log = flashcards(pretest)
    result = audit(log, policies=["uniform", "hardest", "least-practised"], choices=True)
    studied = log.with_row_index("studied").filter(role="study").cast({"item": str})
    chosen = result.choices.with_columns(learner=log["learner"].gather(result.choices["row"]))
    chosen = chosen.join(studied, ["learner", "item"], "left")
    assert (chosen["studied"] < chosen["row"]).fill_null(False).all()
    assert result.finding("uniform")["lift"] == pytest.approx(0, abs=0.01)


def test_an_occasional_study_row_restricts_nothing(frame):
    role = np.random.default_rng(0).choice(["practice", "study"], len(frame), p=[0.8, 0.2])
    result = audit(frame.with_columns(role=role), choices=True)
    assert result.choices["probability"].to_numpy() == pytest.approx(1 / 12)


def test_the_papers_method_gives_no_verdict_on_unstudied_cards():
    finding = audit(flashcards(learners=400), method="paper").finding("uniform")
    assert finding["verdict"] == "unknown"
    assert "studied" in finding["reason"]


_NOISE = pl.Series(np.random.default_rng(1).random(5000))


@pytest.mark.parametrize("method", ["default", "paper"])
@pytest.mark.parametrize("column", ["item", "concept", "band", "options"])
def test_a_split_by_the_tutors_choice_is_refused(frame, column, method):
    band = pl.col("item") // 4
    log = frame.with_columns(concept=band, band=band, options=2 + 2 * (_NOISE < 0.5).cast(int))
    with pytest.raises(InputError, match="the tutor chose"):
        audit(log, by=column, method=method)


@pytest.mark.parametrize(
    "column", [(pl.col("item") > 5) ^ (_NOISE < 0.1), ~pl.col("correct") & (_NOISE < 0.7)]
)
def test_a_split_that_partly_follows_the_choice_or_the_answer_is_made_fair(frame, column):
    result = audit(frame.with_columns(flag=column), by="flag")
    assert len(result.splits) == 6
    for split in result.splits:
        assert split["lift"] == pytest.approx(0, abs=0.02 if split["rows"] > 1000 else 0.07)
    assert "previous row" in " ".join(result.notes)


@pytest.mark.parametrize(
    "column",
    [pl.col("learner") % 2, pl.int_range(pl.len()) % 25 // 13, pl.col("time") // 3600 % 2],
)
def test_a_split_that_was_settled_before_is_taken_as_it_is(frame, column):
    log = frame.with_columns(group=column.cast(int))
    sizes = {one["group"]: one["rows"] for one in audit(log, by="group").splits}
    assert sizes == dict(log["group"].cast(str).value_counts().rows())


@pytest.mark.parametrize("options", [{}, {"horizon": 2}, {"method": "paper", "holdout": 0.5}])
def test_effective_learners_count_people(options):
    log = random_tutor(40, 150, items=4).with_columns(topic=pl.int_range(pl.len()) % 3)
    result = audit(log, **options)
    pooled = result.finding("uniform")
    assert 0.9 * pooled["learners"] < pooled["ess_learners"] <= pooled["learners"] <= 40
    assert all(one["ess_learners"] <= 40 for one in result.horizons)


def test_no_verdict_rests_on_fewer_than_ten_effective_learners(frame):
    log = frame.drop("time").filter((pl.col("item") < 11) | (pl.col("learner") < 8))
    log = log.with_columns(correct=pl.col("correct") & (pl.col("item") < 11))
    finding = audit(log, policies=only(11)).findings[-1]
    assert finding["unsupported_share"] > 0.5
    assert finding["verdict"] == "unknown"
    assert "a verdict needs 10" in finding["reason"]


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e-3, 0), (1e6, 0), (1.8, 32)])
def test_a_users_reward_gives_the_same_finding_in_any_unit(frame, scale, shift):
    stars = pl.col("correct") + _NOISE
    log = frame.with_columns(stars=stars, other=stars * scale + shift, probe=_NOISE.reverse() < 0.1)
    result = audit(log, policies=["uniform", "hardest"], rewards=["stars", "other"])
    assert result.finding("hardest", "stars")["verdict"] == "lower"
    for policy in ("uniform", "hardest"):
        plain, other = (result.finding(policy, name) for name in ("stars", "other"))
        assert other["verdict"] == plain["verdict"]
        for key in ("lift", "lift_low", "lift_high", "same_within"):
            assert other[key] / scale == pytest.approx(plain[key], abs=1e-4)


def test_a_users_function_is_never_replaced_by_the_built_in(frame):
    def easiest(histories):
        return {"11": 1.0}

    result = audit(frame, policies=easiest, choices=True)
    assert set(result.choices["item"]) == {"11"}
    assert result.finding("easiest")["verdict"] == "lower"
    with pytest.raises(InputError, match="no function"):
        audit(frame, policies=easiest, method="paper")
    easiest.__name__ = "target:0.5"
    with pytest.raises(InputError, match="Rename"):
        audit(frame, policies=easiest, sweep="target")


@pytest.mark.parametrize("method", ["default", "paper"])
def test_a_log_without_a_clock_says_nothing_of_delays(frame, method, tmp_path):
    result = tutorlens.audit(frame.drop("time"), policies="uniform", method=method)
    page = tutorlens.write_report(result, tmp_path).read_text(encoding="utf-8")
    for words in ("minutes", "after a delay", "last seen", "Lasting learning"):
        assert words not in page + repr(result) + result.to_json()

import json

import numpy as np
import polars as pl
import pytest

from tutorlens import InputError, mastery
from tutorlens.mastery.contest import summarise
from tutorlens.report.views.mastery_compare import page


@pytest.fixture(scope="module")
def long_log(make_log):
    return make_log(learners=400, answers=60)


@pytest.fixture(scope="module")
def stated(long_log):
    return mastery.fit(long_log)


@pytest.fixture(scope="module")
def compared(long_log, stated):
    return mastery.compare(long_log, current="streak:3", rule=stated)


def plainly(log, decide):
    """Questions and error rates by a loop over learners. `decide` gives True, False or None."""
    questions, wrong = [], {True: [], False: []}
    for run in log.partition_by("learner"):
        answers = run["correct"].to_list()
        stops = ((count, decide(answers[:count])) for count in range(1, 31))
        count, passed = next((stop for stop in stops if stop[1] is not None), (30, False))
        questions.append(count)
        if abs((label := np.mean(answers[30:])) - 0.8) > 0.05:
            wrong[bool(label > 0.8)].append(passed != (label > 0.8))
    return [np.mean(questions), np.mean(wrong[False]), np.mean(wrong[True])]


def figures(row):
    return pytest.approx([row["questions"], row["false_pass"], row["false_hold"]])


def test_baselines_match_a_plain_loop(long_log, compared):
    rows = {(row["rule"], row["setting"]): row for row in compared.rules}
    streak = plainly(long_log, lambda answers: answers[-3:] == [True] * 3 or None)
    assert streak == figures(rows["streak", "3 in a row"])
    assert streak == figures(compared.switch["current"]["on_labels"])

    def average(answers):
        return sum(0.2 * 0.8**age * y for age, y in enumerate(answers[::-1])) >= 0.7 or None

    assert plainly(long_log, average) == figures(rows["moving_average", "weight 0.8, at 0.7"])

    spread = long_log.group_by("learner").head(30)["correct"].cast(float).std(ddof=0)

    def sequential(answers):
        lead = (sum(answers) - 0.8 * len(answers)) / spread
        return True if lead >= 3 else False if lead <= -4 else None

    setting = f"centre 0.800, pass +{3 * spread:.2f}, hold -{4 * spread:.2f}"
    assert plainly(long_log, sequential) == figures(rows["sprt", setting])


def test_the_default_rule_beats_the_others_at_short_lengths(compared):
    errors = {row["rule"]: row["error_at_3_to_15_questions"] for row in compared.summary}
    assert set(errors) == {"default", "paper", "streak", "moving_average", "bkt", "sprt"}
    assert min(errors, key=errors.get) == "default"


def test_no_rule_predicts_labels_that_are_noise(make_log):
    """Judging on the learners that a rule was fitted or tuned on would show here."""
    log = make_log(learners=300, answers=45, spread=0, times="none")
    tuned = pl.DataFrame(list(mastery.compare(log, median=True).tuned))
    assert tuned.group_by("rule").agg(pl.mean("error"))["error"].min() > 0.45


def test_a_team_on_three_in_a_row_is_told_of_longer_sets(compared):
    assert compared.switch["verdict"] == "trade"
    assert (
        compared.switch["change"]["false_pass_high"]
        < 0
        < compared.switch["change"]["questions_low"]
    )
    new = json.loads(compared.to_json())["switch"]["new"]
    by_group = sum(new[group]["share"] * new[group]["minutes"] for group in ("passed", "held"))
    assert by_group == pytest.approx(new["minutes"], rel=0.01)


def test_fit_and_compare_state_the_same_of_one_file(compared, stated):
    document = stated.to_dict()
    for figure in ("questions", "false_pass", "false_hold", "false_hold_high", "minutes"):
        assert compared.switch["new"][figure] == document["total"][figure]
        assert compared.switch["current"][figure] == document["current"][figure]


def test_the_advised_command_makes_the_rule_that_is_shown(long_log):
    result = mastery.compare(long_log, median=True, current="4 of the last 5")
    [command] = page(result).blocks[0].commands
    accuracy = float(command.split("--accuracy ")[1].split()[0])
    assert "--no-practice" in command and result.switch["current"]["name"] == "4 of the last 5"
    assert mastery.fit(long_log, accuracy=accuracy, practice=False).rule.topics[
        "all"
    ].questions == (result.rule.topics["all"].questions)
    window = plainly(long_log, lambda answers: sum(answers[-5:]) >= 4 or None)
    assert window[0] == pytest.approx(result.switch["current"]["on_labels"]["questions"])


def test_probes_are_the_labels_where_there_are_any(make_log):
    log = make_log(learners=150, answers=50).with_columns(probe=pl.int_range(pl.len()) % 3 == 0)
    assert mastery.compare(log, median=True).protocol["labels"] == "probes"


def test_test_rows_give_the_labels_and_small_classes_a_warning(make_log):
    practice = make_log(learners=60, answers=12).with_columns(role=pl.lit("practice"))
    test = practice.with_columns(role=pl.lit("test"), correct=pl.col("learner").cast(int) < 25)
    result = mastery.compare(pl.concat([practice, test]), current="bkt:0.95")
    assert [result.protocol[key] for key in ("labels", "above", "below")] == ["test", 25, 35]
    assert "Only 35" in result.warnings[0] and "Only 25" in result.warnings[1]


def test_a_cut_log_is_called_biased(make_log):
    result = mastery.compare(make_log(learners=400, cut_at_streak=4), median=True)
    assert any("biased" in warning for warning in result.warnings)
    advice = page(result).blocks[0]
    assert result.switch["verdict"] == "withheld" and not advice.commands
    assert result.switch["current"]["name"] == "4 in a row"


def test_a_curve_is_read_between_its_points():
    curve = [{"questions": 3, "error": 0.4}, {"questions": 15, "error": 0.1}]
    read = summarise("sprt", curve, streak_error=0.2)
    assert read["questions_at_streak_error"] == pytest.approx(11)
    assert read["error_at_3_to_15_questions"] == pytest.approx(0.25)
    assert summarise("sprt", curve, streak_error=0.05)["questions_at_streak_error"] is None


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"current": "streak:0"}, "^current"),
        ({"current": "three"}, "^current"),
        ({"current": "6 of 5"}, "^current"),
        ({"labels": "test"}, "test={"),
        ({"labels": "probes"}, "probe column"),
        ({"max_questions": 59}, "enough later answers"),
        ({"median": True, "accuracy": 0.7}, "median=True"),
        ({"accuracy": 0.06}, "margin below"),
    ],
)
def test_bad_options_are_named(long_log, options, named):
    with pytest.raises(InputError, match=named):
        mastery.compare(long_log, **options)

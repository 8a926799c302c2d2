import json
import shlex

import numpy as np
import polars as pl
import pytest
import typer
from typer.testing import CliRunner

from tutorlens import check, read_log
from tutorlens.cli import check as check_command
from tutorlens.cli.log_options import LogSource, reads_log
from tutorlens.log.order import fixed_order


def log_of(sequences, accuracy=0.6, **columns):
    chance = np.random.default_rng(0)
    rows = [(f"pupil{n}", item) for n, items in enumerate(sequences) for item in items]
    frame = pl.DataFrame(rows, ["learner", "item"], orient="row")
    return frame.with_columns(correct=chance.random(len(rows)) < accuracy, **columns)


def drawn(learners=60, length=20, items=8):
    return np.random.default_rng(1).integers(0, items, (learners, length)).tolist()


def staircase(chance, accuracy):
    """A deterministic tutor without repeats: two items on after a right answer, else one."""
    return np.cumsum([0, *(1 + (chance.random(20) < accuracy))]).tolist()


EXAM, CHANCE = list(range(30)), np.random.default_rng(2)
ORDERS = {
    "exam": ([EXAM] * 50, True),
    "early leavers": ([EXAM[: 1 + n % 30] for n in range(50)], True),
    "one skipped a few": ([EXAM] * 4 + [EXAM[3:]], True),
    "rows lost at random": ([[q for q in EXAM if CHANCE.random() > 0.03] for _ in range(99)], True),
    "set schedule with repeats": ([[0, 1, 0, 2, 1, 0]] * 20 + [[0, 0, 2, 1, 0]], True),
    "two learners": ([EXAM] * 2, False),
    "random": (drawn(), False),
    "same start": ([[0, 1, *rest] for rest in drawn()], False),
    "same start, and most leave": ([[0]] * 500 + [[0, *rest] for rest in drawn(10)], False),
    "deterministic and adaptive": ([staircase(CHANCE, 0.8) for _ in range(50)], False),
    "a random arm": ([EXAM] * 40 + [CHANCE.permutation(30).tolist() for _ in range(10)], False),
}


@pytest.mark.parametrize("kind", ORDERS)
def test_fixed_order(kind):
    sequences, is_fixed = ORDERS[kind]
    assert fixed_order(read_log(log_of(sequences))) == ({"all"} if is_fixed else set())


def test_the_tables_agree_with_pandas():
    chance = np.random.default_rng(3)
    frame = log_of(
        drawn(),
        topic=pl.Series(chance.choice(["a", "b"], 1200)),
        direction=pl.Series(chance.choice(["t2d", "d2t"], 1200)),
        response_time=chance.lognormal(1, 1, 1200),
    )
    result, everything = check(frame), frame.to_pandas()
    rows = everything[everything.topic == "b"]
    items = rows.groupby("item").correct.agg(["mean", "size"])

    def row(name):
        return result.tables[name].filter(topic="b").row(0)[1:]

    spread = [0, 0.25, 0.5, 0.75, 0.95, 1]
    assert row("item_difficulty") == pytest.approx((1 - items["mean"]).quantile(spread).tolist())
    assert row("answers_per_learner") == pytest.approx(
        rows.learner.value_counts().quantile(spread).tolist()
    )
    assert row("response_times") == pytest.approx(
        np.percentile(rows.response_time, [*range(10, 100, 10), 95])
    )
    assert row("difficulty_and_volume")[1] == pytest.approx(-items.corr("spearman").iloc[0, 1])
    backwards = rows[rows.direction == "d2t"].correct
    assert row("directions") == ("d2t", len(backwards), pytest.approx(backwards.mean()))
    assert result.tables["answers_per_learner"].row(0) == (None, *[20] * 6)
    assert "pupil" not in result.to_json() + repr(result)


@pytest.mark.parametrize(
    ("frame", "answerable"),
    [
        (log_of(drawn(), response_time=4), [True, True, True, True]),
        (log_of([np.roll(EXAM, n).tolist() for n in range(60)]), [True, False, True, False]),
        (log_of([EXAM] * 60, response_time=4), [False, False, True, True]),
        (log_of([[1] * 9] * 60), [False, False, True, False]),
        (log_of(drawn(learners=1)), [False] * 4),
        (log_of([[1]]), [False] * 4),
        (log_of(drawn(), accuracy=1), [False] * 4),
        (log_of(drawn(), role=pl.lit("test")), [False] * 4),
        (log_of(drawn(), role=pl.lit("study"), response_time=4), [False] * 4),
    ],
)
def test_which_questions_a_log_can_answer(frame, answerable):
    result = check(frame)
    questions = json.loads(result.to_json())["questions"]
    assert [question["answerable"] for question in questions] == answerable
    assert all(question["command"] or question["reason"] for question in questions)
    assert "nan" not in repr(result).lower().split()


def test_unmarked_study_trials_are_warned_of():
    first = pl.struct("learner", "item").is_first_distinct()
    frame = log_of(drawn()).with_columns(correct=pl.col("correct") | first, shown=first)
    assert "study trials" in check(frame).warnings[0]
    assert check(read_log(frame, study={"shown": True})).warnings == ()
    assert check(log_of(drawn())).warnings == ()


def test_a_pool_of_rare_items_is_told_to_audit_templates():
    assert "templates" in check(log_of(drawn(items=5000))).warnings[0]


def test_the_offered_command_reads_the_same_log(saved):
    frame = log_of(drawn(), phase=pl.Series(["drill", "last test"] * 600))
    path = saved(frame.rename({"learner": "who is it"}).write_csv(), "my log.csv")
    words = [str(path), "--column", "learner=who is it", "--test", "phase=last test"]
    document = json.loads(CliRunner().invoke(check_command.app, [*words, "--json"]).stdout)
    assert document["roles"] == {"practice": 600, "study": 0, "test": 600}
    assert shlex.split(document["questions"][0]["command"])[2:-2] == words


def test_the_log_can_follow_another_argument(saved):
    app = typer.Typer()

    @app.command()
    @reads_log
    def apply(rule: str, source: LogSource) -> None:
        print(rule, source.read().summary()["rows"])

    paths = [str(saved("learner,item,correct\n1,2,1\n", name)) for name in ("a.csv", "b.csv")]
    assert CliRunner().invoke(app, ["rule.json", *paths]).stdout == "rule.json 2\n"

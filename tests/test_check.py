import json
import shlex

import numpy as np
import polars as pl
import pytest
import typer
from typer.testing import CliRunner

from tutorlens import InputError, check, read_log
from tutorlens.cli import app
from tutorlens.cli import check as check_command
from tutorlens.cli.log_options import LogSource, reads_log
from tutorlens.log.order import fixed_order


@pytest.fixture
def saved(tmp_path):
    def save(text, name):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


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


def varied(sequences, low=0.3, high=1.0, **columns):
    """Learners whose accuracies range from `low` to `high`."""
    frame, chance = log_of(sequences, **columns), np.random.default_rng(4)
    level = np.repeat(chance.uniform(low, high, len(sequences)), list(map(len, sequences)))
    return frame.with_columns(correct=chance.random(frame.height) < level)


SECONDS = pl.Series(np.random.default_rng(5).lognormal(1, 0.5, 1200))
STREAK = pl.col("correct").cast(int).rolling_sum(3).shift().fill_null(0).cum_max().over("learner")
LOGS = {
    "rich": (varied(drawn(), response_time=SECONDS), "YYYY"),
    "no item returns": (varied([np.roll(EXAM, n).tolist() for n in range(60)]), "YNYN"),
    "exam": (varied([EXAM[:20]] * 60, response_time=SECONDS), "NNYY"),
    "nobody near the usual standard": (varied(drawn(200, 40), 0.05, 0.4), "YYYN"),
    "cut by a streak": (varied(drawn(200, 40), 0.6).filter(STREAK < 3), "YYYN"),
    "two answers each": (varied(drawn(200, 2, 30)), "YNYN"),
    "tiny topics": (varied(drawn(), topic=pl.int_range(1200) // 40), "NNYN"),
    "rare items": (varied(drawn(items=600)), "YNYN"),
    "one learner": (log_of(drawn(learners=1)), "NNNN"),
    "one row": (log_of([[1]]), "NNNN"),
    "all right": (log_of(drawn(), accuracy=1), "NNNN"),
    "only tests": (log_of(drawn(), role=pl.lit("test")), "NNNN"),
    "only study": (log_of(drawn(), role=pl.lit("study"), response_time=4), "NNNN"),
}


@pytest.mark.parametrize("kind", LOGS)
def test_each_answer_is_what_the_command_does(kind, tmp_path, monkeypatch):
    frame, expected = LOGS[kind]
    monkeypatch.chdir(tmp_path)
    frame.write_csv("log.csv")
    result = check("log.csv")
    assert "".join("NY"[one.answerable] for one in result.questions) == expected
    assert "nan" not in repr(result).lower().split()

    def run(command):
        words = [*shlex.split(command.replace(" -o report", ""))[1:], "--json"]
        return json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)

    for question in result.questions:
        assert question.command or question.reason
        if question.command and "audit" in question.command:
            findings = run(question.command)["findings"]
            assert findings
            assert {one["reward"] for one in findings} >= set(question.command.split()[4::2]) - {
                "report"
            }
        elif question.command:
            assert run(question.command)["topics"]
        elif question.name == "mastery_by_accuracy":
            with pytest.raises(InputError):
                run("tutorlens mastery fit log.csv")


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

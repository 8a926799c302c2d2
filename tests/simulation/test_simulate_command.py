import json

import polars as pl
import pytest
from typer.testing import CliRunner

from tutorlens import InputError, read_log, simulate
from tutorlens.cli import app
from tutorlens.cli.simulate import _KINDS, _TUTORS
from tutorlens.simulation.learners import KINDS
from tutorlens.simulation.tutors import TUTORS


def run(*words):
    return CliRunner().invoke(app, ["simulate", *map(str, words)], catch_exceptions=False).stdout


@pytest.mark.parametrize("name", ["log.csv", "log.csv.gz", "log.parquet"])
def test_a_written_log_can_be_read_and_scored_later(tmp_path, name):
    log, choices = tmp_path / name, tmp_path / "choices.csv"
    printed = run("-o", log, "--tutor", "geography", "--rows", 900, "--items", 5, "--items", 7)
    assert "least-practised" in printed
    simulation = simulate(tutor="geography", rows=900, items=[5, 7])
    assert read_log(log).answers.equals(simulation.log.answers)

    table = simulation.frame.with_row_index("row").select(
        "row", policy=pl.lit("first"), item=pl.col("item").min().over("topic"), probability=1
    )
    table.write_csv(choices)
    scored = json.loads(run("--truth", f"{log}.truth.json", "--score", choices, "--json"))
    assert scored["log"]["rows"] == 900
    assert scored["findings"] == simulation.truth(choices=table).to_dicts()


def test_the_help_names_every_tutor_and_kind():
    assert _TUTORS.rstrip(".").split(", ") == list(TUTORS)
    assert _KINDS.rstrip(".").split(", ") == list(KINDS)


def test_study_rows_and_early_endings_survive_the_files(tmp_path):
    log, options = tmp_path / "log.csv", "--tutor study-first --streak 4 --dropout 0.1 --rows 500"
    written = json.loads(run("-o", log, *options.split(), "--json"))
    simulation = simulate(tutor="study-first", streak=4, dropout=0.1, rows=500)
    assert read_log(log).answers.equals(simulation.log.answers)
    assert (
        json.loads(run("--truth", f"{log}.truth.json", "--json"))["findings"] == written["findings"]
    )


def test_a_curriculum_writes_its_prerequisites_and_spares_anyone_elses(tmp_path):
    log, file = tmp_path / "log.csv", tmp_path / "log.csv.prerequisites.csv"
    words = "-o", log, "--tutor", "curriculum", "--rows", 50, "--concepts", "--items"
    run(*words, 10)
    assert json.loads(run(*words, 20, "--json"))["prerequisites_file"] == str(file)
    assert file.read_text().split() == [
        "item,prerequisite",
        "t1-c2,t1-c1",
        "t1-c3,t1-c1",
        "t1-c4,t1-c2",
    ]
    run("-o", log, "--rows", 50)
    assert not file.exists()
    file.write_text("mine")
    run("-o", log, "--rows", 50)
    with pytest.raises(InputError, match=r"prerequisites\.csv exists"):
        run(*words, 10)
    assert file.read_text() == "mine"


def test_a_reward_that_never_arrives_is_null(tmp_path):
    printed = run("-o", tmp_path / "log.csv", "--rows", 50, "--reward", "next_probe", "--json")
    assert {finding["value"] for finding in json.loads(printed)["findings"]} == {None}


def test_an_edited_truth_file_is_refused(tmp_path):
    truth = simulate(rows=200).write(tmp_path / "log.csv")
    truth.write_text(truth.read_text().replace('"seed": 0', '"seed": 1'))
    with pytest.raises(InputError, match="no longer gives the log"):
        run("--truth", truth)


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("", "either -o LOG"),
        ("-o new.txt", "csv.gz"),
        ("-o new.csv --rows 50 --reward joy", "next_correct"),
        ("-o new.csv --rows 50 --policy best", "least-practised"),
        ("--truth log.csv", "not a truth file"),
        ("--truth nothing.json", "Cannot read"),
        ("--truth log.csv.truth.json --rows 5", "--rows"),
        ("--truth log.csv.truth.json --score log.csv", "no column 'row'"),
        ("--truth log.csv.truth.json --score nothing.csv", "Cannot read"),
        ("--truth log.csv.truth.json --score log.csv --horizon 2", "horizon"),
    ],
)
def test_misuse_is_explained_and_writes_nothing(tmp_path, monkeypatch, words, named):
    monkeypatch.chdir(tmp_path)
    simulate(rows=50).write("log.csv")
    with pytest.raises(InputError) as raised:
        run(*words.split())
    assert named in raised.value.message
    assert len(list(tmp_path.iterdir())) == 2

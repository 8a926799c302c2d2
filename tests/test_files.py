"""No output replaces an input."""

import ast
import csv
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import tutorlens
from tutorlens import InputError, mastery, read_log
from tutorlens.cli import app
from tutorlens.files import open_input, whole_file
from tutorlens.report.folder import save
from tutorlens.tables import write_table

RULE = (Path(__file__).parent / "mastery/stored/paper-format-1.json").read_bytes()


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    chance = np.random.default_rng(0)
    log = {
        "learner": np.arange(600) // 10,
        "item": chance.choice(["a", "b", "=1+1"], 600),
        "correct": chance.integers(0, 2, 600),
        "response_time": chance.uniform(1, 9, 600),
    }
    Path("logs").mkdir()
    pl.DataFrame(log).write_csv("logs/log.csv")
    Path("link.csv").symlink_to("logs/log.csv")
    Path("hard.csv").hardlink_to("logs/log.csv")
    Path("alias").symlink_to("logs")
    Path("rule.json").write_bytes(RULE)
    Path("weights.csv").write_text("item,weight\na,1\n")
    Path("own_policy.py").write_text("def first(histories):\n    return {'a': 1}\n")


def run(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False)


@pytest.mark.parametrize(
    "command",
    [
        "audit logs/log.csv --choices logs/log.csv",
        "audit link.csv --choices hard.csv",
        "audit logs --policy weights:weights.csv --choices weights.csv",
        "audit logs --policy python:own_policy:first --choices own_policy.py",
        "mastery calibrate hard.csv -o link.csv",
        "mastery fit logs -o alias/log.csv",
        "mastery fit alias -o logs/new/../log.csv",
        "mastery apply rule.json logs -o logs/log.csv",
        "mastery apply rule.json logs -o rule.json",
        "simulate -o logs/log.csv",
        "simulate -o logs/new/../log.csv",
    ],
)
def test_a_command_refuses_to_write_over_its_input(command):
    output = Path(command.split()[-1]).resolve()
    before = output.read_bytes()
    with pytest.raises(InputError, match=r"overwrite an input|simulated log"):
        run(command)
    assert output.read_bytes() == before


@pytest.mark.parametrize("name", ["logs/log.csv", "link.csv", "hard.csv", "alias/x/../log.csv"])
def test_python_refuses_too(name):
    rule = mastery.load_rule("rule.json")
    decided = mastery.apply(rule, read_log("logs"))
    for writer in (rule, decided):
        with pytest.raises(InputError, match="overwrite an input"):
            writer.save(name)
    assert read_log("logs").answers.height == 600


def test_a_side_file_is_an_input():
    Path("u1.csv").write_text("timestamp,solving_id,question_id,user_answer,elapsed_time\n"
                              "1565096190868,1,q1,b,38000\n")  # fmt: skip
    Path("questions.csv").write_text("question_id,correct_answer,part,tags\nq1,b,1,1\n")
    with pytest.raises(InputError, match="overwrite an input"):
        mastery.apply("rule.json", "u1.csv").save("questions.csv")


def test_earlier_outputs_are_replaced():
    rule = mastery.load_rule("rule.json")
    for _ in range(2):
        rule.save("rule.json")
        rule.save("logs/rule.json")
        mastery.apply(rule, "logs").save("logs/decisions.csv")
    assert pl.read_csv("logs/decisions.csv").height == 60


def test_a_report_keeps_its_own_table_once_that_is_an_input():
    save("report", {"audit": {".csv": b"first"}})
    open_input("report/audit.csv", "table").close()
    with pytest.raises(InputError, match="overwrite an input"):
        save("report", {"audit": {".csv": b"second"}})
    assert Path("report/audit.csv").read_bytes() == b"first"


def test_a_folder_is_no_file():
    with pytest.raises(InputError, match="folder"), whole_file("."):
        pass


def test_simulate_replaces_only_its_own_unchanged_log():
    first, second = (tutorlens.simulate(rows=rows, items=5) for rows in (200, 300))
    first.write("made.csv")
    read_log("made.csv")
    second.write("made.csv")
    assert pl.read_csv("made.csv").height == 300
    Path("made.csv").write_text("learner,item,correct\nreal,a,1\n")
    with pytest.raises(InputError, match="simulated log"):
        first.write("made.csv")
    assert "real" in Path("made.csv").read_text()


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical, pl.Enum])
def test_names_stay_text(kind):
    names = ["=1+1", " @x", "-a", "+1", "-3", "a=b"]
    column = pl.Series("=name", names, pl.Enum(names) if kind is pl.Enum else kind)
    write_table(column.to_frame().with_columns(lift=-0.5), "table.csv")
    cells, lifts = zip(*csv.reader(Path("table.csv").read_text().splitlines()), strict=True)
    assert cells == ("'=name", "'=1+1", "' @x", "'-a", "'+1", "-3", "a=b")
    assert lifts[1] == "-0.5"


def test_choices_keep_names_as_text():
    run("audit logs --policy uniform --reward correct --choices choices.csv")
    assert set(pl.read_csv("choices.csv")["item"]) == {"a", "b", "'=1+1"}


READERS = {"open", "read_text", "read_bytes", "read_csv", "read_parquet", "read_json"}
WRITERS = {"write_text", "write_bytes", "savez", "dump"}
TABLE_WRITERS = {"write_csv", "write_parquet", "sink_csv", "sink_parquet"}
MAY_READ = {
    "files.py",
    # These call `protect`.
    "log/containers/opening.py",
    "simulation/choices.py",
    "simulation/export.py",
    # These read the package's own files, or take checksums.
    "log/layouts/__init__.py",
    "log/answer_log.py",
    "report/markup.py",
    "report/folder.py",
}


def test_no_module_goes_round_the_guard():
    """Read with `open_input`. Write with `write_table`, or to the `draft` of a `whole_file`."""
    package, strays = Path(tutorlens.__file__).parent, []
    for path in package.rglob("*.py"):
        module = path.relative_to(package).as_posix()
        for call in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(call, ast.Call):
                owner, _, name = ast.unparse(call.func).rpartition(".")
                if (
                    (name in READERS and module not in MAY_READ)
                    or (name in WRITERS and owner != "draft" and module != "report/folder.py")
                    or (name in TABLE_WRITERS and call.args and module != "tables.py")
                ):
                    strays.append(f"{module}:{call.lineno}")
    assert strays == []

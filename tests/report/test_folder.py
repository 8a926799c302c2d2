import errno
import json
from pathlib import Path

import pytest

from tutorlens import InputError
from tutorlens.report.folder import save

FIRST = {"audit": {".html": b"first", "-findings.csv": b"1", "-sweep.csv": b"1"}}
SECOND = {"audit": {".html": b"second", "-findings.csv": b"2"}}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def visible(folder):
    return {name: data for name, data in contents(folder).items() if not name.startswith(".")}


def test_a_second_report_replaces_the_first_and_spares_other_kinds(tmp_path):
    save(tmp_path, FIRST | {"mastery": {".html": b"rules"}})
    save(tmp_path, SECOND)
    assert visible(tmp_path) == {
        "audit.html": b"second",
        "audit-findings.csv": b"2",
        "mastery.html": b"rules",
    }


@pytest.mark.parametrize("name", ["audit.html", "audit-findings.csv"])
@pytest.mark.parametrize("edited", [False, True])
def test_a_users_file_with_one_of_our_names_survives(tmp_path, name, edited):
    if edited:
        save(tmp_path, FIRST)
    (tmp_path / name).write_bytes(b"mine")
    for _ in range(2):
        assert save(tmp_path, SECOND) == {"audit": tmp_path / "audit-2"}
    assert visible(tmp_path) == {
        name: b"mine",
        "audit-2.html": b"second",
        "audit-2-findings.csv": b"2",
    }


def test_nothing_outside_the_folder_is_touched(tmp_path):
    folder, outside = tmp_path / "report", tmp_path / "outside"
    outside.write_bytes(b"first")
    save(folder, FIRST)
    record = folder / ".tutorlens-audit.json"
    digests = json.loads(record.read_text())["tutorlens"]
    record.write_text(json.dumps({"tutorlens": digests | {"../outside": digests["audit.html"]}}))
    (folder / "audit.html").unlink()
    (folder / "audit.html").symlink_to(outside)
    save(folder, SECOND)
    assert outside.read_bytes() == b"first"
    assert (folder / "audit.html").is_symlink()


def fail_once(monkeypatch, method, at, error):
    real, calls = getattr(Path, method), iter(range(1000))

    def failing(*arguments):
        if next(calls) == at:
            raise error
        return real(*arguments)

    monkeypatch.setattr(Path, method, failing)


@pytest.mark.parametrize("step", range(7))
def test_an_interruption_at_any_rename_leaves_the_earlier_report(tmp_path, monkeypatch, step):
    save(tmp_path, FIRST)
    before = contents(tmp_path)
    fail_once(monkeypatch, "replace", step, KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        save(tmp_path, SECOND)
    assert contents(tmp_path) == before


def test_a_full_disk_leaves_not_even_the_folder(tmp_path, monkeypatch):
    fail_once(monkeypatch, "write_bytes", 1, OSError(errno.ENOSPC, "No space left on device"))
    with pytest.raises(InputError, match="No space left"):
        save(tmp_path / "new" / "report", FIRST)
    assert not list(tmp_path.iterdir())


def test_a_file_in_the_folders_place_is_refused(tmp_path):
    (tmp_path / "log.csv").write_text("mine")
    for folder in (tmp_path / "log.csv", tmp_path / "log.csv" / "report"):
        with pytest.raises(InputError, match=r"log\.csv is a file"):
            save(folder, FIRST)

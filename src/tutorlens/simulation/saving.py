"""A simulated log on disk, and beside it the small file from which its truth is rebuilt."""

import json
import os
from hashlib import blake2b, file_digest
from pathlib import Path
from typing import Any

import polars as pl

from tutorlens.errors import InputError
from tutorlens.files import protect, whole_file
from tutorlens.simulation.practice import Topic
from tutorlens.tables import write_table

FORMAT_VERSION = 1
ENDINGS = (".csv", ".csv.gz", ".parquet")


def require_log_name(path: Path) -> None:
    """Refuse a name of no known format, and one that holds anything but a simulated log."""
    if not path.name.lower().endswith(ENDINGS):
        raise InputError(f"Cannot write {path}. End its name with {', '.join(ENDINGS)}.")
    log, truth = (Path(os.path.realpath(one)) for one in (path, _truth_path(path)))
    recipe = _recipe(truth) if _holds_something(truth) else {}
    if _holds_something(log) and _sha256(log) != recipe.get("log_sha256"):
        raise InputError(
            f"{path} exists, and no truth file beside it shows that it is an unchanged simulated "
            "log. Remove it, or give another name."
        )


def _truth_path(log: Path) -> Path:
    return log.with_name(f"{log.name}.truth.json")


def _holds_something(path: Path) -> bool:
    return os.path.isfile(path) and path.stat().st_size > 0  # noqa: PTH113 (never raises)


def _sha256(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give another name.") from error


def checksum(topics: tuple[Topic, ...]) -> str:
    digest = blake2b(digest_size=16)
    for topic in topics:
        for column in ("learner", "item", "options", "correct"):
            digest.update(topic.answers[column].tobytes())
    return digest.hexdigest()


def save(path: Path, frame: pl.DataFrame, settings: dict[str, Any], digest: str) -> Path:
    require_log_name(path)
    truth_path = _truth_path(path)
    recipe = {"format_version": FORMAT_VERSION, "settings": settings, "checksum": digest}
    with whole_file(truth_path, renews="truth file") as draft:
        draft.touch()
        write_table(frame, path, renews="log")
        draft.write_text(json.dumps(recipe | {"log_sha256": _sha256(path)}, indent=2) + "\n")
    return truth_path


def read_recipe(path: Path) -> tuple[dict[str, Any], str]:
    """The settings and checksum in a truth file."""
    protect(path, "truth file")
    recipe = _recipe(
        path, "Give the .truth.json file that `tutorlens simulate` wrote beside the log."
    )
    return recipe["settings"], recipe["checksum"]


def _recipe(path: Path, fix: str = "Remove it, or give the log another name.") -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8") as file:
            recipe = json.loads(file.read(1_000_000))
        if recipe["format_version"] != FORMAT_VERSION:
            raise ValueError
        return {**recipe, "settings": dict(recipe["settings"]), "checksum": recipe["checksum"]}
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. {fix}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a truth file of this version. {fix}") from error

"""A simulated log on disk, and beside it the small file from which its truth is rebuilt."""

import json
from hashlib import blake2b
from pathlib import Path
from typing import Any

import polars as pl

from tutorlens.errors import InputError
from tutorlens.files import whole_file
from tutorlens.simulation.practice import Topic

FORMAT_VERSION = 1
ENDINGS = (".csv", ".csv.gz", ".parquet")


def require_log_name(path: Path) -> None:
    if not path.name.lower().endswith(ENDINGS):
        raise InputError(f"Cannot write {path}. End its name with {', '.join(ENDINGS)}.")


def checksum(topics: tuple[Topic, ...]) -> str:
    digest = blake2b(digest_size=16)
    for topic in topics:
        for column in ("learner", "item", "options", "correct"):
            digest.update(topic.answers[column].tobytes())
    return digest.hexdigest()


def save(path: Path, frame: pl.DataFrame, settings: dict[str, Any], digest: str) -> Path:
    require_log_name(path)
    truth_path, ending = path.with_name(f"{path.name}.truth.json"), path.suffix.lower()
    recipe = {"format_version": FORMAT_VERSION, "settings": settings, "checksum": digest}
    with whole_file(truth_path) as truth_draft, whole_file(path) as log_draft:
        if ending == ".parquet":
            frame.write_parquet(log_draft)
        else:
            compression: Any = "gzip" if ending == ".gz" else "uncompressed"
            frame.write_csv(log_draft, compression=compression, check_extension=False)
        truth_draft.write_text(json.dumps(recipe, indent=2) + "\n")
    return truth_path


def read_recipe(path: Path) -> tuple[dict[str, Any], str]:
    """The settings and checksum in a truth file."""
    fix = "Give the .truth.json file that `tutorlens simulate` wrote beside the log."
    try:
        with path.open(encoding="utf-8") as file:
            recipe = json.loads(file.read(1_000_000))
        if recipe["format_version"] != FORMAT_VERSION:
            raise ValueError
        return dict(recipe["settings"]), recipe["checksum"]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. {fix}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a truth file of this version. {fix}") from error

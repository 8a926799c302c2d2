"""A simulated log as a tutor would export it, and the small file that rebuilds its truth."""

import json
import os
from collections.abc import Sequence
from datetime import UTC, datetime
from hashlib import blake2b, file_digest
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tutorlens.errors import InputError
from tutorlens.files import protect, whole_file
from tutorlens.simulation.practice import Topic, numbered
from tutorlens.simulation.settings import Settings
from tutorlens.simulation.state import Records
from tutorlens.simulation.tutors import ARM_TARGETS, CONCEPT_SIZE, DIRECTIONS
from tutorlens.tables import write_table

FIRST_DAY = int(datetime(2025, 1, 6, tzinfo=UTC).timestamp())
FORMAT_VERSION = 1
ENDINGS = (".csv", ".csv.gz", ".parquet")


def log_rows(topics: Sequence[Topic]) -> list[Records]:
    """For each topic, the places of its answers in the log, which is in time order."""
    times = np.concatenate([topic.answers["time"] for topic in topics])
    places = np.empty(len(times), np.int64)
    places[np.argsort(times, kind="stable")] = np.arange(len(times))
    return np.split(places, np.cumsum([len(topic.answers) for topic in topics])[:-1])


class Tables:
    """Makes tables of one simulation's answers, with the same names and columns in each."""

    def __init__(self, settings: Settings, topics: Sequence[Topic], prefix: str = "u") -> None:
        self.settings = settings
        self.has_study = any(topic.answers["study"].any() for topic in topics)
        self.has_options = "geography" in settings.tutors or any(
            topic.answers["options"].any() for topic in topics
        )
        people = 1 + max(int(topic.learner_ids.max()) for topic in topics)
        names = {
            "learner": numbered(prefix, people),
            "topic": [topic.name for topic in topics],
            "item": [name for topic in topics for name in topic.item_names],
            "concept": [name for topic in topics for name in topic.concept_names],
            "direction": list(DIRECTIONS),
            "arm": [f"target-{target:.2f}" for target in ARM_TARGETS],
            "role": ["practice", "study"],
        }
        self.names = {key: pl.Series(key, value, pl.Enum(value)) for key, value in names.items()}
        self.codes = {
            name: code
            for column in ("topic", "item", "concept")
            for code, name in enumerate(names[column])
        }

    def _named(self, column: str, codes: Records, first: str | None = None) -> pl.Series:
        return self.names[column].gather(codes + (self.codes[first] if first else 0))

    def of(self, topic: Topic, answers: Records) -> pl.DataFrame:
        settings, learner, item = self.settings, answers["learner"], answers["item"]
        milliseconds = np.rint(1000 * answers["time"]).astype(np.int64) + 1000 * FIRST_DAY
        correct = pl.Series("correct", answers["correct"].copy())
        if self.has_study:
            correct.scatter(np.flatnonzero(answers["study"]), None)
        columns = [
            self._named("learner", topic.learner_ids[learner]),
            self._named("topic", np.zeros(len(answers), np.int32), topic.name),
            self._named("item", item, topic.item_names[0]),
            correct,
            pl.Series("time", milliseconds.view("datetime64[ms]")),
            pl.Series("response_time", answers["milliseconds"] / 1000),
        ]
        if self.has_study:
            columns.append(self._named("role", answers["study"].astype(np.int32)))
        if self.has_options:
            columns.append(pl.Series("options", answers["options"].astype(np.int16)))
        if "geography" in settings.tutors:
            arms = np.searchsorted(ARM_TARGETS, topic.learners["arm_target"])
            columns += [
                self._named("direction", answers["direction"].astype(np.int32)),
                self._named("arm", arms[learner]),
                pl.Series("probe", answers["probe"].copy()),
            ]
        if settings.concepts:
            columns.append(self._named("concept", item // CONCEPT_SIZE, topic.concept_names[0]))
        asked_for = ["propensity"] * settings.propensity + settings.rating_columns
        columns += [pl.Series(name, answers[name].copy()) for name in asked_for]
        return pl.DataFrame(columns)


def prerequisite_table(topics: Sequence[Topic], *, concepts: bool) -> pl.DataFrame:
    """`item, prerequisite`, by the names of concepts or else of their items."""
    pairs = []
    for topic in topics:
        names = topic.item_names
        if concepts:
            names = [topic.concept_names[place // CONCEPT_SIZE] for place in range(len(names))]
        for name, first in zip(names, topic.items["prerequisite"], strict=True):
            if first >= 0:
                pairs += [(name, earlier) for earlier in names[first : first + CONCEPT_SIZE]]
    schema = dict.fromkeys(["item", "prerequisite"], pl.String)
    return pl.DataFrame(list(dict.fromkeys(pairs)), schema, orient="row")


def prerequisites_path(log: Path) -> Path:
    return log.with_name(f"{log.name}.prerequisites.csv")


def require_log_name(path: Path) -> None:
    """Refuse a name of no known format, and one that holds anything but a simulated log."""
    if not path.name.lower().endswith(ENDINGS):
        raise InputError(f"Cannot write {path}. End its name with {', '.join(ENDINGS)}.")
    _require_simulated(path, path, "log")


def _is_simulated(path: Path, log: Path, kind: str) -> bool:
    """Whether the truth file of `log` shows that `path` is as the simulator wrote it."""
    real, truth = (Path(os.path.realpath(one)) for one in (path, _truth_path(log)))
    recipe = _recipe(truth) if _holds_something(truth) else {}
    return _holds_something(real) and _sha256(real) == recipe.get(f"{kind}_sha256")


def _require_simulated(path: Path, log: Path, kind: str) -> None:
    if not _is_simulated(path, log, kind) and _holds_something(Path(os.path.realpath(path))):
        raise InputError(
            f"{path} exists, and no truth file beside it shows that it is an unchanged simulated "
            f"{kind}. Remove it, or give another name."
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


def save(
    path: Path,
    frame: pl.DataFrame,
    prerequisites: pl.DataFrame | None,
    settings: dict[str, Any],
    digest: str,
) -> Path:
    require_log_name(path)
    truth_path, curriculum = _truth_path(path), prerequisites_path(path)
    if prerequisites is not None:
        _require_simulated(curriculum, path, "curriculum")
    recipe = {"format_version": FORMAT_VERSION, "settings": settings, "checksum": digest}
    with whole_file(truth_path, renews="truth file") as draft:
        draft.touch()
        write_table(frame, path, renews="log")
        if prerequisites is not None:
            write_table(prerequisites, curriculum, renews="prerequisites")
            recipe["curriculum_sha256"] = _sha256(curriculum)
        elif _is_simulated(curriculum, path, "curriculum"):
            curriculum.unlink()  # it belonged to the log that was just replaced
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

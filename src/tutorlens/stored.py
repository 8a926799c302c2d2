"""Model, rule and policy files: JSON with a `format_version` and a `kind`, checked by field.

Loading one needs nothing heavier than this module imports.
"""

import importlib
import json
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, TypeVar
from unicodedata import normalize

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tutorlens.errors import InputError
from tutorlens.files import open_input, whole_file

Loaded = TypeVar("Loaded")
Checked = TypeVar("Checked", bound=BaseModel)
Share = Annotated[float, Field(ge=0, le=1)]

_WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0")
_LARGEST_FILE = 256 * 2**20
# The start of the year 5000. A later time is in milliseconds by mistake.
_LATEST_TIME = 9.6e10


class Stored(BaseModel):
    """A part of a file. An unknown key is refused, since it may be a misspelt setting."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class StoredFile(Stored):
    noun: ClassVar[str]

    def save(self, path: str | os.PathLike[str]) -> None:
        with whole_file(path, renews=self.noun) as draft:
            draft.write_text(self.model_dump_json() + "\n", encoding="utf-8")


@dataclass(frozen=True)
class FileType:
    noun: str
    made_by: str
    classes: Mapping[tuple[str, int], str]
    """Each kind and format version, to the `module:Class` that reads it."""

    def given(self, value: object, kind: type[Loaded]) -> Loaded:
        """From itself, from the result that holds it, or from its file."""
        value = getattr(value, self.noun, value)
        if isinstance(value, kind):
            return value
        if isinstance(value, str | os.PathLike):
            return self.load(value)
        found = type(value).__name__
        raise InputError(f"{self.noun}: found a {found}. Give a {self.noun}, or its file's path.")

    def load(self, path: str | os.PathLike[str]) -> Any:
        noun, remake = self.noun, f"Restore it, or make it again with {self.made_by}."
        document = read_document(path, noun, remake)
        version, kind = document.get("format_version"), document.get("kind")
        if type(version) is not int or version < 1:
            raise InputError(
                f"{path} is not a {noun} file: it has no valid format_version. {remake}"
            )
        if version > (latest := max(known for _, known in self.classes)):
            raise InputError(
                f"{path} has format_version {version}, and this release reads up to {latest}. "
                "Upgrade tutorlens."
            )
        if not isinstance(kind, str) or (kind, version) not in self.classes:
            kinds = " or ".join(name for name, known in self.classes if known == version)
            raise InputError(f"{path} has kind {kind!r}, not {kinds}. {remake}")
        module, name = self.classes[kind, version].split(":")
        try:
            return getattr(importlib.import_module(module), name).model_validate(document)
        except ValidationError as error:
            raise InputError(
                f"The {noun} {path} is damaged: {_first_problem(error)}. {remake}"
            ) from None


def read_document(path: str | os.PathLike[str], noun: str, remake: str) -> dict[str, Any]:
    try:
        with open_input(path, noun) as file:
            content = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise InputError(f"Cannot read the {noun} {path}: {error.strerror or error}.") from None
    if len(content) > _LARGEST_FILE:
        raise InputError(f"{path} is over 256 MB, which no {noun} file is. Give the {noun}'s file.")
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a whole JSON {noun} file ({error}). {remake}") from None
    return document if isinstance(document, dict) else {}


def checked_state(shape: type[Checked], stored: object) -> Checked:
    """A state that was sent back, as JSON or already parsed."""
    try:
        if isinstance(stored, str | bytes):
            return shape.model_validate_json(stored)
        return shape.model_validate(stored)
    except ValidationError as error:
        raise InputError(f"state: {_first_problem(error)}. Send it back unchanged.") from None


def _first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    place = ".".join(str(part) for part in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message


def tidy_name(name: object) -> str:
    """An id as the log's reader spells it, so that a live answer finds its item."""
    if type(name) is str and name.isascii() and name.isalnum():
        return name
    text = normalize("NFC", str(name)).replace("\xa0", " ").strip()
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def checked_amount(name: str, given: Any, wanted: str) -> float | None:
    """A plain float, since a NumPy one would spread into a state and break its JSON."""
    if given is None:
        return None
    try:
        amount = float(given)
    except (TypeError, ValueError):
        amount = -1
    if amount < 0:
        raise InputError(f"{name}: found {given!r}. Give {wanted} or None.")
    return amount if amount < math.inf else None


def checked_time(given: Any) -> float | None:
    """Seconds since 1970, from a number or a datetime. One without a zone is UTC, as in a log."""
    if hasattr(given, "tzinfo"):
        from datetime import UTC

        given = (given if given.tzinfo else given.replace(tzinfo=UTC)).timestamp()
    time = checked_amount("time", given, "seconds since 1970, a datetime")
    if time is not None and time > _LATEST_TIME:
        raise InputError(f"time: found {given!r}. Give seconds since 1970, not milliseconds.")
    return time

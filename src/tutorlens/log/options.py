"""How to read a log: the keywords of `read_log`, checked and in one form."""

import codecs
import math
import shlex
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from tutorlens.errors import InputError

SECONDS_IN = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "days": 86_400.0}
DATE_ORDERS = ("day-first", "month-first", "year-first")
_CHOICES: dict[str, Collection[str]] = {
    "response_unit": ("s", "ms"),
    "time_unit": SECONDS_IN,
    "dates": DATE_ORDERS,
    "decimal": ("point", "comma"),
}

Conditions = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class ReadOptions:
    """See `read_log` for the meaning of each."""

    columns: Mapping[str, str] = field(default_factory=dict)
    format: str | None = None
    response_unit: str | None = None
    time_unit: str | None = None
    dates: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    pass_score: float | None = None
    right: tuple[str, ...] = ()
    where: Conditions = field(default_factory=dict)
    test: Conditions = field(default_factory=dict)
    study: Conditions = field(default_factory=dict)
    topic: tuple[str, ...] = ()
    keep: tuple[str, ...] | None = None

    @classmethod
    def of(cls, **given: Any) -> "ReadOptions":
        """Take one value or several wherever an option repeats, and None for the default."""
        given = {name: value for name, value in given.items() if value is not None}
        for name in given.keys() & {"right", "topic", "keep"}:
            given[name] = _texts(given[name])
        for name in given.keys() & {"where", "test", "study", "columns"}:
            if not isinstance(given[name], Mapping):
                raise InputError(f"{name}= takes a dict, and got {given[name]!r}.")
            read = (lambda yours: str(yours or "")) if name == "columns" else _texts
            given[name] = {column: read(values) for column, values in given[name].items()}
        return cls(**given)

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) is not None and value not in choices:
                raise InputError(f"{_flag(name)} is {value!r}. Use one of: {', '.join(choices)}.")
        if self.pass_score is not None and not math.isfinite(self.pass_score):
            raise InputError(f"--pass-score is {self.pass_score}. Give a number, such as 1.")
        try:
            codecs.encode("", self.encoding or "utf-8").decode(self.encoding or "utf-8")
        except (LookupError, TypeError, AttributeError, ValueError):
            raise InputError(
                f"--encoding {self.encoding} is not known. Usual ones: cp1252, latin-1, utf-16."
            ) from None

    def named_columns(self) -> list[str]:
        """The input's columns that some option may mean."""
        parts = [part for yours in self.columns.values() for part in (yours, *yours.split("+"))]
        return [*parts, *self.where, *self.test, *self.study, *(self.keep or ())]

    def arguments(self) -> list[str]:
        """The same options as words of a command line."""
        words = []
        for name in (one.name for one in fields(self) if one.name != "keep"):
            value = getattr(self, name)
            if isinstance(value, Mapping):
                value = [f"{key}={one}" for key, some in value.items() for one in _texts(some)]
            for one in () if value is None else _texts(value):
                words += [_flag(name), one]
        return words


def option(flag: str, value: str) -> str:
    """An option as text that is safe to paste into a shell."""
    return f"{flag} {shlex.quote(value)}"


def _flag(name: str) -> str:
    return "--column" if name == "columns" else f"--{name.replace('_', '-')}"


def _texts(values: Any) -> tuple[str, ...]:
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return tuple(str(value) for value in (values if several else [values]))

"""Which columns of a wide table are items, and not ids, totals or facts about the learner."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import polars as pl

from tutorlens.errors import InputError
from tutorlens.log import spellings
from tutorlens.log.cells import as_text, listed, quoted, words, yes_or_no
from tutorlens.log.layouts import Layout

_FEWEST_NUMBERED = 3
_FEWEST_NAMED = 4
"""A log, or a list of users, can have a few columns of yes or no."""
_LONGEST_NAME = 80


@dataclass(frozen=True)
class Item:
    name: str
    marks: str
    """Like `answer` and `took`, a column of the table."""
    answer: str | None = None
    took: str | None = None
    most: float | None = None
    key: str | None = None


def headed_items(header: Sequence[str], layout: Layout) -> list[Item]:
    items = []
    for column, after in zip(header, [*header[1:], ""], strict=True):
        if not (found := re.search(layout.wide["heading"], column, re.I | re.S)):
            continue
        name = " ".join(found["name"].split())[:_LONGEST_NAME]
        if not layout.wide.get("marks_follow"):
            items.append(Item(name, column, most=float(found["most"].replace(",", "."))))
        elif most := re.match(r"\d+([.,]\d+)?", after):
            items.append(Item(name, after, column, most=float(most[0].replace(",", "."))))
    return items


def named_items(asked: str, items: Sequence[Item], table: str) -> list[Item]:
    """`asked` joins names with +, and * in one stands for anything."""
    chosen: set[Item] = set()
    for part in asked.split("+"):
        pattern = part.strip().casefold().replace("[", "[[]")
        if not (found := [one for one in items if fnmatchcase(one.name.casefold(), pattern)]):
            raise InputError(
                f"{table} has no column {quoted(part)} for --column item. "
                f"Choose from {listed((item.name for item in items), 60)}."
            )
        chosen.update(found)
    return [item for item in items if item in chosen]


def items_by_value(rows: pl.DataFrame, *, sure: bool) -> list[Item]:
    possible = [one for one in rows.columns if not _names_something_else(one)]
    notations = {one: notation for one in possible if (notation := _notation(rows[one]))}
    families = defaultdict(list)
    for column in possible:
        if re.search(r"\d", column):
            families[_family(column)].append(column)
    # Within Q1, Q2, ..., a column that holds something else is an item with a fault to report.
    numbered = {
        column
        for family in families.values()
        if len(family) > 1 and 2 * sum(one in notations for one in family) >= len(family)
        for column in family
    }
    if len(numbered) >= max(_FEWEST_NUMBERED, len(notations) / 2):
        chosen = [column for column in possible if column in numbered]
    else:
        usual = Counter(notations.values()).most_common(1)
        chosen = [column for column in notations if notations[column] == usual[0][0]]
        if not sure and len(chosen) < max(_FEWEST_NAMED, rows.width / 2):
            chosen = []
    # Points and letters do not show themselves, so there the headings must.
    questions = [one for one in possible if re.fullmatch(spellings.QUESTION, _spaced(one))]
    if len(questions) >= _FEWEST_NUMBERED and (not chosen or {*chosen} & {*questions}):
        chosen = [one for one in possible if one in questions or one in numbered]
    times = _times_of(chosen, rows.columns)
    return [Item(column, column, took=times.get(column)) for column in chosen]


def is_marks(cells: pl.Series) -> bool:
    return _notation(cells) is not None


def _notation(cells: pl.Series) -> str | None:
    """How a column writes right and wrong, if that is all that it holds."""
    said = words(as_text(cells).unique()).drop_nulls()
    if said.is_empty() or not yes_or_no(said).is_in([0.0, 1.0]).fill_null(False).all():
        return None
    return "digits" if said.str.contains(r"\d").all() else "words"


def _names_something_else(column: str) -> bool:
    """A long heading is a question's text, which may well ask for a total or a time."""
    heading = _spaced(column)
    return len(heading.split()) <= 4 and bool(re.search(spellings.NO_ITEM, heading))


def _spaced(column: str) -> str:
    return " ".join(
        re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column))
    ).lower()


def _family(column: str) -> str:
    """Q3, q10 and Q4b are of one family."""
    return re.sub(r"\d+( \d+)*( [a-h]$)?", "#", _spaced(column))


def _times_of(items: Sequence[str], header: Sequence[str]) -> dict[str, str]:
    """RT1 or Q1_time for Q1, where every item has one."""

    def number(column: str) -> tuple[str, ...]:
        return tuple(re.findall(r"\d+(?: [a-h]\b)?", _spaced(column)))

    timed = {number(one): one for one in header if re.search(spellings.TOOK, _spaced(one))}
    numbers = [number(item) for item in items]
    if len(set(numbers)) < len(items) or not all(one and one in timed for one in numbers):
        return {}
    return {item: timed[one] for item, one in zip(items, numbers, strict=True)}

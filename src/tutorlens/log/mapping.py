"""From a header to a plan: its layout, and where each of our columns comes from."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any
from unicodedata import normalize

import polars as pl

from tutorlens.errors import InputError
from tutorlens.log import spellings
from tutorlens.log.cells import Coded, comparable, key, listed, names, numbers, quoted
from tutorlens.log.layouts import OWN, Layout, known_layouts
from tutorlens.log.options import ReadOptions, option

NEEDED = ("learner", "item", "correct")
OURS = (*spellings.LABELS, *spellings.OTHERS)
_OF_A_LEARNER = ("learner", "topic", "arm")
"""All that a wide table's other columns can be unasked: its `time` is that of the whole exam."""
_AGAIN = r" #\d+$"
"""Marks the later columns of one name."""


FILE_NAME = "@file"
"""Stands for a column that holds the name of each row's file."""
SEVERAL = "~~"
_JOINTS = {
    "column": "",
    "first": " or ",
    "join": " + ",
    "same": " = ",
    "share": " / ",
    "given": ": ",
}


@dataclass(frozen=True)
class Recipe:
    kind: str
    """As in `tutorlens.log.layouts`; `several` lists the values of columns that share a name."""
    parts: tuple["Recipe | str", ...]

    def __str__(self) -> str:
        return _JOINTS.get(self.kind, ", ").join(map(str, self.parts))

    def columns(self) -> list[str]:
        return [
            column
            for part in self.parts
            for column in ([part] if isinstance(part, str) else part.columns())
        ]

    def cells(self, table: pl.DataFrame, empty: str | None = None) -> pl.Series:
        parts = [
            table[part] if isinstance(part, str) else part.cells(table, empty)
            for part in self.parts
        ]
        if len(parts) == 1:
            return parts[0]
        if self.kind == "share":
            return numbers(parts[0], "point") / numbers(parts[1], "point")
        if self.kind == "same":
            given, expected = (Coded(part).map(comparable) for part in parts)
            return pl.select(pl.when(expected != "").then(given == expected)).to_series()
        blank = [empty] if empty else []
        texts = [Coded(part).map(lambda text: names(text).replace(blank, None)) for part in parts]
        if self.kind == "given":
            return pl.select(pl.when(texts[0].is_not_null()).then(texts[1])).to_series()
        if self.kind == "first":
            return pl.select(pl.coalesce(texts)).to_series()
        joint = SEVERAL if self.kind == "several" else " / "
        return pl.select(pl.concat_str(texts, separator=joint, ignore_nulls=True)).to_series()


class NotALog(InputError):
    """A table that lacks needed columns. In a folder, it may be some other file."""

    def __init__(self, message: str, missing: int = len(NEEDED)) -> None:
        super().__init__(message)
        self.missing = missing


@dataclass(frozen=True)
class Plan:
    layout: Layout
    header: tuple[str, ...]
    recipes: Mapping[str, Recipe]
    response_unit: str | None
    time_unit: str | None
    stamps_answer: bool
    topic_separator: str | None
    notes: tuple[str, ...]
    pass_score: float | None
    tests: tuple[str, ...]
    """The columns in which the layout marks tests."""
    likely_decimal: str | None = None

    def find(self, column: str) -> Recipe | None:
        """A column by its name in the input, or else by ours."""
        return resolve(column, self.header) or self.recipes.get(column)

    def need(self, column: str, purpose: str) -> Recipe:
        if recipe := self.find(column):
            return recipe
        raise InputError(
            f"The log has no column {quoted(column)} {purpose}. "
            f"Its columns are {listed(self.header, 60)}."
        )

    def kept(self, keep: Sequence[str] | None) -> list[str]:
        """Those asked for and, beside arms, any classes: without them intervals are too narrow."""
        if keep is None or "arm" not in self.recipes:
            return list(keep or ())
        ours = {column for recipe in self.recipes.values() for column in recipe.columns()}
        classes = [one for one in self.header if spellings.names_a_class(one) and one not in ours]
        return list(dict.fromkeys([*keep, *classes]))

    def phases(self) -> list[str]:
        return [
            column
            for column in self.header
            if key(column) in spellings.PHASES and column not in self.tests
        ]


def familiarity(options: ReadOptions) -> Callable[[Iterable[str]], int]:
    """A count of the cells in a row that are known column names: the header has the most."""
    known = _known_keys() | {key(column) for column in options.columns.values() if column}
    return lambda row: len({key(cell) for cell in row if len(cell) < 200} & known)


@cache
def _known_keys() -> frozenset[str]:
    signs = (sign for layout in known_layouts().values() for sign in layout.recognise)
    keys = {key(column) for sign in signs for column in sign.split("|")}
    for ours in OURS:
        keys.update(spelling for rank in _spellings(ours) for spelling in rank)
    return frozenset(keys)


@cache
def _spellings(ours: str) -> list[dict[str, str]]:
    """For each rank, every full spelling with the word that it is a form of."""
    endings: Sequence[str] = ("",)
    if ours in spellings.LABELS:
        endings = spellings.ENDINGS
    elif ours in ("time", "response_time"):
        endings = ("", "utc", *spellings.UNITS["ms"], *spellings.UNITS["s"])
    ranks = [
        {word + ending: word for word in rank for ending in endings}
        for rank in (spellings.LABELS | spellings.OTHERS)[ours]
    ]
    return [{key(ours): ours}, *ranks]


def layout_of(header: Sequence[str], options: ReadOptions) -> Layout:
    layouts = known_layouts()
    if options.format is not None:
        for name, layout in layouts.items():
            if key(options.format) in (key(name), key(layout.title)):
                return layout
        raise InputError(f"--format {options.format} is not known. Use: {', '.join(layouts)}.")
    fitting = (layout for layout in layouts.values() if fits(layout, header))
    return max(fitting, key=lambda layout: len(layout.recognise) + bool(layout.wide))


def fits(layout: Layout, header: Sequence[str]) -> bool:
    if layout.wide and not layout.recognise:
        headings = {"pattern": layout.wide["heading"]} if layout.wide.get("enough") else None
        return bool(headings and matching(headings, header))
    keys = set(map(key, header))
    return all(keys.intersection(map(key, sign.split("|"))) for sign in layout.recognise)


def plan_for(
    name: str,
    header: Sequence[str],
    layout: Layout,
    options: ReadOptions,
    by_value: Mapping[str, str],
) -> Plan:
    """`by_value` has the columns that the log's values chose, which outrank their names."""
    asked = _asked_for(name, header, options)
    recipes = {ours: resolve(source, header) for ours, source in layout.columns.items()}
    for ours, column in by_value.items():
        if column in header:
            recipes[ours] = (
                _with_namesakes(column, header) if ours == "topic" else resolve(column, header)
            )
    usual = dict(recipes)
    recipes |= asked
    taken = {column for recipe in recipes.values() if recipe for column in recipe.columns()}
    free = [column for column in header if column not in taken]
    rivals: dict[str, list[str]] = {}
    for ours in OURS:
        if layout.wide and ours not in _OF_A_LEARNER:
            continue
        if recipes.get(ours) is None and ours not in asked:
            # Other columns of a known export mean what that export means by them.
            found = candidates(ours, free, exact=layout is not OWN and ours not in usual)
            if ours == "item" and found and key(found[0]).endswith(spellings.POSITIONS):
                named = [one for one in free if not key(one).endswith(spellings.POSITIONS)]
                found = list(dict.fromkeys(candidates(ours, named) + found))
            if len(found) == 1:
                recipes[ours] = Recipe("column", (found[0],))
            elif found and not ours.endswith(("_rating", "answer")):
                rivals[ours] = found
    chosen = {ours: recipe for ours, recipe in recipes.items() if recipe}
    by_file = _is_one_learners_cards(chosen, rivals, free)
    if by_file:
        chosen["learner"] = Recipe("column", (FILE_NAME,))
    if layout.wide and "time" not in chosen and "order" not in asked:
        chosen.pop("order", None)  # Alone, it would interleave a learner's sittings.
    if rivals or not chosen.keys() >= set(NEEDED):
        raise _cannot_map(name, header, chosen, rivals)
    if layout is OWN and "time" in chosen:
        if "order" not in recipes and (breaker := _resolve_any(spellings.TIE_BREAKERS, free)):
            chosen["order"] = breaker
        if (day := resolve("date", free)) and day != chosen["time"]:
            chosen["date"] = day
        if sessions := [column for column in free if re.fullmatch(spellings.SESSION, key(column))]:
            sessions.sort(key=lambda column: key(column).startswith("block"))
            chosen["session"] = Recipe("join", tuple(sessions))

    def as_usual(ours: str) -> bool:
        return ours in chosen and chosen[ours] == usual.get(ours)

    def unit(ours: str, of_layout: str | None) -> str | None:
        if layout is not OWN and as_usual(ours):
            return of_layout
        name = str(chosen.get(ours, ""))
        in_minutes = ours == "time" and re.search(r"(^|[\W_])min(ute)?s?\W*$", name, re.I)
        return "min" if in_minutes else _unit_in(name)

    notes = _other_topics(layout, header, chosen["topic"]) if as_usual("topic") else ()
    if as_usual("time") and layout is OWN:
        passed_over = next(iter(candidates("time", free)), "time")
        notes = (
            f"Times come from {quoted(chosen['time'])}: {quoted(passed_over)} holds no dates.",
        )
    if not (as_usual("topic") and "topic_name" in layout.columns):
        chosen.pop("topic_name", None)
        if "topic" in chosen and (titles := _names_of(str(chosen["topic"]), free)):
            chosen["topic_name"] = titles
    if layout is OWN and not {"time", "order"} & {*chosen, *asked}:
        notes = _unused_time(header, chosen)
    if by_file:
        notes += ("Each file was read as one learner. If not, add --column learner=COLUMN",)
    if not (as_usual("response_time") and as_usual("time")):
        chosen.pop("first_response_at", None)
    return Plan(
        layout,
        tuple(header),
        chosen,
        options.response_unit or unit("response_time", layout.response_unit),
        options.time_unit or unit("time", layout.time_unit),
        (layout.stamps_answer and as_usual("time"))
        or key(str(chosen.get("time"))) in spellings.ANSWER_STAMPS.split(),
        layout.topic_separator if as_usual("topic") or layout.topic_separator == SEVERAL else None,
        notes,
        layout.pass_score
        if options.pass_score is None and as_usual("correct")
        else options.pass_score,
        tuple(
            matching({"pattern": layout.tests}, header)
            if layout.tests and "role" not in asked
            else ()
        ),
    )


def _is_one_learners_cards(
    chosen: Mapping[str, Recipe], rivals: Mapping[str, list[str]], free: Sequence[str]
) -> bool:
    """A flashcard program exports its one user's reviews, and names nobody."""
    people = [one for one in free if key(one) != "id" and re.fullmatch(spellings.PERSON, key(one))]
    unnamed = "learner" not in {*chosen, *rivals} and not people
    return unnamed and key(str(chosen.get("item", ""))).startswith("card")


def _names_of(ids: str, header: Sequence[str]) -> Recipe | None:
    """`skill_name` beside `skill_id`."""
    stem = re.sub("(id|uuid|key|code|number|no)$", "", key(ids))
    others = [column for column in header if column != ids]
    return _resolve_any([stem + ending for ending in spellings.NAMES], others) if stem else None


def _asked_for(name: str, header: Sequence[str], options: ReadOptions) -> dict[str, Recipe | None]:
    asked: dict[str, Recipe | None] = {}
    for ours, yours in options.columns.items():
        if ours not in OURS:
            swapped = f" Try {option('--column', f'{yours}={ours}')}." if yours in OURS else ""
            raise InputError(
                f"--column {ours}={yours}: the name before = must be one of "
                f"{', '.join(OURS)}.{swapped}"
            )
        asked[ours] = resolve(yours, header) if yours else None
        if yours and asked[ours] is None:
            compares = ours == "correct" and yours.count("=") == 1
            parts = yours.split("=" if compares else "+")
            if not all(resolve(part, header) for part in parts):
                raise NotALog(
                    f"{name} has no column {quoted(yours)} for --column {ours}. "
                    f"Its columns are {listed(header, 60)}.",
                    missing=sum(not _could_find(needed, header, options) for needed in NEEDED),
                )
            asked[ours] = resolve({"same" if compares else "join": parts}, header)
    return asked


def _could_find(ours: str, header: Sequence[str], options: ReadOptions) -> bool:
    source = options.columns.get(ours) or layout_of(header, options).columns.get(ours)
    return bool(resolve(source, header) if source else candidates(ours, header))


def resolve(source: Any, header: Sequence[str]) -> Recipe | None:
    """Find the columns that a layout or a user describes."""
    if isinstance(source, str):
        if source in header or source == FILE_NAME:
            return Recipe("column", (source,))
        return _resolve_any([key(source)], header)
    if isinstance(source, dict) and "pattern" in source:
        found = matching(source, header)
        return _with_namesakes(found[0], header) if found else None
    kind, wanted = ("first", source) if isinstance(source, list) else next(iter(source.items()))
    parts = [recipe for part in wanted if (recipe := resolve(part, header))]
    if not parts or (kind in ("same", "share", "given") and len(parts) < len(wanted)):
        return None
    return parts[0] if len(parts) == 1 else Recipe(kind, tuple(parts))


def _resolve_any(keys: Iterable[str], header: Sequence[str]) -> Recipe | None:
    found = (column for wanted in keys for column in header if key(column) == wanted)
    return next((Recipe("column", (column,)) for column in found), None)


def _with_namesakes(column: str, header: Sequence[str]) -> Recipe:
    """A header that repeats a name gives an answer several topics."""
    return Recipe("several", tuple(one for one in header if re.sub(_AGAIN, "", one) == column))


def matching(source: Mapping[str, str], header: Sequence[str]) -> list[str]:
    """The columns that fit a layout's pattern, with those to avoid last."""
    found = [
        one
        for one in header
        if re.search(source["pattern"], normalize("NFKC", one), re.I) and not re.search(_AGAIN, one)
    ]
    return sorted(
        found, key=lambda column: bool(re.search(source.get("avoid", "^$"), column, re.I))
    )


def _other_topics(layout: Layout, header: Sequence[str], topic: Recipe) -> tuple[str, ...]:
    source, used = layout.columns.get("topic"), topic.columns()[0]
    if not (isinstance(source, dict) and "pattern" in source):
        return ()
    if not (others := [column for column in matching(source, header) if column != used]):
        return ()
    return (
        f"Topics come from {quoted(used)}. The log also has {listed(others, 5)}: "
        f"choose with {option('--column', f'topic={others[0]}')}.",
    )


def _unused_time(header: Sequence[str], chosen: Mapping[str, Recipe]) -> tuple[str, ...]:
    """Without its time column, a log that is sorted some other way has the wrong histories."""
    taken = {column for recipe in chosen.values() for column in recipe.columns()}
    return tuple(
        f"Rows were taken in the file's order. If column {quoted(column)} says when each question "
        f"was asked, add {option('--column', f'time={column}')}"
        for column in header
        if column not in taken and re.search(spellings.LIKE_A_TIME, column)
    )[:1]


def candidates(ours: str, header: Sequence[str], *, exact: bool = False) -> list[str]:
    keys = [(key(re.sub(_AGAIN, "", column)), column) for column in header]
    for rank in _spellings(ours)[: 1 if exact else None]:
        best: dict[str, str] = {}
        present = {column_key for column_key, _ in keys}
        for spelling, word in rank.items():
            if spelling in present:
                best.setdefault(word, spelling)
        if best:
            return [column for column_key, column in keys if column_key in best.values()]
    return []


def _unit_in(column: str) -> str | None:
    ending = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|$", column)[-2:][0].lower()
    for rank in (*_spellings("time"), *_spellings("response_time")):
        if word := rank.get(key(column)):  # RESPONSETIMEMS shows no last word.
            ending = key(column).removeprefix(word) or ending
    return next((unit for unit, endings in spellings.UNITS.items() if ending in endings), None)


def _cannot_map(
    name: str, header: Sequence[str], chosen: Mapping[str, Recipe], rivals: Mapping[str, list[str]]
) -> NotALog:
    missing = [ours for ours in NEEDED if ours not in chosen and ours not in rivals]
    problems = [f"no column for {' or '.join(missing)}"] if missing else []
    problems += [f"more than one for {ours} ({listed(found)})" for ours, found in rivals.items()]
    taken = {column for recipe in chosen.values() for column in recipe.columns()}
    free = [column for column in header if column not in taken]
    guesses = {ours: _resolve_any(spellings.GUESSES[ours], free) or "COLUMN" for ours in missing}
    fix = " ".join(
        option("--column", f"{ours}={yours}")
        for ours, yours in (guesses | {ours: found[0] for ours, found in rivals.items()}).items()
    )
    ask = "Add this, with your own names" if "COLUMN" in guesses.values() else "If it fits, add"
    return NotALog(
        f"{name} has {', and '.join(problems)}. Its columns are {listed(header, 60)}.\n"
        f"A log has one answer a row, or a row a learner and columns such as Q1, Q2, Q3. "
        f"{ask}:\n  {fix}",
        len(missing),
    )

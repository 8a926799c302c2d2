"""The row-by-row stage: select, parse and count. It needs no other row, so it can run anywhere."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import polars as pl

from tutorlens.errors import InputError
from tutorlens.log import limits, values
from tutorlens.log.cells import (
    BadCell,
    Coded,
    among,
    as_text,
    comparable,
    names,
    numbers,
    quoted,
    refuse,
    unread,
    words,
)
from tutorlens.log.containers.table import PLACE
from tutorlens.log.layouts import OWN
from tutorlens.log.mapping import SEVERAL, Plan, Recipe
from tutorlens.log.options import Conditions, ReadOptions
from tutorlens.log.times import durations, moments

EXTRA = "@extra "
"""Begins the name of a further column while it travels with ours."""
USUAL_RESPONSE = (0.05, 300.0)
"""Seconds. Where most response times lie outside these, their unit has been mistaken."""
NO_TOPIC = "(no topic)"
OTHER_UNIT = "@other unit"
_FEWEST_TO_SHOW_A_UNIT = 20
_ASIDE = ("session", "topic_name", "answer_id", "parent", "answer")
"""These are not kept whole under our names, so their columns are kept as any other is."""


FILE = "@file number"
_MOST_LISTED = 50


@dataclass
class RowCounts:
    """What became of the rows. The counts of different files add up."""

    rows: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    noted: Counter[str] = field(default_factory=Counter)
    """Rows that are used with a caveat, by what the caveat is."""
    seen: dict[str, set[str]] = field(default_factory=dict)
    """Some values of the columns that select rows, with all those that were asked for."""
    voided: set[str] = field(default_factory=set)
    topic_names: set[tuple[str, str]] = field(default_factory=set)

    def add(self, other: "RowCounts") -> None:
        self.rows += other.rows
        self.dropped += other.dropped
        self.noted += other.noted
        self.voided |= other.voided
        self.topic_names |= other.topic_names
        for column, some in other.seen.items():
            self.seen.setdefault(column, set()).update(some)


class Batch:
    """Input cells beside what has been parsed from them. Dropping a row drops it from both."""

    def __init__(
        self, cells: pl.DataFrame, plan: Plan, options: ReadOptions, files: Sequence[str]
    ) -> None:
        self.cells, self.plan, self.options, self.files = cells, plan, options, files
        self.parsed: dict[str, pl.Series] = {}
        self.tally = RowCounts()

    def keep_only(self, rows: pl.Series, reason: str | None) -> None:
        rows = rows.fill_null(False)
        if lost := len(rows) - int(rows.sum()):
            if reason:
                self.tally.dropped[reason] += lost
            self.cells = self.cells.filter(rows)
            self.parsed = {name: column.filter(rows) for name, column in self.parsed.items()}

    @contextmanager
    def reading(self, recipe: Recipe) -> Iterator[pl.Series]:
        """A recipe's cells. A bad one among them is reported with its file, row and column."""
        cells = recipe.cells(self.cells, self.plan.layout.empty)
        try:
            yield cells
        except BadCell as bad:
            file, row = self.cells[FILE][bad.index], self.cells[PLACE][bad.index]
            raise InputError(
                f"{self.files[file]}, row {row}: column {quoted(recipe)} holds "
                f"{quoted(cells[bad.index])}, {bad.problem}"
            ) from None

    def parse(self, ours: str, read: Callable[[pl.Series], pl.Series]) -> None:
        if recipe := self.plan.recipes.get(ours):
            with self.reading(recipe) as cells:
                self.parsed[ours] = read(cells)

    def parse_distinct(self, ours: str, read: Callable[[Coded], pl.Series]) -> None:
        self.parse(ours, lambda cells: read(Coded(cells)))

    def label(self, cells: Coded) -> pl.Series:
        return values.label(cells, self.plan.layout.empty, self.options)

    def matching(self, conditions: Conditions) -> list[pl.Series]:
        masks = []
        for column, wanted in conditions.items():
            with self.reading(self.plan.need(column, "to select rows by")) as cells:
                coded = Coded(cells)
                hits = among(coded.values, wanted)
                self.remember(column, coded.values, hits)
                masks.append(coded.spread(hits))
        return masks

    def remember(self, column: str, distinct: pl.Series, hits: pl.Series | None = None) -> None:
        some = distinct.drop_nulls().head(_MOST_LISTED)
        some = some if hits is None else pl.concat([some, distinct.filter(hits).drop_nulls()])
        self.tally.seen.setdefault(column, set()).update(names(some).drop_nulls())


def columns_needed(plan: Plan, options: ReadOptions) -> list[str]:
    recipes: list[Recipe | None] = list(plan.recipes.values())
    for flag in ("where", "test", "study"):
        recipes += [plan.need(column, f"for --{flag}") for column in getattr(options, flag)]
    recipes += [plan.need(column, "to keep") for column in plan.kept(options.keep)]
    recipes += [plan.find(rule["column"]) for rule in plan.layout.skip]
    found = [column for recipe in recipes if recipe for column in recipe.columns()]
    return list(dict.fromkeys([*found, *plan.phases(), *plan.tests]))


def parse_rows(
    cells: pl.DataFrame, plan: Plan, options: ReadOptions, files: Sequence[str]
) -> tuple[pl.DataFrame, RowCounts]:
    """Our columns for the rows that can be used, with `row` counting from 0.

    `cells` also has `FILE`, a place in `files`, and `PLACE`, the row's number in that file.
    """
    batch = Batch(cells, plan, options, files)
    _refuse_long_cells(batch)
    _select(batch)
    _parse_answers(batch)
    _parse_times(batch)
    _parse_the_rest(batch)
    return _one_row_a_topic(pl.DataFrame(batch.parsed), batch), batch.tally


def _refuse_long_cells(batch: Batch) -> None:
    # An essay is no reason to refuse a log.
    recipes = {ours: one for ours, one in batch.plan.recipes.items() if ours != "answer"}
    for column in columns_needed(replace(batch.plan, recipes=recipes), batch.options):
        if batch.cells.schema[column] == pl.String:
            with batch.reading(Recipe("column", (column,))) as cells:
                refuse(
                    cells.str.len_bytes() > limits.CELL_BYTES,
                    f"past the limit of {limits.CELL_BYTES:,} bytes a cell. Look for a quotation "
                    "mark that is never closed, or name a column of shorter ids.",
                )


def _select(batch: Batch) -> None:
    plan, layout, options = batch.plan, batch.plan.layout, batch.options
    batch.parse_distinct("item", batch.label)
    if batch.parsed["item"].has_nulls():
        batch.keep_only(_not_blank(batch), None)
    batch.tally.rows = batch.cells.height
    batch.parsed["row"] = pl.int_range(batch.cells.height, eager=True)
    if layout.voiding:
        verbs, targets = (
            plan.need(layout.voiding[part], "for this layout").cells(batch.cells)
            for part in ("column", "target")
        )
        voids = words(verbs).str.contains(layout.voiding["pattern"])
        batch.tally.voided.update(names(targets.filter(voids)).drop_nulls())
    for column, wanted in options.where.items():
        batch.keep_only(batch.matching({column: wanted})[0], "excluded by --where")
    for rule in layout.skip:
        if recipe := plan.find(rule["column"]):
            coded = Coded(recipe.cells(batch.cells))
            fits = comparable(coded.values).str.contains(rule.get("when") or rule["unless"])
            batch.keep_only(coded.spread(~fits if "when" in rule else fits), rule["reason"])
    batch.parse_distinct(
        "learner", lambda cells: values.label(cells, layout.empty, options, learner=True)
    )
    for ours in ("learner", "item"):
        batch.keep_only(batch.parsed[ours].is_not_null(), f"no {ours}")
    own_names = [plan.recipes[ours].columns()[0] for ours in ("learner", "correct")]
    if all(batch.cells.schema[name] == pl.String for name in own_names):
        one, other = (batch.cells[name].ne_missing(name) for name in own_names)
        batch.keep_only(one | other, "repeated header")
    batch.parse_distinct("topic", batch.label)
    if layout.topic_optional:
        given = batch.parsed.get("topic", pl.lit(None, pl.Categorical))
        filled = pl.coalesce(given, pl.lit(NO_TOPIC, pl.Categorical))
        batch.parsed["topic"] = batch.cells.select(FILE, topic=filled)["topic"]
    if options.topic and "topic" in batch.parsed:
        coded = Coded(batch.parsed["topic"])
        topics = _topics_in(coded.values, plan).to_frame("topic").with_row_index().explode("topic")
        hits = among(topics["topic"], options.topic)
        batch.remember("@topic", topics["topic"], hits)
        chosen = coded.codes.is_in(topics["index"].filter(hits).to_list())
        batch.keep_only(chosen, "excluded by --topic")


def _not_blank(batch: Batch) -> pl.Series:
    """A row with nothing in it is spacing, not data: it is neither numbered nor counted."""
    filled = batch.parsed["item"].is_not_null()
    doubtful = (~filled).arg_true()
    own = [name for name in batch.cells.columns if not name.startswith("@")]
    marks = [as_text(batch.cells[name].gather(doubtful)).str.strip_chars() != "" for name in own]
    return filled.scatter(doubtful, pl.select(pl.any_horizontal(marks)).to_series())


def _parse_answers(batch: Batch) -> None:
    options, parsed = batch.options, batch.parsed
    batch.parse_distinct("role", values.role)
    role = parsed.get("role", pl.lit("practice", values.ROLE))
    with batch.reading(batch.plan.recipes["correct"]) as cells:
        outcomes = Coded(cells)
        marks = [("test", mask) for mask in batch.matching(options.test)]
        marks += [("study", mask) for mask in batch.matching(options.study)]
        said = words(outcomes.values)
        if (said == "study").any():
            marks.append(("study", outcomes.spread(said == "study")))
        for name, mask in marks:
            role = pl.when(mask).then(pl.lit(name, values.ROLE)).otherwise(role)
        parsed["role"] = batch.cells.select(FILE, role=role)["role"]
        asked = parsed["role"] != "study"
        parsed["correct"] = values.correct(
            outcomes,
            asked,
            batch.plan.pass_score,
            options.right,
            str(batch.plan.recipes["correct"]),
        )
        batch.tally.noted["began with a hint, and count as wrong"] += outcomes.count(said == "hint")
        if options.right:
            batch.remember("@correct", outcomes.values, among(outcomes.values, options.right))
    batch.keep_only(parsed["correct"].is_not_null() | ~asked, "no answer")
    if batch.plan.tests:
        tests = (Coded(batch.cells[column]).map(_names_a_test) for column in batch.plan.tests)
        batch.parsed["in_test"] = pl.select(pl.any_horizontal(tests)).to_series()
    if batch.plan.layout.first_showing_is_study:
        unanswered = batch.parsed["correct"].fill_null(False)
        if response := batch.plan.recipes.get("response"):
            unanswered &= names(response.cells(batch.cells)).replace("NA", None).is_null()
        batch.parsed["unanswered"] = unanswered


def _names_a_test(cells: pl.Series) -> pl.Series:
    return (
        words(cells).str.contains(rf"{values.TEST_WORDS}|\b(pre|post)[\W_]?test\b").fill_null(False)
    )


def _parse_times(batch: Batch) -> None:
    plan, options, parsed = batch.plan, batch.options, batch.parsed
    dates = options.dates or plan.layout.dates
    if recipe := plan.recipes.get("time"):
        with batch.reading(recipe) as cells:
            if day := plan.recipes.get("date"):
                cells = values.with_date(cells, day.cells(batch.cells))
            parsed |= moments(cells, dates, options.decimal)

    def response_time(cells: pl.Series) -> pl.Series:
        seconds = durations(cells, plan.response_unit, options.decimal, plan.likely_decimal)
        lost = unread(cells, seconds)
        lost = lost.filter(~words(cells.gather(lost)).str.contains("^[-+]?inf"))  # timed out
        if len(lost) > max(10, len(cells) // 2):
            raise BadCell(
                lost[0],
                "and much else that is not a duration. Name the right column, "
                "or add --column response_time= to do without.",
            )
        return seconds

    batch.parse("response_time", response_time)
    if "response_time" in parsed and plan.layout is OWN:
        _note_other_units(batch)
    if (recipe := plan.recipes.get("first_response_at")) and "time" in parsed:
        with batch.reading(recipe) as cells:
            answered = moments(cells, dates, options.decimal).get("time", parsed["time"])
        to_the_second = ((answered % 60 != 0) | (parsed["time"] % 60 != 0)).any()
        first_try = pl.when(to_the_second).then(answered - parsed["time"])
        whole = pl.when(parsed["correct"].fill_null(True)).then(parsed["response_time"])
        parsed["response_time"] = pl.select(whole.otherwise(first_try)).to_series()


def _note_other_units(batch: Batch) -> None:
    """The whole log's median does not show one file in milliseconds among others in seconds."""
    seconds, (least, most) = pl.col("seconds"), USUAL_RESPONSE
    odd = (seconds < least) | ((seconds > most) & (batch.plan.response_unit is None))
    timed = batch.cells.select(FILE, seconds=batch.parsed["response_time"])
    if timed.select(odd.sum()).item() >= _FEWEST_TO_SHOW_A_UNIT:
        files = timed.filter(seconds > 0).group_by(FILE).agg(odd=odd.sum(), all=pl.len())
        for file, count, total in files.rows():
            if count >= max(_FEWEST_TO_SHOW_A_UNIT, 0.9 * total):
                batch.tally.seen.setdefault(OTHER_UNIT, set()).add(batch.files[file])


def _parse_the_rest(batch: Batch) -> None:
    plan, options = batch.plan, batch.options

    def number(cells: pl.Series) -> pl.Series:
        return numbers(cells, options.decimal, likely=plan.likely_decimal or "point")

    for ours in ("direction", "concept", "arm"):
        batch.parse_distinct(ours, batch.label)
    batch.parse_distinct("answer", lambda cells: values.answer(cells, plan.layout.empty))
    batch.parse_distinct("options", values.option_count)
    batch.parse_distinct("probe", values.probe)
    batch.parse("propensity", lambda cells: values.propensity(cells, options.decimal))
    for ours in ("answer_id", "parent"):
        batch.parse(ours, names)
    batch.parse_distinct(
        "session", lambda cells: cells.spread(names(cells.values).cast(pl.Categorical))
    )
    if "topic_name" in plan.recipes:
        _remember_topic_names(batch)
    for ours in ("order", "learner_rating", "item_rating"):
        batch.parse(ours, number)
    if not (options.test or "role" in plan.recipes):
        for column in plan.phases():
            said = batch.cells[column].filter(batch.parsed["role"] == "practice").unique()
            said = names(said).fill_null("(empty)")
            marked = said.str.contains(f"(?i){values.TEST_WORDS}|{values.STUDY_WORDS}")
            batch.remember(f"@phase {column}", said, marked)
    for column in plan.kept(options.keep):
        with batch.reading(plan.need(column, "to keep")) as cells:
            batch.parsed[EXTRA + column] = values.further(cells, options, plan.likely_decimal)
    if options.keep is None:
        ours_already = {
            name
            for ours, recipe in plan.recipes.items()
            if ours not in _ASIDE
            for name in recipe.columns()
        }
        for column in plan.header:
            if column not in ours_already and column in batch.cells.columns:
                batch.parsed[EXTRA + column] = values.further(batch.cells[column], options, "point")


def _remember_topic_names(batch: Batch) -> None:
    topics, titles = batch.parsed["topic"], batch.plan.recipes["topic_name"].cells(batch.cells)
    pairs = pl.DataFrame({"id": topics, "name": titles})
    if batch.plan.layout.nesting == "keep parts":
        pairs = pairs.filter(topics.cast(pl.String) == batch.parsed["parent"])
    pairs = pairs.unique()
    pairs = pl.DataFrame([pairs["id"].cast(pl.String), names(pairs["name"])]).drop_nulls()
    batch.tally.topic_names.update(pairs.iter_rows())


def _topics_in(labels: pl.Series, plan: Plan) -> pl.Series:
    """Each label as a list of topics."""
    joint = plan.topic_separator
    if joint is None:
        return labels.to_frame().select(pl.concat_list(pl.all())).to_series()
    parts = labels.str.replace_all(SEVERAL, joint, literal=True).str.split(joint)
    return parts.list.eval(pl.element().str.strip_chars()).list.unique().list.sort()


def _one_row_a_topic(answers: pl.DataFrame, batch: Batch) -> pl.DataFrame:
    if batch.plan.topic_separator is None or "topic" not in answers.columns:
        return answers
    topics = Coded(answers["topic"]).map(lambda labels: _topics_in(labels, batch.plan))
    answers = answers.with_columns(topic=topics).explode("topic")
    if batch.options.topic:
        answers = answers.filter(among(answers["topic"], batch.options.topic))
    return answers.with_columns(pl.col("topic").cast(pl.Categorical))

"""What the cells of each of our columns may hold."""

from collections.abc import Sequence

import polars as pl

from tutorlens.log.answer_log import ROLES
from tutorlens.log.cells import (
    LOST_DIGITS,
    ROUNDED,
    BadCell,
    Coded,
    as_text,
    blanked,
    comparable,
    names,
    numbers,
    refuse,
    unread,
    words,
    yes_or_no,
)
from tutorlens.log.options import ReadOptions, option

ROLE = pl.Enum(ROLES)
TEST_WORDS = r"^(pre|post|final|delayed|retention)?[\W_]*(test|exam|assessment)\W*\d*$"
STUDY_WORDS = r"^(study|studying|presentation)[\W_]*(trial|phase)?$"
_LONGEST_ANSWER = 200
_NO_LEARNER = ("NA", "NaN", "nan", "NULL", "null", "None")
_MOST_OPTIONS = 1_000


def label(
    cells: Coded, empty: str | None, options: ReadOptions, *, learner: bool = False
) -> pl.Series:
    text = names(cells.values)
    if options.encoding is None:
        cells.refuse(
            text.str.contains("\ufffd", literal=True),
            "which is not UTF-8 text. Add --encoding with the file's own, such as cp1252.",
        )
    cells.refuse(text.str.contains(ROUNDED), LOST_DIGITS)
    text = blanked(text, text.is_in([empty or "", *(_NO_LEARNER if learner else ())]))
    return cells.spread(text.cast(pl.Categorical))


def answer(cells: Coded, empty: str | None) -> pl.Series:
    """What the learner gave, as text. One too long to be given twice alike is left out."""
    text = names(cells.values)
    text = blanked(text, (text == (empty or "")) | (text.str.len_chars() > _LONGEST_ANSWER))
    return cells.spread(text.cast(pl.Categorical))


def correct(
    cells: Coded, asked: pl.Series, pass_score: float | None, right: Sequence[str], column: str
) -> pl.Series:
    """Right or wrong on the rows that were `asked`; null elsewhere and where the cell is empty."""
    said = words(cells.values)
    # Asking for a hint before answering shows that the learner could not answer alone.
    score = yes_or_no(said.replace("hint", "0"))
    if right:
        wanted = comparable(pl.Series(right)).to_list()
        is_right = blanked(comparable(cells.values).is_in(wanted), said.is_null())
    elif pass_score is None:
        is_right = blanked(score == 1, (score != 0) & (score != 1))
    else:
        is_number = said.str.contains(r"\d") & score.is_finite()
        is_right = (score >= pass_score).zip_with(is_number.fill_null(False), score == 1)
    unclear = said.is_not_null() & is_right.is_null()
    if unclear.any() and (bad := cells.spread(unclear) & asked).any():
        index = bad.arg_true()[0]
        fix = "Say which values are right with --right VALUE; all others are then wrong."
        if score[cells.codes[index]] is not None:
            fix = _advice_on_scores(cells.spread(score).filter(asked).drop_nulls(), column)
        raise BadCell(index, f"which is neither right nor wrong. {fix}")
    return blanked(cells.spread(is_right), ~asked)


def _advice_on_scores(scores: pl.Series, column: str) -> str:
    seen = scores.filter(scores.is_finite()).unique().sort().to_list() or [1]
    least, most = seen[0], seen[-1]
    others = [score for score in seen if score not in (0, 1)]
    # No scale jumps from 1 to 7, but surveys write a missing answer as -1, 9 or 99.
    if {0, 1} <= set(seen) and len(others) <= 3 and all(one < 0 or one >= 7 for one in others):
        keep = " ".join(option("--where", f"{column}={score}") for score in (0, 1))
        return f"If it marks a row that is no answer, add {keep}. If it is wrong, add --right 1."
    if least == 1 and most in (3, 4) and set(seen) <= {1, 2, 3, 4}:
        return "If these are ratings in which 1 is a lapse, add --pass-score 2."
    if len(seen) == 2 and 0 not in seen and most >= 1:
        return f"Say whether {least:g} or {most:g} is right, with --right VALUE."
    return (
        f"Scores run from {least:g} to {most:g}. Say the least that is right: "
        f"--pass-score {most:g} takes only the best."
    )


def role(cells: Coded) -> pl.Series:
    said = words(cells.values).fill_null("practice").str.replace(TEST_WORDS, "test")
    cells.refuse(
        ~said.is_in(ROLES),
        "and not practice, study or test. If the column means something else, add --column role= "
        "and mark rows with --test COLUMN=VALUE or --study COLUMN=VALUE.",
    )
    return cells.spread(said.cast(ROLE, strict=False))


def option_count(cells: Coded) -> pl.Series:
    """From a count, or from a list such as [58, 219, 69]. One option is no choice: it is open."""
    said = words(cells.values)
    listed = said.str.count_matches(r""""[^"]*"|'[^']*'|[^\s,\[\]{}][^,\[\]{}]*""")
    is_list = said.str.contains(r"^[\[{].*[\]}]$").fill_null(False)
    count = listed.cast(pl.Float64).zip_with(is_list, numbers(said, None, likely="comma"))
    usable = ((count % 1 == 0) & count.is_between(0, _MOST_OPTIONS)).fill_null(False)
    cells.refuse(
        said.is_not_null() & ~usable,
        "and not a number of choices (0 for an open question). "
        "If the column means something else, add --column options= to do without.",
    )
    return cells.spread(blanked(count, ~usable).cast(pl.Int16).replace(1, 0))


def probe(cells: Coded) -> pl.Series:
    said = words(cells.values)
    flag = yes_or_no(said)
    cells.refuse(
        said.is_not_null() & ~flag.is_in([0.0, 1.0]).fill_null(False),
        "and not true or false. If the column means something else, add --column probe=",
    )
    return cells.spread(flag == 1)


def propensity(cells: pl.Series, decimal: str | None) -> pl.Series:
    chance = numbers(cells, decimal, likely="comma")
    problem = "and not a probability. Mend it, or add --column propensity= to do without."
    if len(lost := unread(cells, chance)):
        raise BadCell(lost[0], problem)
    refuse((chance < 0) | (chance > 1 + 1e-6), problem)
    # An item that was chosen cannot have had no chance.
    return blanked(chance.clip(0, 1), chance == 0)


def with_date(times: pl.Series, days: pl.Series) -> pl.Series:
    """Put the date of another column before times that are only a time of day."""
    if times.dtype not in (pl.String, pl.Time):
        return times
    clock = as_text(times).str.strip_chars().str.replace(r"^1899-12-3[01] ", "")
    day = as_text(days).str.replace(r"[ T]00:00:00[.0]*$", "")
    return (day + " " + clock).zip_with(clock.str.contains(r"^\d\d?:").fill_null(False), clock)


def further(cells: pl.Series, options: ReadOptions, likely: str | None) -> pl.Series:
    """A column that is not one of ours: numbers if all are, and otherwise labels."""
    if is_numeric(cells.head(200)):
        parsed = numbers(cells, options.decimal, likely=likely)
        if unread(cells, parsed).is_empty():
            return parsed
    return Coded(cells).map(lambda text: names(text).cast(pl.Categorical))


def is_numeric(cells: pl.Series) -> bool:
    return unread(cells, numbers(cells, None, likely="point")).is_empty()

"""A file as people save it gives the clean file's answers, or a message that settles it."""

import polars as pl
import pytest

from tutorlens import InputError, read_log

TEXT = {
    "semicolons and decimal commas": lambda f: f.write_csv(separator=";", decimal_comma=True),
    "quoted decimal commas": lambda f: f.write_csv(decimal_comma=True),
    "bars": lambda f: f.write_csv(separator="|"),
    "BOM and CRLF": lambda f: "\ufeff" + f.write_csv(line_terminator="\r\n"),
    "CR": lambda f: f.write_csv(line_terminator="\r"),
    "title": lambda f: 'Answers; "May\nItem,all\n\n' + f.write_csv(),
    "sep line": lambda f: "sep=;\n" + f.write_csv(separator=";"),
    "empty rows": lambda f: f.write_csv().replace("\n", "\n\n,,,,,\n  \n , , , , , \n", 3),
    "trailing separators": lambda f: f.write_csv(line_terminator=",,\n"),
    "spaces": lambda f: f.write_csv(separator="|").replace("|", " | "),
    "spaces before quotes": lambda f: f.write_csv(separator="|", quote_style="always").replace(
        "|", ", "
    ),
    "lone quotation mark": lambda f: (
        f.with_columns(note=pl.lit("5@ disk")).write_csv(separator=";").replace("@", '"', 3)
    ),
    "decomposed accents": lambda f: f.write_csv().replace("ë", "e\u0308"),
    "shuffled": lambda f: f.sample(fraction=1, shuffle=True, seed=1).write_csv(),
    "capitals": lambda f: f.rename(str.upper).write_csv().replace("true", "TRUE"),
    "yes and no": lambda f: f.write_csv().replace("true", "Yes").replace("false", "no"),
    "words": lambda f: f.write_csv().replace("true", "correct").replace("false", "Incorrect"),
    "floats": lambda f: f.cast({"correct": pl.Float64}).write_csv(),
    "usual names": lambda f: f.rename(
        dict(
            zip(
                f.columns,
                ["Student ID", "skill", "questionId", "is_correct", "timestamp", "RT (s)"],
                strict=True,
            )
        )
    ).write_csv(),
    "unit in the name": lambda f: (
        f.with_columns((pl.col("response_time") * 1000).round())
        .rename({"response_time": "latency_ms"})
        .write_csv()
    ),
    "date beside time": lambda f: f.with_columns(
        pl.col("time").dt.time(), date=pl.col("time").dt.date()
    ).write_csv(time_format="%T"),
}


@pytest.mark.parametrize("kind", TEXT)
def test_same_answers(kind, clean, is_clean, saved):
    log = read_log(saved(TEXT[kind](clean)))
    is_clean(log)
    assert log.dropped == {}
    assert sorted(log.answers["row"]) == list(range(clean.height))


@pytest.mark.parametrize(
    "written",
    [
        *(
            pl.col("time").dt.to_string(pattern)
            for pattern in (
                "%FT%TZ",
                "%F %T%.3f UTC",
                "%d/%m/%Y %T",
                "%-m/%-d/%y %-I:%M:%S %p",
                "%d.%m.%Y %T",
                "%Y/%m/%d %T",
                "%d %b %Y %T",
                "%a, %B %-d, %Y at %T",
                "%d-%b-%y %T",
                "%Y%m%d%H%M%S",
            )
        ),
        pl.col("time").dt.offset_by("-330m").dt.to_string("%FT%T-05:30"),
        pl.col("time").dt.offset_by("2h").dt.to_string("%d %b %Y %T +0200"),
        *(pl.col("time").dt.epoch(unit) for unit in ("s", "ms", "us")),
        pl.col("time").dt.epoch("s") / 86_400 + 25_569,
    ],
)
def test_date_spellings(written, clean, is_clean, saved):
    is_clean(read_log(saved(clean.with_columns(written).write_csv())))


def one_column(name, cells):
    frame = pl.DataFrame({"learner": "a", "item": range(len(cells)), "correct": 1})
    return frame.with_columns(pl.Series(name, cells))


def test_day_or_month_first_is_asked_when_no_date_tells():
    frame = one_column("time", ["08/03/24 10:00", "09/03/24 10:00"])
    with pytest.raises(InputError, match=r"8 March 2024 or 3 August 2024.*dates="):
        read_log(frame)
    for dates, days in (("day-first", 1), ("month-first", 31)):
        assert read_log(frame, dates=dates).answers["time"].diff()[1] == days * 86_400


@pytest.mark.parametrize(
    ("column", "cells", "message", "option", "expected"),
    [
        ("response_time", [1500, 4000], "response_unit='ms'", {"response_unit": "ms"}, [1.5, 4]),
        ("response_time", [1500, 900], "response_unit='s'", {"response_unit": "s"}, [1500, 900]),
        ("response_time", ["1,500", "12"], "row 1.*decimal=", {"decimal": "comma"}, [1.5, 12]),
        ("correct", [1, 0.5, 0.8], "row 2.*pass_score=", {"pass_score": 0.8}, [1, 0, 1]),
        ("correct", ["ok!", "late"], "'ok!'.*right=", {"right": "OK!"}, [1, 0]),
        ("time", [5, 2, 7, 1], "'response_time': 'time'", {"time_unit": "s"}, [1, 2, 5, 7]),
    ],
)
def test_ambiguity_names_the_option_that_settles_it(column, cells, message, option, expected):
    frame = one_column(column, pl.Series(cells, strict=False))
    with pytest.raises(InputError, match=message):
        read_log(frame)
    assert read_log(frame, **option).answers[column].to_list() == expected


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("time", ["2024-01-01 10:00:00", "soon"]),
        ("time", ["2024-01-01 10:00:00", "2024-02-30 10:00:00"]),
        ("options", ["4", "2.5"]),
        ("probe", ["true", "maybe"]),
        ("propensity", ["0.5", "50"]),
        ("role", ["test", "teacher"]),
    ],
)
def test_a_bad_cell_is_named(column, cells, saved):
    with pytest.raises(InputError, match=rf"log.csv, row 3: column '{column}' holds '{cells[1]}'"):
        read_log(saved(one_column(column, cells).write_csv()))


def test_a_bad_response_time_costs_the_time_and_not_the_answer():
    good = {"2.5": 2.5, "PT1M3.5S": 63.5, "0:01:05": 65, "850 ms": 0.85, "3 s": 3, "1e1": 10}
    bad = [None, "0", "-4", "82800", "NaN", "inf", "#VALUE!"]
    log = read_log(one_column("response_time", [*good, *bad]))
    assert log.answers["response_time"].to_list() == [*good.values(), *[None] * len(bad)]
    assert log.dropped == {}
    assert log.notes[0].startswith("7 of the rows have no usable response time")


def test_unknown_and_rival_names_get_a_line_to_paste(saved):
    with pytest.raises(
        InputError, match=r"(?s)'ID', 'item', 'y'.*columns={'learner': 'ID', 'correct': 'y'}"
    ):
        read_log(saved("ID,item,y\n1,1.0,0.0\n"))
    rivals = saved("user_id,Student ID,item,correct\n1,2,3,1\n")
    with pytest.raises(InputError, match="more than one for learner"):
        read_log(rivals)
    assert read_log(rivals, columns={"learner": "student id"}).names("learner") == ["2"]


def test_ids_stay_text():
    log = read_log(one_column("item", ["007", "7", "7.0", "1.10", "1.1", "NA"]))
    assert log.answers["item"].to_list() == ["007", "7", "7", "1.10", "1.1", "NA"]

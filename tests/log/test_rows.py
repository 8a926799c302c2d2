"""Every row is used or counted, and each learner's rows come in the order they were given."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tutorlens import InputError, read_log

PHASES = """learner,topic,item,correct,phase,school,points
a,x,1,,intro,north,1
a,x,1,1,drill,north,2.5
a,y,1,0,Posttest,north,
b,y,2,1,drill,south,4
"""


def test_roles_filters_and_further_columns(saved):
    path = saved(PHASES)
    log = read_log(path, test={"phase": "posttest"}, study={"phase": "intro"})
    assert log.answers.select("role", "correct").rows() == [
        ("study", None), ("practice", True), ("test", False), ("practice", True),
    ]  # fmt: skip
    assert log.extra["points"].to_list() == [1, 2.5, None, 4]
    assert log.extra["school"].to_list() == ["north"] * 3 + ["south"]
    log = read_log(
        path, where={"school": "north", "phase": ["drill", "Posttest"]}, topic="y", keep=()
    )
    assert log.answers["row"].to_list() == [2]
    assert log.dropped == {"excluded by --topic": 1, "excluded by --where": 2}
    assert (log.names("learner"), log.extra.width) == (["a"], 0)


def test_a_test_that_was_not_marked_is_pointed_out(saved):
    assert "--test phase=Posttest" in read_log(saved(PHASES)).notes[0]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"test": {"phase": "exam"}}, "No row matches test={'phase': 'exam'}.*'Posttest'"),
        ({"where": {"phase": "exam"}}, "No row matches"),
        ({"where": {"stage": "x"}}, "no column 'stage' for `where`"),
        ({"topic": "z"}, "'x', 'y'"),
        ({"keep": ["grade"]}, "no column 'grade'"),
        ({"columns": {"school": "learner"}}, "Try columns={'learner': 'school'}"),
        ({"response_unit": "h"}, "response_unit is 'h'"),
        ({"format": "abacus"}, "slimstampen"),
        ({"encoding": "rot13"}, "not known"),
    ],
)
def test_a_slip_in_an_option_is_refused(option, message, saved):
    with pytest.raises(InputError, match=message):
        read_log(saved(PHASES), **option)


def test_the_tutors_ratings_are_read_when_they_are_numbers():
    frame = pl.DataFrame({"learner": 1, "item": [1, 2], "correct": 1, "theta": [0.5, -1]})
    log = read_log(frame.with_columns(difficulty=pl.lit("hard")))
    assert log.answers["learner_rating"].to_list() == [0.5, -1]
    assert not log.has("item_rating")


def items(text, saved):
    log = read_log(saved(text))
    return "".join(log.answers["item"]), log.dropped


def test_a_repeated_row_counts_once(clean, is_clean):
    log = read_log(pl.concat([clean, clean[10:40]]))
    is_clean(log)
    assert log.dropped == {"repeated row": 30}
    assert log.answers["row"].max() == 119


def test_answers_that_only_look_alike_are_kept_in_their_order(saved):
    assert items("learner,item,correct\n1,b,1\n1,b,1\n1,a,1\n", saved) == ("bba", {})
    by_day = "learner,item,correct,time\n1,b,1,2024-01-02\n1,b,1,2024-01-02\n1,a,1,2024-01-02\n"
    assert items(by_day + "1,c,1,2024-01-01\n", saved) == ("cbba", {})


def test_a_count_that_starts_again_does_not_interleave_sittings(saved):
    rows = ["1,a,1,1", "1,b,1,2", "1,c,1,1", "1,d,1,2"]
    by_day = "learner,item,correct,trial,date\n" + "".join(f"{row},2024-01-02\n" for row in rows)
    assert items(by_day, saved) == ("abcd", {})
    with pytest.raises(InputError, match=r"columns={'order': None}"):
        items("\n".join(["learner,item,correct,order", *rows]), saved)


def test_columns_can_be_joined_and_compared(saved):
    path = saved("problem,part,given,expected\np,1,B,b\np,2,,c\n", "ann.csv")
    columns = {"learner": "@file", "item": "problem+part", "correct": "given=expected"}
    answers = read_log(path, columns=columns).answers.select(*columns)
    assert answers.rows() == [("ann", "p / 1", True), ("ann", "p / 2", False)]


def test_a_row_without_a_time_is_placed_only_where_its_place_is_known(saved):
    header, day = "learner,item,correct,time\n", "2024-01-0"
    assert items(f"{header}1,a,1,{day}1\n1,b,1,\n1,c,1,{day}2\n", saved) == ("abc", {})
    assert items(f"{header}1,a,1,{day}2\n1,b,1,\n1,c,1,{day}1\n", saved) == ("ca", {"no time": 1})


def test_files_joined_with_their_headers(saved):
    assert items("learner,item,correct\n1,a,1\n" * 2, saved) == ("aa", {"repeated header": 1})


ANSWERS = st.lists(
    st.tuples(
        st.sampled_from(["a", "b", "c", None]),
        st.sampled_from(["x", "y", "z", None]),
        st.sampled_from([True, False, None]),
        st.integers(0, 5),
    ),
    max_size=30,
)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(ANSWERS, st.randoms())
def test_shuffled_rows_match_a_plain_sort_and_all_are_accounted_for(answers, chance):
    rows = [(*answer, place) for place, answer in enumerate([("a", "x", True, 0), *answers])]
    expected = sorted((row for row in rows if None not in row), key=lambda r: (r[0], r[3], r[4]))
    chance.shuffle(rows)
    frame = pl.DataFrame(rows, ["learner", "item", "correct", "time", "id"], orient="row")
    log = read_log(frame, time_unit="s")
    assert log.answers.select(frame.columns[:3]).rows() == [row[:3] for row in expected]
    if len({(row[0], row[3]) for row in expected}) > len({row[0] for row in expected}):
        assert log.answers["time"].to_list() == [row[3] for row in expected]
    assert [rows[row] for row in log.answers["row"]] == expected
    assert log.summary()["rows"] + sum(log.dropped.values()) == len(rows)


def test_a_rare_tie_is_settled_by_response_time_however_the_rows_come(clean):
    quick = clean[5].with_columns(response_time=0.2, item=pl.lit("quick"))
    for frame in (pl.concat([clean, quick]), pl.concat([quick, clean])):
        assert read_log(frame).answers["item"][5] == "quick"

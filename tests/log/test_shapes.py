"""Exports with many answers in a row, and those with one learner a file."""

import numpy as np
import polars as pl
import pytest

from tutorlens import InputError, read_log

NOON = 1_446_638_400


def table(log, *columns):
    return log.answers.select(columns or ("learner", "item", "correct")).rows()


def marks(log):
    """Each learner's answers, as 1 and 0."""
    right = pl.col("correct").cast(pl.Int8).cast(pl.String).str.join()
    return dict(log.answers.group_by("learner").agg(right).rows())


@pytest.mark.parametrize("seed", range(6))
def test_a_wide_table_reads_as_its_long_form(seed, saved):
    chance = np.random.default_rng(seed)
    stem = ["Q{}", "item_{:02}", "{}", "M{}Q01", "Question {}", "V{}"][seed]
    items = [stem.format(number + 1) for number in range(chance.integers(3, 15))]
    cells = chance.choice([0.0, 1.0, np.nan], (20, len(items)), p=[0.4, 0.5, 0.1])
    wide = pl.DataFrame(cells, items, nan_to_null=True).fill_nan(None)
    wide = wide.select(
        pl.format("s{}", pl.int_range(10, 30)).alias("Student ID"),
        pl.Series("urban", chance.integers(0, 2, 20)),
        pl.all(),
        Score=pl.sum_horizontal(items),
        Passed=(pl.sum_horizontal(items) > 2).cast(pl.Int8),
        time=pl.Series(chance.integers(600, 3600, 20)),
    )
    expected = [
        (f"s{10 + row}", items[at], bool(cell))
        for (row, at), cell in np.ndenumerate(cells)
        if not np.isnan(cell)
    ]
    for source in (wide, saved(wide.write_csv())):
        log = read_log(source)
        assert table(log) == expected
        assert log.dropped.get("no answer", 0) == np.isnan(cells).sum()
        assert not log.has("time")
        assert "'urban', 'Score', 'Passed', 'time'" in log.notes[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"",Q1,Q2,Q3\n"1",1,0,1\n"2",0,NA,1\n', {"1": "101", "2": "01"}),
        ("Q1,Q2,Q3a,Q3b\n1,0,1,1\n0,0,1,0\n", {"1": "1011", "2": "0010"}),
        ("Midterm\n\nid;Q1;Q2;Q3\n7;1;0;1\nMean;0,5;0,5;1\n", {"7": "101"}),
        ("name,Q1,Q2,Q3\nMax,1,0,1\nMax,0,0,1\nTotal,1,0,2\n", {"1": "101", "2": "001"}),
        ("id,female,cat,dog,cow,hen\na,1,1,0,1,1\nb,0,0,0,1,1\n", {"a": "1011", "b": "0011"}),
        ("id,Q1,Q2,Q3\na,TRUE,FALSE,TRUE\na,TRUE,TRUE,TRUE\n", {"a": "101111"}),
        ("id,Q1,Q2,Q3\nKEY,A,C,B\na,a,B,B\nb,D,C,\n", {"a": "101", "b": "01"}),
    ],
    ids=["from R", "no ids", "means", "namesakes", "named items", "retake", "key"],
)
def test_wide_tables_as_people_keep_them(text, expected, saved):
    assert marks(read_log(saved(text))) == expected


def test_times_beside_the_marks(saved):
    log = read_log(saved("id,Q1,Q1_time,Q2,Q2_time,Q3,Q3_time\na,1,4,0,9.5,1,1\n"))
    assert table(log, "item", "response_time") == [("Q1", 4), ("Q2", 9.5), ("Q3", 1)]


def test_items_can_be_named(saved):
    path = saved("id,pre1,pre2,post1,post2,extra\na,0,0,1,1,0\n")
    log = read_log(path, columns={"item": "post*+extra"})
    assert table(log, "item") == [("post1",), ("post2",), ("extra",)]


@pytest.mark.parametrize(
    ("rows", "message", "fix", "expected"),
    [
        ("a,1,2,5\nb,0,1,5", "wide-points", {"format": "wide-points"}, {"a": "111", "b": "001"}),
        ("a,2,2,0\nb,0,1,2", "pass_score=2", {"pass_score": 2}, {"a": "110", "b": "001"}),
        ("a,1,0,1\nb,0,9,1", "row 3.*'9'", {"where": {"(cell)": [0, 1]}}, {"a": "101", "b": "01"}),
        ("a,A,B,C\nb,A,C,D", "KEY", None, None),
    ],
)
def test_cells_that_are_not_right_or_wrong_are_never_guessed(rows, message, fix, expected, saved):
    path = saved(f"id,Q1,Q2,Q3\n{rows}\n")
    with pytest.raises(InputError, match=message):
        read_log(path)
    if fix:
        assert marks(read_log(path, **fix)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "user,stim,y,kc1,kc2,kc3\n" + "a,x,1,0,1,0\n" * 8,
        "who,stim,correct,kc1,kc2,kc3\na,x,1,0,1,0\nb,x,0,1,1,0\n",
        "id,stim,y,first,helped\n1,x,1,0,1\n2,z,0,1,1\n",
    ],
)
def test_a_log_with_unusual_names_is_not_taken_for_a_wide_table(text, saved):
    with pytest.raises(InputError, match="no column for"):
        read_log(saved(text))


def test_a_folder_of_exams_keeps_their_items_and_unnamed_learners_apart(saved):
    saved("Q1,Q2,Q3\n1,1,1\n", "exams/first.csv")
    log = read_log(saved("Q1,Q2,Q3\n0,0,0\n", "exams/second.csv").parent)
    assert marks(log) == {"first / 1": "111", "second / 1": "000"}
    assert log.names("topic") == ["first", "second"]


def test_a_list_of_users_beside_a_log_is_passed_over(saved):
    saved("user,badge1,badge2,badge3\na,1,0,1\n", "export/a-users.csv")
    log = read_log(saved("user,item,correct\na,x,1\n", "export/log.csv").parent)
    assert table(log) == [("a", "x", True)]


MOODLE = """\
Last name,First name,Email address,Status,Started,Completed,Duration,Grade/10.00,\
Q. 1 /2.50,Q. 2 /2.50,Q. 3 /5.00,Q. 4 /0.00
Lee,Ann,ann@example.org,Finished,5 November 2015  12:00 PM,-,5 mins,10.00,2.50,2.50,5.00,-
Lee,Ann,ann@example.org,Finished,4 November 2015  12:00 PM,-,9 mins,3.75,2.50,1.25,0.00,-
Roy,Bo,bo@example.org,Finished,4 November 2015  12:00 PM,-,1 min,Not yet graded,-,2.50,\
Requires grading,-
Overall average,,,,,,,6.88,1.67,2.08,2.50,-
"""


def test_moodle(saved):
    log = read_log(saved(MOODLE))
    assert marks(log) == {"ann@example.org": "100111", "bo@example.org": "1"}
    assert table(log, "item", "time")[:2] == [("Q. 1", NOON), ("Q. 2", NOON)]
    assert marks(read_log(saved(MOODLE), pass_score=0.5))["ann@example.org"] == "110111"


def test_moodle_in_another_language(saved):
    text = (
        'Sobrenome,Nome,Endereço de email,"Avaliar/2,00","Q. 1 /1,00","Q. 2 /1,00"\n'
        'Lee,Ann,ann@example.org,"1,00","1,00","0,00"\nMédia geral,,,"1,00","1,00","0,00"\n'
    )
    assert marks(read_log(saved(text))) == {"ann@example.org": "10"}


def test_canvas(saved):
    text = (
        'name,id,sis_id,section,submitted,attempt,"11: Two and\ntwo?",1.0,12: A prime,1.0,'
        "13: Any comments?,0.0,14: Why?,2.0,n correct,n incorrect,score\n"
        "Ann,7,,A,2015-11-04 13:00:00 UTC,2,4,1.0,7,1.0,no,0.0,,,3,0,2.0\n"
        "Ann,7,,A,2015-11-04 12:00:00 UTC,1,5,0.0,7,1.0,,0.0,So,1.0,1,3,2.0\n"
    )
    assert table(read_log(saved(text)), "learner", "item", "answer", "correct") == [
        ("7", "11: Two and two?", "5", False),
        ("7", "12: A prime", "7", True),
        ("7", "14: Why?", "So", False),
        ("7", "11: Two and two?", "4", True),
        ("7", "12: A prime", "7", True),
    ]


def test_anki_exports_of_one_name_are_different_learners(saved):
    text = (
        "id,cid,usn,ease,ivl,lastIvl,factor,time,type\n1446638402000,5,0,1,-60,0,0,2000,0\n"
        "1446638403000,6,0,0,4,1,2500,0,4\n1446638409000,5,0,3,1,-60,2500,3000,0\n"
    )
    saved(text, "all/ann/revlog.csv")
    log = read_log(saved(text, "all/bo/revlog.csv").parents[1])
    assert marks(log) == {"ann/revlog": "01", "bo/revlog": "01"}
    assert table(log, "time", "response_time")[:2] == [(NOON, 2), (NOON + 6, 3)]


def test_any_flashcard_export_may_name_nobody(saved):
    assert table(read_log(saved("card,correct\nx,1\n", "ann.csv"))) == [("ann", "x", True)]
    with pytest.raises(InputError, match="no column for learner"):
        read_log(saved("person,card,correct\nann,x,1\n"))


def test_junyi_2020_orders_a_quarter_hour_within_each_exercise(saved):
    rows = [("b", "p4", 2), ("a", "p2", 2), ("b", "p3", 1), ("a", "p1", 1)]
    text = "timestamp_TW,uuid,ucid,upid,problem_number,is_correct,total_sec_taken\n" + "".join(
        f"2019-05-26 21:00:00 UTC,u,{topic},{item},{number},True,9\n"
        for topic, item, number in rows
    )
    assert read_log(saved(text)).answers["item"].to_list() == ["p1", "p2", "p3", "p4"]


def test_pykt_counts_a_repeat_for_another_concept_once(saved):
    text = (
        "fold,uid,questions,concepts,responses,selectmasks,is_repeat\n"
        '0,u,"5,6,7","1,1,1","1,0,1","1,1,1","0,0,0"\n'
        '0,u,"7,5,-1","2,1,-1","1,0,-1","1,1,-1","1,0,-1"\n'
    )
    log = read_log(saved(text))
    assert table(log, "item", "topic", "correct") == [
        ("5", "1", True),
        ("6", "1", False),
        ("7", "1", True),
        ("7", "2", True),
        ("5", "1", False),
    ]
    assert (log.summary()["accuracy"], log.dropped) == (0.5, {})
    with pytest.raises(InputError, match=r"row 2.*differ in length"):
        read_log(saved(text.replace("5,6,7", "5,6")))


def test_three_lines_a_learner(saved):
    text = "3\n7,7,12,\n0,1,1,\n1\n7\n0\n"
    log = read_log(saved(text))
    assert table(log) == [("1", "7", False), ("1", "7", True), ("1", "12", True), ("2", "7", False)]
    with pytest.raises(InputError, match="line 7"):
        read_log(saved(text + "2\n7,7\n"))

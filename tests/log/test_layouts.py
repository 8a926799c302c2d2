"""A small made-up sample of each known export, with its traps."""

import json

import polars as pl
import pytest

from tutorlens import InputError, read_log

NOON = 1_446_638_400  # 2015-11-04 12:00:00


def table(log, *columns):
    return log.answers.select(columns).rows()


def tabs(text):
    return text.replace("|", "\t")


def test_slepemapy(saved):
    log = read_log(
        saved(
            "id,time,response_time,item_answered_id,item_asked_id,user_id,options,reference,"
            "direction,condition,context_name,term_type\n"
            "3,2015-11-04 12:00:20,2147483647,,7,1,0,False,t2d,50,Europe,state\n"
            "1,2015-11-04 12:00:10,4000,123.0,123,1,0,True,t2d,50,Europe,state\n"
            "2,2015-11-04 12:00:20,-5,8.0,9,1,4,False,d2t,50,Europe,river\n"
        )
    )
    assert log.origin.layout == "slepemapy"
    assert table(log, "topic", "item", "correct", "time", "response_time", "options", "probe") == [
        ("Europe / state", "123", True, NOON + 6, 4, 0, True),
        ("Europe / river", "9", False, NOON + 20, None, 4, False),
        ("Europe / state", "7", False, NOON + 20, None, 0, False),
    ]
    assert (log.names("arm"), log.names("direction")) == (["50"], ["d2t", "t2d"])


def test_slepemapy_2015(saved):
    log = read_log(
        saved(
            "id;user;place_asked;place_answered;type;options;inserted;response_time;place_map\n"
            "1;5;58;58;1;[58, 219, 69];2015-11-04 12:00:10;2500;225\n"
            "2;5;69;;2;[];2015-11-04 12:00:30;1000;225.0\n"
            "3;5;70;70;2;[];2015-11-04 12:00:40;1000;\n"
        )
    )
    assert table(log, "topic", "correct", "options", "direction", "time") == [
        ("225", True, 3, "1", NOON + 7.5),
        ("225", False, 0, "2", NOON + 29),
    ]
    assert log.dropped == {"no topic": 1}


def test_assistments_2009(saved):
    text = (
        ",order_id,user_id,problem_id,template_id,original,correct,ms_first_response,skill_id,"
        "skill_name\r\n"
        "0,100,1,11,3,1,1,82800000,2.0,Área\r\n"
        "1,99,1,12,3,1,0,5000,2.0,Área\r\n"
        "2,101,1,13,3,0,1,5000,2.0,Área\r\n"
        "3,102,1,14,3,1,1,5000,,\r\n"
        "4,99,1,12,3,1,0,5000,1.0,Mean\r\n"
        "5,99,1,12,3,1,0,5000,1.0,Mean\r\n"
    )
    path = saved(b"\xef\xbb\xbf" + text.encode("latin-1"))
    log = read_log(path)
    assert table(log, "topic", "item", "response_time", "copy") == [
        ("1", "12", 5, False),
        ("2", "12", 5, True),
        ("2", "11", None, False),
    ]
    assert log.dropped == {"no topic": 1, "repeated row": 1, "scaffold step": 1}
    assert (log.summary()["rows"], log.summary()["accuracy"]) == (3, 0.5)
    assert not read_log(path, topic="2").has("copy")


def test_assistments_2012(saved):
    log = read_log(
        saved(
            "user_id,problem_id,skill,skill_id,start_time,correct,original,ms_first_response,actions\n"
            '1,11,Mean,4,2015-11-04 12:01:00.5,0.5,1,3000,"- start\n- hint, ""x"""\n'
            "1,12,Mean,4,2015-11-04 12:00:00,1,1,2000,\n"
        )
    )
    assert table(log, "item", "correct", "time") == [("12", True, NOON), ("11", False, NOON + 60.5)]


STEPS = (
    "Row|Anon Student Id|Problem Name|Step Name|Step Start Time|First Transaction Time|"
    "Step Duration (sec)|First Attempt|KC (Single-KC)|KC Category (Mine)|KC (Mine)\n"
    '1|s|P|"a|2015-11-04 12:00:00|2015-11-04 12:00:04|4|correct|one||add~~carry\n'
    "2|s|P|b|2015-11-04 12:00:04|2015-11-04 12:00:09|60|hint|one||add\n"
    '3|s|Q|b"|.|2015-11-04 12:02:00|.|incorrect|one||add\n'
    "4|s|Q|c|.|2015-11-04 12:03:00|.|correct|one||.\n"
)


def test_datashop_steps(saved):
    log = read_log(saved(tabs(STEPS)))
    assert table(log, "topic", "item", "correct", "response_time", "copy") == [
        ("add", 'P / "a', True, 4, False),
        ("carry", 'P / "a', True, 4, True),
        ("add", "P / b", False, 5, False),
        ("add", 'Q / b"', False, None, False),
    ]
    assert (log.summary()["rows"], log.dropped) == (3, {"no topic": 1})
    log = read_log(saved(tabs(STEPS)), topic="carry")
    assert (table(log, "topic"), log.dropped) == ([("carry",)], {"excluded by --topic": 3})


def test_datashop_steps_saved_again_with_commas(saved):
    text = STEPS.replace('"', "").replace("|", ",").replace(",P,a,", ',P,"a, b",')
    assert read_log(saved(text)).answers["item"][0] == "P / a, b"


def test_whole_numbers_saved_with_decimal_commas(saved):
    log = read_log(saved("user_id;item_asked_id;item_answered_id;options\n1;12;12,0;3,0\n"))
    assert table(log, "correct", "options") == [(True, 3)]


def test_kdd_cup_with_dates_to_the_minute(saved):
    log = read_log(
        saved(
            tabs(
                "Anon Student Id|Problem Name|Step Name|Step Start Time|First Transaction Time|"
                "Step Duration (sec)|Correct First Attempt|KC(Default)\n"
                "s|P|b|11/4/15 12:00|11/4/15 12:00|9|1|add\n"
                "s|P|a|11/4/15 12:00|11/4/15 12:01|80|0|add\n"
            )
        )
    )
    assert table(log, "item", "correct", "time", "response_time") == [
        ("P / b", True, NOON, 9),
        ("P / a", False, NOON, None),
    ]


def test_datashop_transactions(saved):
    log = read_log(
        saved(
            tabs(
                "Anon Student Id|Time|Duration (sec)|Problem Name|Step Name|Attempt At Step|"
                "Outcome|KC (M)|KC (M)\n"
                "s|2015-11-04 12:00:01|0|P|a||STUDY|add|\n"
                "s|2015-11-04 12:00:10|0|P|a|1|HINT|add|\n"
                "s|2015-11-04 12:00:20|.|P|a|2|CORRECT|add|\n"
                "s|2015-11-04 12:00:30|0|P|b|1|CORRECT|add|carry\n"
                "s|2015-11-04 12:00:40|0|P||||add|\n"
            )
        )
    )
    assert table(log, "topic", "role", "correct") == [
        ("add", "study", None),
        ("add", "practice", False),
        ("add", "practice", True),
        ("carry", "practice", True),
    ]
    assert log.dropped == {"no answer": 1, "retry": 1}
    assert not log.has("response_time")


def test_slimstampen(saved):
    log = read_log(
        saved(
            "userId,lessonId,factId,correct,givenResponse,reactionTime,presentationStartTime\n"
            "1,9,5,TRUE,gutu,1500,1446638420000\n"
            "1,9,5,TRUE,,3000,1446638400000\n"
            "1,9,5,FALSE,,8000,1446638410000\n"
            "1,9,6,TRUE,ruba,2000,1446638430000\n"
        )
    )
    assert table(log, "role", "correct", "time") == [
        ("study", None, NOON),
        ("practice", False, NOON + 10),
        ("practice", True, NOON + 20),
        ("practice", True, NOON + 30),
    ]
    assert log.summary()["median_response_time"] == 2


@pytest.mark.parametrize("questions", ["KT1/questions.csv", "contents/questions.csv"])
def test_ednet(questions, saved, tmp_path):
    header = "timestamp,solving_id,question_id,user_answer,elapsed_time\n"
    saved(f"{header}1446638400000,1,q1,b,38000\n1446638450000,2,q2,a,9000\n", "KT1/u1.csv")
    saved(f"{header}1446638400000,1,q2,d,2000\n1446638450000,2,q9,a,9000\n", "KT1/u2.csv")
    with pytest.raises(InputError, match=r"needs questions\.csv"):
        read_log(tmp_path / "KT1")
    saved("question_id,correct_answer,part,tags\nq1,b,1,1;2\nq2,d,5,7\n", questions)
    for folder in (tmp_path / "KT1", tmp_path):
        log = read_log(folder)
        assert table(log, "learner", "topic", "correct", "response_time") == [
            ("u1", "1", True, 38),
            ("u1", "5", False, 9),
            ("u2", "5", True, 2),
        ]
        assert log.dropped == {"no answer": 1}


def test_progsnap2(saved, tmp_path):
    saved("Property,Value\nVersion,6\n", "DatasetMetadata.csv")
    saved("SubjectID,ProblemID,Label\ns,1,True\n", "LinkTables/early.csv")
    saved(
        "EventType,SubjectID,ProblemID,AssignmentID,Score,ServerTimestamp,Order\n"
        "Submit,s,1,A,1.0,2015-11-04T12:00:00,10\n"
        "Run.Program,s,1,A,0.75,2015-11-04T12:00:00,9\n"
        "Compile,s,1,A,,2015-11-04T12:00:00,11\n"
        "Run.Program,s,1,A,,2015-11-04T12:00:00,12\n",
        "MainTable.csv",
    )
    log = read_log(tmp_path)
    assert table(log, "topic", "correct") == [("A", False), ("A", True)]
    assert log.dropped == {"no answer": 1, "not an answer": 1}


def statement(number, actor, result, verb="answered", target="http://example.org/q"):
    return {
        "id": f"id-{number}",
        "actor": actor,
        "verb": {"id": f"http://adlnet.gov/expapi/verbs/{verb}"},
        "object": {"id": target},
        "result": result,
        "timestamp": f"2015-11-04T13:0{number}:00+01:00",
        "context": {"contextActivities": {"parent": [{"id": "http://example.org/quiz"}]}},
    }


@pytest.mark.parametrize(
    "write",
    [
        json.dumps,
        lambda statements: json.dumps({"statements": statements, "more": ""}, indent=2),
        lambda statements: "\n".join(map(json.dumps, statements)),
    ],
)
def test_xapi(write, saved):
    ann = {"mbox": "mailto:ann@example.org"}
    account = {"account": {"homePage": "http://example.org", "name": "007"}}
    statements = [
        statement(1, ann, {"success": True, "score": {"scaled": 0.8}, "duration": "PT4.5S"}),
        statement(1, ann, {"success": True}),
        statement(2, ann, {"success": False}),
        statement(3, {"openid": "http://example.org/t"}, {}, "voided", "id-2"),
        statement(4, account, {"score": {"raw": 0, "max": 5}, "duration": "PT1M"}),
        statement(5, account, {"score": {"raw": 5, "max": 5}}),
        statement(6, ann, {"success": True}, "completed"),
    ]
    log = read_log(saved(write(statements), "statements.json"))
    assert table(log, "learner", "correct", "time", "response_time") == [
        ("http://example.org / 007", False, NOON + 180, 60),
        ("http://example.org / 007", True, NOON + 300, None),
        ("mailto:ann@example.org", True, NOON + 55.5, 4.5),
    ]
    assert log.names("topic") == ["http://example.org/quiz"]
    assert log.dropped == {"not an answer": 2, "repeated row": 1, "voided": 1}


ANN, RIGHT = {"mbox": "mailto:ann@example.org"}, {"success": True}


def under(answer, *parents, **context):
    activities = {"parent": [{"id": parent} for parent in parents], **context.pop("also", {})}
    return answer | {"context": {"contextActivities": activities, **context}}


def test_xapi_from_moodle_in_learning_locker(saved):
    answers = [under(statement(n, ANN, RIGHT), f"attempt.php?attempt={n}", "quiz") for n in (1, 2)]
    wrapped = [{"_id": "x", "statement": one} for one in answers]
    assert table(read_log(saved(json.dumps(wrapped))), "topic") == [("quiz",)] * 2


def test_xapi_from_open_edx_counts_the_parts_of_a_problem(saved):
    within = {"statement": {"id": "id-1"}, "also": {"grouping": [{"id": "course"}]}}
    answers = [
        under(statement(1, ANN, {"success": False}, "evaluated", "p"), "course"),
        under(statement(2, ANN, RIGHT, "evaluated", "p1"), "p", **within),
        under(statement(3, ANN, {"success": False}, "evaluated", "p2"), "p", **within),
        under(statement(4, ANN, RIGHT, "evaluated", "q"), "course"),
    ]
    log = read_log(saved(json.dumps(answers)), topic="course")
    assert table(log, "item", "correct") == [("p1", True), ("p2", False), ("q", True)]


def test_xapi_from_h5p_has_retries_and_lacks_parents(saved):
    answers = [
        statement(1, ANN, RIGHT | {"duration": "PT10S"}),
        statement(2, ANN, RIGHT | {"duration": "PT70S"}),
        under(statement(5, ANN, RIGHT | {"duration": "PT80S"})),
    ]
    log = read_log(saved(json.dumps(answers)))
    assert log.answers["response_time"].to_list() == [10, 60, 80]
    assert (log.answers["topic"][-1], log.dropped) == ("(no topic)", {})


def test_progsnap2_counts_a_submission_and_its_run_once(saved):
    log = read_log(
        saved(
            "EventID,Order,SubjectID,EventType,ProblemID,AssignmentID,Score,ParentEventID\n"
            "1,1,s,Submit,p,A,0,\n2,2,s,Run.Program,p,A,0,1\n"
            "3,3,s,Submit,p,,,\n4,4,s,Run.Program,p,,1,3\n"
        )
    )
    assert table(log, "row", "correct") == [(0, False), (3, True)]
    assert log.dropped == {"no answer": 1, "repeated row": 1}


def steps(**columns):
    count = len(next(iter(columns.values())))
    usual = {
        "Row": range(count),
        "Anon Student Id": "s",
        "Problem Name": [f"P{row}" for row in range(count)],
        "Step Name": "a",
        "Step Start Time": [f"2015-11-04 12:00:{row:02}" for row in range(count)],
        "First Attempt": "correct",
    }
    return pl.DataFrame(usual | columns)


@pytest.mark.parametrize("transactions", [False, True])
def test_datashop_repeats_rows_for_samples_and_skills(transactions):
    once = steps(**{"First Attempt": ["correct", "incorrect"], "KC (M)": "add"})
    carry = once[0].with_columns(pl.lit("carry").alias("KC (M)"))
    frame = pl.concat([once, carry, once, carry]).with_columns(Row=pl.int_range(6))
    if transactions:
        frame = frame.rename({"First Attempt": "Outcome", "Step Start Time": "Time"})
        frame = frame.with_columns(pl.lit(1).alias("Attempt At Step"))
    log = read_log(frame)
    assert table(log, "topic", "copy") == [("add", False), ("carry", True), ("add", False)]
    summary = log.summary()
    assert (summary["rows"], summary["accuracy"], log.dropped) == (2, 0.5, {"repeated row": 4})


def test_datashop_takes_the_model_that_groups_items_and_covers_the_rows():
    models = {
        "KC (Each)": list("abcdefgh"),
        "KC (One)": "all",
        "KC (Few)": ["x", "x", "y", *"....."],
        "KC\uff08Good\uff09": list("xxxxyyyy"),
    }
    assert read_log(steps(**models)).origin.columns["topic"] == "KC\uff08Good\uff09"


def test_datashop_levels_mark_tests_where_practice_is_left():
    frame = steps(**{"Level (Unit)": ["Pretest", "Testing ideas", "Unit 2 Post-test"]})
    assert read_log(frame).answers["role"].to_list() == ["test", "practice", "test"]
    for log in (read_log(frame, columns={"role": None}), read_log(frame[::2])):
        assert set(log.answers["role"]) == {"practice"}


def test_datashop_with_milliseconds_called_seconds():
    frame = steps(**{"Step Duration (sec)": [4000, 2500]})
    with pytest.raises(InputError, match="response_unit='ms'"):
        read_log(frame)
    assert read_log(frame, response_unit="ms").answers["response_time"].to_list() == [4, 2.5]


def test_datashop_milliseconds_show_where_most_steps_began_wrong():
    frame = steps(
        **{
            "First Attempt": ["correct", "hint", "hint"],
            "Step Duration (sec)": 3000,
            "First Transaction Time": "2015-11-04 12:00:09",
        }
    )
    with pytest.raises(InputError, match="response_unit='ms'"):
        read_log(frame)


def test_assistments_tests_and_open_responses(saved):
    log = read_log(
        saved(
            "order_id,user_id,problem_id,original,correct,tutor_mode,answer_type,skill_id,skill_name\n"
            "1,1,1,1,0,tutor,algebra,7,Mean\n2,1,2,1,1,tutor,open_response,7,Mean\n"
            "3,1,3,1,1,test,algebra,7_8,Area\n"
        )
    )
    assert table(log, "item", "role") == [("1", "practice"), ("3", "test"), ("3", "test")]
    assert (log.dropped, log.topic_names) == ({"not an answer": 1}, {"7": "Mean"})


def test_ednet_stamps_the_answer_to_a_bundle(saved):
    saved("question_id,correct_answer,part\nq1,a,1\nq2,a,1\nq3,a,1\n", "questions.csv")
    rows = "1446638400000,1,q1,a,5000\n1446638460000,2,q2,a,20000\n1446638460000,2,q3,a,20000\n"
    log = read_log(saved(f"timestamp,solving_id,question_id,user_answer,elapsed_time\n{rows}"))
    assert (log.answers["time"] - NOON).to_list() == [-5, 20, 40]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "timestamp,user_id,content_id,content_type_id,answered_correctly\n"
            "0,1,a,0,1\n900,1,talk,1,-1\n56000,1,b,0,0\n",
            [("a", True, 0), ("b", False, 56)],
        ),
        (
            "user_id,exercise,problem_number,time_done,time_taken,correct\n"
            "1,b,2,1446638430000000,4,true\n1,a,1,1446638409000000,9,false\n",
            [("a", False, NOON), ("b", True, NOON + 26)],
        ),
        (
            "card_id,review_time,review_rating,review_duration\n"
            "a,1446638402000,1,2000\nb,1446638403000,0,0\nc,1446638409000,2,3000\n",
            [("a", False, NOON), ("c", True, NOON + 6)],
        ),
    ],
    ids=["riiid", "junyi", "fsrs"],
)
def test_other_exports(text, expected, saved):
    assert table(read_log(saved(text)), "item", "correct", "time") == expected

"""Hints and notes are right for the file that caused them."""

import csv
import json

import numpy as np
import polars as pl
import pytest

import tutorlens
from tutorlens import InputError, mastery, read_log


def log_with(**columns):
    rows = len(next(iter(columns.values())))
    return pl.DataFrame({"learner": ["a"] * rows, "item": range(rows), "correct": 1} | columns)


@pytest.mark.parametrize(
    ("scores", "advice"),
    [
        ([4, 1, 2, 3], "add pass_score=2"),
        ([1, 0, -1], r"add where={'correct': \['0', '1'\]}"),
        ([1, 0, 99], r"add where={'correct': \['0', '1'\]}"),
        ([1, -1], "whether -1 or 1 is right"),
        ([1, 2], "whether 1 or 2 is right"),
        ([0, 0.5, 1], "pass_score=1 takes"),
        ([0, 40, 100], "pass_score=100 takes"),
    ],
)
def test_advice_on_scores(scores, advice):
    with pytest.raises(InputError, match=advice):
        read_log(log_with(correct=list(map(str, scores))))


def test_a_test_is_advised_only_where_it_leaves_practice():
    def advice(**columns):
        return [note.rpartition("add ")[2] for note in read_log(log_with(**columns)).notes]

    assert advice(type=["study", "test"]) == ["--study type=study"]
    assert advice(type=["intro", "test"], correct=[None, 1]) == []
    assert advice(type=[None, "test"]) == ["--test type=test"]


def test_the_median_is_not_advised_twice():
    chance = np.random.default_rng(0)
    right = chance.random((60, 40)) < chance.uniform(0.4, 0.9, (60, 1))
    frame = log_with(correct=right.ravel(), learner=np.arange(2400) // 40, item=np.arange(2400) % 8)
    said = " ".join(mastery.compare(frame, median=True, margin=0.15, repeats=1).warnings)
    assert "rates are rough" in said
    assert "--median" not in said


def test_topics_that_look_alike():
    topics = ["Fractions", "fractions.", "add_up", "Add up", "1.10", "11.0", "C", "C++", "-1", "1"]
    (note,) = read_log(log_with(topic=topics)).notes
    assert ": 'Add up' and 'add_up'; 'Fractions' and 'fractions.'. If" in note


def test_notes_count_rows_of_the_input():
    steps = {
        "Anon Student Id": "s",
        "Problem Name": ["P", "Q", "R"],
        "Step Name": "a",
        "First Attempt": "correct",
        "Step Start Time": ["2024-01-01 10:00:01", None, "2024-01-01 10:00:09"],
        "Step Duration (sec)": [4, None, 4],
        "KC (M)": "add~~carry~~write",
        "Row": [1, 2, 3],
    }
    notes = read_log(pl.DataFrame(steps)).notes
    assert [note[:30] for note in notes] == [
        "3 of the rows count in more th",
        "1 of the rows have no time, an",
        "1 of the rows have no usable r",
    ]


def test_a_position_is_not_taken_for_the_item():
    frame = log_with(question_number=[1, 2]).rename({"item": "card"})
    with pytest.raises(InputError, match=r"columns={'item': 'card'}"):
        read_log(frame)
    assert read_log(frame.drop("card")).names("item") == ["1", "2"]


def test_a_subject_is_a_learner_only_if_numbered():
    assert read_log(log_with(subject=["S1", "S2"]).drop("learner")).names("learner") == ["S1", "S2"]
    assert read_log(log_with(subj=["ab", "cd"]).drop("learner")).names("learner") == ["ab", "cd"]
    with pytest.raises(InputError, match="no column for learner"):
        read_log(log_with(subject=["maths", "art"]).drop("learner"))


def test_many_timeouts_are_missing_response_times():
    assert read_log(log_with(rt=["Inf"] * 30 + ["2"])).answers["response_time"].count() == 1


def test_reading_leaves_the_csv_module_alone(saved):
    before = csv.field_size_limit()
    read_log(saved('user,item,correct\na, "b",1\n'))
    assert csv.field_size_limit() == before


def test_a_stray_quotation_mark_among_quoted_cells_is_named(saved):
    with pytest.raises(InputError, match="line 3: a cell holds a stray"):
        read_log(saved('user,item,correct\na,"b, c",1\na,5" disk,1\na,d,0\n'))


def test_names_are_shown_and_ids_are_kept(tmp_path):
    chance, rows = np.random.default_rng(0), np.arange(3200)
    right = chance.random(3200) < np.repeat(chance.uniform(0.4, 1, 80), 40)
    frame = log_with(correct=right, learner=rows // 40, item=chance.integers(0, 5, 3200))
    frame = frame.with_columns(skill_id=rows % 2, skill_name=np.array(["Area", "Mean"])[rows % 2])
    log = read_log(frame)
    assert log.topic_names == {"0": "Area", "1": "Mean"}
    fitted = mastery.fit(log, accuracy=0.7, max_questions=8)
    audited = tutorlens.audit(log, policies=["uniform"], rewards=["correct"])
    for result in (tutorlens.check(log), fitted, mastery.apply(fitted.rule, log), audited):
        assert "Area (0)" in repr(result)
        assert "Area (0)" not in json.dumps(result.to_dict())
    assert "Area (0)" in tutorlens.write_report(audited, tmp_path, log=log).read_text()
    assert not any("Area (0)" in table.read_text() for table in tmp_path.glob("*.csv"))

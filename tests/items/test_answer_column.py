import polars as pl
import pytest

from tutorlens import read_log

ROWS = {"learner": ["a", "a", "b"], "item": ["x", "y", "x"], "correct": [1, 0, 0]}


@pytest.mark.parametrize("name", ["answer", "Given Answer", "user_answer"])
def test_answers_stay_text_and_their_column_is_kept(name, tmp_path):
    pl.DataFrame(ROWS | {name: ["007", " 1/2 ", None]}).write_csv(tmp_path / "log.csv")
    log = read_log(tmp_path / "log.csv")
    assert log.answers["answer"].to_list() == ["007", "1/2", None]
    assert name in log.extra.columns


def test_an_essay_is_left_out_and_does_not_stop_the_log():
    log = read_log(pl.DataFrame(ROWS | {"answer": ["yes", "word " * 5000, "no"]}))
    assert log.answers["answer"].to_list() == ["yes", None, "no"]


def test_of_two_possible_columns_neither_is_guessed():
    frame = pl.DataFrame(ROWS | {"user_answer": list("abc"), "answer_text": list("def")})
    assert not read_log(frame).has("answer")
    named = read_log(frame, columns={"answer": "answer_text"})
    assert named.answers["answer"].to_list() == list("def")


def test_a_layout_fills_it():
    columns = {"user_id": [1, 2], "item_asked_id": [5, 5], "item_answered_id": [5.0, 8.0]}
    answers = read_log(pl.DataFrame(columns)).answers
    assert answers.select("correct", "answer").rows() == [(True, "5"), (False, "8")]

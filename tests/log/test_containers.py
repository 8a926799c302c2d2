import gzip
import hashlib
import json

import polars as pl
import pytest
import xlsxwriter

from tutorlens import InputError, read_log
from tutorlens.log import limits, parsing
from tutorlens.log.containers import delimited

WRITERS = {
    "log.csv": lambda frame, path: frame.write_csv(path),
    "log.txt": lambda frame, path: frame.write_csv(path, separator="\t"),
    "log.parquet": lambda frame, path: frame.write_parquet(path),
    "log.jsonl": lambda frame, path: frame.write_ndjson(path),
    "log.json": lambda frame, path: frame.write_json(path),
    "log [1].XLSX": lambda frame, path: frame.write_excel(path),
}


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("name", WRITERS)
def test_every_container_gives_the_same_answers(name, packed, clean, is_clean, tmp_path, saved):
    path = tmp_path / name
    WRITERS[name](clean, path)
    if packed:
        path = saved(gzip.compress(path.read_bytes()), f"{name}.gz")
    log = read_log(path)
    is_clean(log)
    assert log.checksum() == hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.lazy(),
        lambda frame: frame.cast({"item": pl.Categorical, "correct": pl.Int8}),
        lambda frame: frame.with_columns(
            pl.col("time").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo")
        ),
        lambda frame: frame.to_pandas(),
        lambda frame: frame.to_pandas().astype(object),
        lambda frame: frame.to_pandas().astype({"topic": "category"}).set_index("learner"),
    ],
)
def test_frames(convert, clean, is_clean):
    is_clean(read_log(convert(clean)))


def test_a_log_is_returned_as_it_is_and_takes_no_more_options(clean):
    log = read_log(clean)
    assert read_log(log) is log
    with pytest.raises(InputError, match="already been read"):
        read_log(log, topic="lakes")


def test_a_folder_of_mixed_files_in_natural_order(clean, is_clean, saved, tmp_path):
    saved(clean[:50].write_csv(), "part-2.csv")
    saved(clean[50:].rename({"learner": "User ID"}).write_ndjson(), "part-10.jsonl")
    saved("These are last term's answers.", "README.txt")
    log = read_log(tmp_path)
    is_clean(log)
    assert log.answers["row"].to_list() == list(range(120))
    assert "README.txt" in log.notes[0]


def test_a_part_that_lacks_a_column_is_not_passed_over(clean, saved, tmp_path):
    saved(clean.write_csv(), "a.csv")
    saved(clean.drop("correct").write_csv(), "b.csv")
    with pytest.raises(InputError, match=r"b\.csv has no column for correct"):
        read_log(tmp_path)


def test_a_note_in_the_folder_is_passed_over_when_columns_are_named(clean, is_clean, saved):
    saved("Exported on Monday.", "notes.txt")
    folder = saved(clean.rename({"learner": "who"}).write_csv()).parent
    is_clean(read_log(folder, columns={"learner": "who"}))


def test_a_partitioned_parquet_folder(clean, is_clean, tmp_path):
    for (topic,), part in clean.group_by("topic"):
        (tmp_path / f"topic={topic}").mkdir()
        part.drop("topic").write_parquet(tmp_path / f"topic={topic}" / "0.parquet")
    is_clean(read_log(tmp_path))


def test_batches_do_not_change_the_result(clean, is_clean, saved, monkeypatch):
    for module in (delimited, parsing):
        monkeypatch.setattr(module, "BATCH_ROWS", 20)
    further = pl.Series("school", ["1"] * 119 + ["north"])
    text = clean.with_columns(further).write_csv(datetime_format="%m/%d/%Y %T")
    log = read_log(saved(text))
    is_clean(log)
    assert log.extra["school"].to_list() == further.to_list()


def test_the_sheet_with_the_log_is_found_and_two_are_a_question(clean, is_clean, tmp_path):
    def book(*sheets):
        with xlsxwriter.Workbook(tmp_path / "log.xlsx") as workbook:
            workbook.add_worksheet("Notes").write_row(0, 0, ["Exported", "today"])
            for sheet in sheets:
                clean.write_excel(workbook, sheet, position="B4")
        return tmp_path / "log.xlsx"

    is_clean(read_log(book("May")))
    with pytest.raises(InputError, match="sheet='May'"):
        read_log(book("May", "June"))
    is_clean(read_log(book("May", "June"), sheet="June"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for_and_then_read(encoding, clean, is_clean, saved):
    path = saved(clean.write_csv().encode(encoding))
    with pytest.raises(InputError, match=r"[Aa]dd `?encoding"):
        read_log(path)
    is_clean(read_log(path, encoding=encoding))


def test_half_a_character_in_json_is_not_fatal(saved):
    records = [{"learner": 1, "item": item, "correct": 1} for item in ("\ud83d", "😀", "\\ud83d")]
    assert read_log(saved(json.dumps(records))).answers["item"].to_list() == ["?", "😀", "\\ud83d"]


def test_a_json_key_that_appears_late_is_read(saved):
    records = [{"learner": 1, "item": n, "correct": 1} for n in range(300)]
    records[-1]["role"] = "test"
    log = read_log(saved("\n".join(map(json.dumps, records)), "log.jsonl"))
    assert log.answers["role"][-1] == "test"


HEADER = "learner,item,correct\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows"),
        (HEADER + "a,b,1\na,b,c,1\n", "row 3 has more cells"),
        (HEADER + 'a,b,1\na,"b,1\na,b,1\n', "does not close"),
        (HEADER + f"a,{'b' * 20_000},1\n", "row 2.*limit of 10,000 bytes"),
        (gzip.compress((HEADER + "a,b,1\n" * 99).encode())[:-9], "Cannot read"),
        (b"PAR1 and no more", "Cannot read"),
        (b"PK\x03\x04 and no more", "not a workbook"),
        ('{"learner": 1, "item": 2, "correct": 1}\n{"learner": ', "line 2 is not valid JSON"),
        ('{"a":' * 100 + "1" + "}" * 100, "nested deeper"),
        ("[" * 200_000, "nested deeper"),
        ("[[1, 2]]", "not a JSON object"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_gets_a_message(content, message, saved):
    with pytest.raises(InputError, match=message):
        read_log(saved(content))


@pytest.mark.parametrize("name", WRITERS)
def test_the_limit_on_rows(name, clean, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ROWS", 100)
    WRITERS[name](clean, tmp_path / name)
    with pytest.raises(InputError, match="limit of 100 rows"):
        read_log(tmp_path / name)


def test_the_limit_on_items_is_for_one_topic(monkeypatch):
    monkeypatch.setattr(limits, "ITEMS_IN_TOPIC", 3)
    frame = pl.DataFrame({"learner": 1, "item": range(4), "correct": 1})
    assert read_log(frame.with_columns(topic=pl.col("item") % 2)).summary()["items"] == 4
    with pytest.raises(InputError, match="4 items, past the limit"):
        read_log(frame)


def test_the_limit_on_unpacking(saved, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to more"):
        read_log(saved(gzip.compress((HEADER + "a,b,1\n" * 999).encode())))

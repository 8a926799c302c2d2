"""A log read in pieces and regrouped is the log that `read_log` gives, or has the same error."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tutorlens import InputError, read_log
from tutorlens.log import limits
from tutorlens.log.distributed import spread_log
from tutorlens.log.pooling import together
from tutorlens.log.shards import join_logs
from tutorlens.workers.threads import local_workers

ROWS = 600
PLACE, LEARNER, TIME = pl.int_range(pl.len()), pl.col("learner"), pl.col("time")
SECONDS = pl.col("response_time")
ONE = LEARNER == "u3"
DATE = pl.from_epoch(1_704_067_200 + PLACE * 1_000)  # 1 to 7 January 2024


@pytest.fixture
def plain(cut_into):
    cut_into(shard_rows=80, piece_rows=130)
    chance = np.random.default_rng(1)
    return pl.DataFrame(
        {
            "learner": [f"u{number}" for number in chance.integers(0, 14, ROWS)],
            "topic": chance.choice(["lakes", "rivers"], ROWS),
            "item": chance.choice(list("abcde"), ROWS),
            "correct": chance.random(ROWS) < 0.6,
            "time": 1_706_700_000 + 977 * np.arange(ROWS),
            "response_time": chance.lognormal(1.5, 0.5, ROWS),
        }
    )


def spread(source, **reading):
    with local_workers() as workers:
        log = spread_log(workers, source, reading)
        return log, [shard.result() for shard in log.shards]


def assert_read_alike(source, **reading):
    reading = {"keep": ()} | reading
    expected, (log, shards) = read_log(source, **reading), spread(source, **reading)
    assert len(shards) > 1
    assert_frame_equal(join_logs(shards).answers, expected.answers, check_exact=True)
    assert_frame_equal(join_logs(shards).extra, expected.extra, check_exact=True)
    assert (log.summary, log.notes) == (expected.summary(), expected.notes)


# Most of these would mislead a shard that decided from its own rows.
READABLE = {
    "tidy": {},
    "newest first": {"time": TIME.reverse()},
    "one learner is slow": {"response_time": pl.when(ONE).then(900).otherwise(SECONDS)},
    "one learner is timed": {"response_time": pl.when(ONE).then(SECONDS)},
    "nobody is timed": {"response_time": pl.lit(None, pl.Float64)},
    "one learner has no topic": {"topic": pl.when(~ONE).then("topic")},
    "one learner has a topic": {"topic": pl.when(LEARNER.is_in(["u3", "u4"])).then("topic")},
    "times are missing": {"time": pl.when(~ONE & (PLACE % 7 > 0)).then(TIME)},
    "milliseconds, and an unset clock": {"time": pl.when(ONE).then(PLACE).otherwise(TIME * 1e3)},
    "a clock from zero": {"time": PLACE * 3},
    "one learner's clock moves": {"time": pl.when(ONE).then(PLACE * 3).otherwise(0)},
    "no clock moves": {"time": pl.lit(0)},
    "a count through the log": {"time": PLACE},
    "a clock that restarts": {"time": PLACE % 200 * 3},
    "a clock for each session": {"time": PLACE % 200 * 3, "session": PLACE // 200},
    "dates beside minutes": {"time": PLACE / 7, "epoch": TIME},
    "named topics": {"topic_name": pl.when(ONE).then(pl.col("topic") + " of Europe")},
    "one learner's topic is in capitals": {
        "topic": pl.when(ONE).then(pl.lit("LAKES")).otherwise("topic")
    },
    "one date shows the order": {
        "time": pl.when(PLACE == 9).then(pl.lit("13/01/2024 10:00:01"))
        .otherwise(DATE.dt.strftime("%d/%m/%Y %T"))
    },
    "one learner's clock is coarse": {
        "time": pl.when(ONE).then(TIME // 60_000 * 60_000).otherwise(TIME),
        "response_time": SECONDS.round(0),
    },
    "all clocks are coarse": {"time": TIME // 60_000 * 60_000, "response_time": SECONDS.round(0)},
    "rows are unusable": {
        "learner": pl.when(PLACE % 11 > 0).then(LEARNER),
        "correct": pl.when(PLACE % 13 > 0).then("correct"),
    },
}  # fmt: skip


@pytest.mark.parametrize("case", READABLE)
def test_whole_log_decisions(plain, by_date, case):
    assert_read_alike(by_date(plain.with_columns(**READABLE[case]), files=3))


REFUSED = {
    "looks like milliseconds": {"response_time": pl.when(ONE).then(2).otherwise(SECONDS * 1000)},
    "can be read two ways": {"time": DATE.dt.strftime("%d/%m/%Y %T")},
    "unit is unclear": {"time": PLACE * 9_000},
    "day-1.parquet, row 151": {"correct": pl.when(PLACE.is_in([350, 590])).then(7).otherwise(1)},
    "no row that can be used": {"correct": pl.lit(None, pl.Boolean)},
    "past the limit of 50": {"item": PLACE},
}


@pytest.mark.parametrize("message", REFUSED)
def test_the_same_refusal(plain, by_date, monkeypatch, message):
    monkeypatch.setattr(limits, "ITEMS_IN_TOPIC", 50)
    folder = by_date(plain.with_columns(**REFUSED[message]), files=3)
    with pytest.raises(InputError, match=message) as alone:
        read_log(folder)
    with pytest.raises(InputError) as on_workers:
        spread(folder)
    assert str(on_workers.value) == str(alone.value)


def test_files_without_rows(plain, tmp_path):
    plain.clear().write_parquet(tmp_path / "empty.parquet")
    with pytest.raises(InputError, match="has a header and no rows"):
        spread(tmp_path)


def test_options_and_unlike_files(plain, by_date):
    frame = plain.rename({"learner": "who"}).with_columns(term=PLACE // 250, points=PLACE * 0.5)
    folder = by_date(frame, files=12)
    frame.head(40).write_parquet(folder / "sent-twice.parquet")
    frame.clear().write_parquet(folder / "holiday.parquet")
    frame.tail(9).with_columns(TIME + 1, options=4, points=pl.lit("?")).write_csv(folder / "x.csv")
    assert_read_alike(
        folder, columns={"learner": "who"}, where={"term": [0, 2]}, keep=["points", "term"]
    )
    with pytest.raises(InputError, match=r"No row matches where={'term': '9'}"):
        spread(folder, columns={"learner": "who"}, where={"term": [0, 9]})


def test_a_partitioned_folder(plain, tmp_path):
    for (topic,), part in plain.partition_by("topic", as_dict=True, include_key=False).items():
        (tmp_path / f"topic={topic}").mkdir()
        part.write_parquet(tmp_path / f"topic={topic}" / "part-0.parquet")
    (tmp_path / "notes.txt").write_text("Exported on Monday.\n")
    assert_read_alike(tmp_path)


@pytest.mark.parametrize("seed", range(12))
def test_the_median_of_shards_is_exact(seed):
    chance = np.random.default_rng(seed)
    values = chance.lognormal(1, 10.0 ** -(seed % 4 * 4), chance.integers(1, 400))
    values = values.round(1) + 0.1 if seed % 3 == 0 else values
    parts = [pl.Series(part) for part in np.split(values, np.sort(chance.integers(0, 400, 4)))]
    with local_workers() as workers:
        median = together(workers, lambda part, whole: whole.median(part), parts)[0].result()
    assert median == pytest.approx(np.median(values), rel=3e-16, abs=0)

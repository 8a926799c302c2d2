import numpy as np
import polars as pl
import pytest

import tutorlens
from tutorlens.log import distributed, shards


@pytest.fixture(scope="session")
def answers():
    """In order of time, with a small topic that most shards lack and some unusable rows."""
    large = tutorlens.simulate(rows=9_000, topics=3, items=12, seed=3).frame
    few = large["learner"].unique().sort().head(12).to_list()
    small = large.filter(pl.col("learner").is_in(few), pl.col("topic") == large["topic"][0])
    small = small.with_columns(topic=pl.lit("small"))
    frame = pl.concat([large, small], how="vertical_relaxed").sort("time", maintain_order=True)
    chance = np.random.default_rng(0).random(frame.height)
    return frame.with_columns(
        correct=pl.when(pl.Series(chance > 0.01)).then("correct"),
        response_time=pl.when(pl.Series(chance < 0.97)).then("response_time"),
        school=pl.col("learner").cast(str).str.tail(1).is_in(["1", "2", "3"]).cast(str) + "!",
    )


@pytest.fixture(scope="session")
def by_date(tmp_path_factory):
    """Save a frame as a folder of Parquet files, so that a learner's rows are in many."""

    def save(frame, files=5):
        folder = tmp_path_factory.mktemp("log")
        for day, part in enumerate(frame.iter_slices(-(-frame.height // files))):
            part.write_parquet(folder / f"day-{day}.parquet")
        return folder

    return save


@pytest.fixture(scope="session")
def folder(answers, by_date):
    return by_date(answers)


@pytest.fixture
def cut_into(monkeypatch):
    """Have a small log cut as a large one would be."""

    def cut(*, shard_rows, piece_rows=1_500):
        monkeypatch.setattr(shards, "LEAST_ROWS_TO_SHARE", 0)
        monkeypatch.setattr(shards, "SHARD_ROWS", shard_rows)
        monkeypatch.setattr(distributed, "PIECE_ROWS", piece_rows)
        monkeypatch.setattr(distributed, "MOST_WAYS", 3)

    return cut


@pytest.fixture(scope="session")
def assert_same():
    """Equal but for rounding, which depends on the order in which sums are added."""

    def compare(found, expected, place="result"):
        if isinstance(expected, dict):
            assert list(found) == list(expected), place
            for key in expected:
                compare(found[key], expected[key], f"{place}.{key}")
        elif isinstance(expected, list | tuple):
            assert len(found) == len(expected), place
            for at, pair in enumerate(zip(found, expected, strict=True)):
                compare(*pair, f"{place}[{at}]")
        elif isinstance(expected, float):
            assert found == pytest.approx(expected, rel=1e-5, abs=1e-6), place
        else:
            assert found == expected, place

    return compare

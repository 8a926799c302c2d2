import numpy as np
import polars as pl
import pytest


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a file, and give its path."""

    def save(content, name="log.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture(scope="session")
def clean():
    """A tidy log, already in the order that reading gives."""
    chance, rows = np.random.default_rng(0), 120
    return pl.DataFrame(
        {
            "learner": np.repeat(["007", "7", "Zoë", "ann"], rows // 4),
            "topic": chance.choice(["lakes", "rivers"], rows),
            "item": chance.choice(["a", "b, c", "d", "e"], rows),
            "correct": chance.random(rows) < 0.6,
            "time": 1_706_700_000.0 + 977 * np.arange(rows),
            "response_time": chance.lognormal(1.5, 0.5, rows).round(2),
        }
    ).with_columns(pl.from_epoch(pl.col("time").cast(pl.Int64)))


@pytest.fixture(scope="session")
def is_clean(clean):
    """Assert that a log holds exactly the answers of `clean`."""

    def compare(log):
        expected = clean.with_columns(pl.col("time").dt.epoch("s").cast(pl.Float64))
        assert log.answers.select(clean.columns).rows() == expected.rows()

    return compare

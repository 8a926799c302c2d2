import polars as pl
import pytest

import tutorlens


@pytest.fixture(scope="module")
def result():
    return tutorlens.audit(tutorlens.simulate(rows=3000, items=5).log, rewards="correct")


def test_any_table_converts_to_pandas(result):
    assert "verdict" in result.to_pandas()
    assert "estimator" in result.to_pandas("estimates")
    assert "estimator" in result.to_pandas(table="estimates")


def test_a_missing_library_is_named_with_its_fix(result, monkeypatch):
    def missing(_):
        raise ModuleNotFoundError("No module named 'pyarrow'")

    monkeypatch.setattr(pl.DataFrame, "to_pandas", missing)
    with pytest.raises(ImportError, match="pip install pandas pyarrow"):
        result.to_pandas()

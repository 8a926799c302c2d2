"""On one machine, the audit does not depend on how the log is cut, sampled or not."""

from itertools import pairwise

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tutorlens
from tutorlens.auditing import census, pipeline
from tutorlens.log.shards import keep_rows

OPTIONS = {
    "usual": {"choices": True, "by": "school"},
    "horizon": {"horizon": 3, "by": "period", "policies": ["uniform", "target:0.7"]},
    "paper": {"method": "paper"},
    "paper by rows": {"method": "paper", "resample": "rows", "rewards": "correct"},
}


@pytest.fixture(scope="module")
def log(answers):
    arm = pl.col("learner").cast(str).str.tail(1).cast(pl.Int8) % 2
    return tutorlens.read_log(answers.with_columns(arm=arm))


def cut_unevenly(log, _parts):
    """Shards of one learner lack most topics, and one half of the learners."""
    learners = len(log.names("learner"))
    place = pl.int_range(learners, eager=True).to_numpy()
    edges = (0, 1, 2, 30, learners - 1, learners)
    return [
        keep_rows(log, ((begin <= place) & (place < end))[log.codes("learner")])
        for begin, end in pairwise(edges)
    ]


@pytest.mark.parametrize(
    ("case", "sampled"),
    [
        ("usual", False),
        ("usual", True),
        ("horizon", True),
        ("paper", False),
        ("paper by rows", True),
    ],
)
def test_any_cut_gives_the_same_audit(log, monkeypatch, assert_same, case, sampled):
    if sampled:
        monkeypatch.setattr(pipeline, "SAMPLE_ROWS", 7_000)
        monkeypatch.setattr(census, "_LEAST_SAMPLE_OF_A_TOPIC", 1)
        assert min(census.take_census(log).sampled_shares(7_000).values()) < 0.8
    whole = tutorlens.audit(log, **OPTIONS[case])
    monkeypatch.setattr(pipeline, "split_log", cut_unevenly)
    monkeypatch.setattr(pipeline, "_TOPICS_IN_A_PASS", 3)
    monkeypatch.setattr(pipeline, "_SHARDS_AT_ONCE", 2)
    cut = tutorlens.audit(log, **OPTIONS[case])
    assert whole.findings
    assert_same(cut.to_dict(), whole.to_dict())
    if whole.choices is not None:
        assert_frame_equal(cut.choices, whole.choices)

import polars as pl
import pytest

import tutorlens

HOSTILE = '=1+1</svg><script>console.log("ran")</script><img src=x>[bold]{{7*7}}\x1b[31m'


@pytest.fixture(scope="session")
def hostile():
    """A topic's name that is a formula, markup, a template and a terminal code."""
    return HOSTILE


@pytest.fixture(scope="session")
def frame():
    answers = tutorlens.simulate(tutor="geography", rows=9000, items=12, topics=2).frame
    return answers.with_columns(
        learner="pupil-" + pl.col("learner").cast(pl.String),
        topic=pl.col("topic").cast(pl.String).replace({"topic1": HOSTILE}),
        direction=pl.col("direction").cast(pl.String).replace({"find": HOSTILE}),
    )


@pytest.fixture(scope="session")
def log(frame):
    return tutorlens.read_log(frame)


@pytest.fixture(scope="session")
def result(log):
    return tutorlens.audit(log, sweep="target", by="period")


@pytest.fixture(scope="session")
def comparison(log):
    return tutorlens.mastery.compare(log, median=True, max_questions=12, current="streak:3")


@pytest.fixture(scope="session")
def reports(tmp_path_factory, result, comparison, log):
    folder = tmp_path_factory.mktemp("reports")
    tutorlens.write_report(result, folder, log=log)
    tutorlens.write_report(comparison, folder, log=log)
    return folder


@pytest.fixture(scope="session")
def untidy_log(frame):
    """With dropped rows, a topic too small to audit, arms, a test and long names."""
    place = pl.int_range(pl.len())
    rows = frame.drop("arm", "role", strict=False).with_columns(
        correct=pl.when(place % 97 > 0).then("correct"),
        topic=pl.when(place % 400 == 1).then(pl.lit("rare_" * 16)).otherwise("topic"),
        arm=pl.format("a_long_name_for_arm_{}", pl.col("learner").rank("dense") % 3),
        role=pl.when((place >= pl.len() - 3).over("learner")).then(pl.lit("test")),
    )
    return tutorlens.read_log(rows)


@pytest.fixture(scope="session")
def untidy_result(untidy_log):
    return tutorlens.audit(untidy_log, by="period", rewards=["correct", "log_time"])

import polars as pl
import pytest

from benchmarks.mastery_populations import TIME_LIMIT, World, simulate
from tutorlens import mastery


@pytest.fixture(scope="session")
def make_log():
    def make(learners=300, answers=40, seed=0, **traits):
        world = World(**traits)
        log, _ = simulate(
            world, item_seed=0, learner_seed=seed, count=learners, answers=answers, logged=True
        )
        return log

    return make


@pytest.fixture(scope="session")
def log(make_log):
    """Two topics that share item names; one has repeats, learning and multiple choice."""
    sums = make_log(items=12, order="random", learning="by item", mean=0.5, options=4)
    words = make_log(seed=1, items=30, speed_with_skill=-0.6).with_columns(options=0)
    return pl.concat(
        [sums.with_columns(topic=pl.lit("sums")), words.with_columns(topic=pl.lit("words"))]
    )


@pytest.fixture(scope="session")
def fitted(log):
    return mastery.fit(log, practice=False)


@pytest.fixture(scope="session")
def rules(log, fitted):
    return {
        "accuracy": fitted.rule,
        "score": mastery.fit(log, score=0.5, time_limit=TIME_LIMIT, practice=False).rule,
        "paper": mastery.solve().rule,
    }


@pytest.fixture(params=["accuracy", "score", "paper"])
def rule(request, rules):
    return rules[request.param]

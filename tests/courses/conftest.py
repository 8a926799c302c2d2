from contextlib import contextmanager

import pytest

import tutorlens
from benchmarks.recommend_teaching import Today, teach
from tutorlens.courses import search


@contextmanager
def searching(work):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "_LEAST_WORK", work)
        patch.setattr(search, "_MOST_WORK", work)
        patch.setattr(search, "_WORK_OF_IMITATING", 3e5)
        patch.setattr("tutorlens.courses.judging._WORK_OF_A_FORECAST", 8e6)
        patch.setattr("tutorlens.courses.judging._WORK_OF_A_BASELINE", 1e6)
        yield


@pytest.fixture(scope="module", autouse=True)
def short_search():
    """Undone after each module, so that tests elsewhere get the real search."""
    with searching(2e6):
        yield


@pytest.fixture(scope="session")
def world():
    return tutorlens.simulate(
        tutor="random", learners="all-or-nothing", items=60, rows=2000, difficulty=2, concepts=True
    )


@pytest.fixture(scope="session")
def answers(world):
    return teach(world, Today, 1000, seed=1).log()


@pytest.fixture(scope="session")
def recommended(answers):
    """The one that is run live, so it gets more of a search."""
    with searching(1.2e7):
        return tutorlens.recommend(answers)


@pytest.fixture(scope="session")
def policy(recommended):
    return recommended.policy

import numpy as np
import polars as pl
import pytest

import tutorlens


def answers(seed=0, learners=120, length=40, teaches=0.0, boxes=False):
    """Rasch learners with their own offset on each item, in two topics of two concepts."""
    rng = np.random.default_rng(seed)
    ease = np.random.default_rng(99).normal(0.3, 0.9, 12)
    rows = []
    for learner in range(learners):
        logit = rng.normal() + ease + rng.normal(0, 0.8, 12)
        box, now = np.zeros(12), 1.7e9 + rng.uniform(0, 1e6)
        for step in range(length):
            appeal = 0.3**box if boxes else np.ones(12)
            item = rng.choice(12, p=appeal / appeal.sum())
            right = rng.random() < 1 / (1 + np.exp(-logit[item]))
            seconds = np.exp(rng.normal(1 + 0.05 * item + 0.5 * (not right), 0.3))
            rows.append(
                (f"u{learner}", f"t{item // 6}", f"q{item}", f"c{item // 3}", right, now, seconds)
            )
            box[item] = (box[item] + 1) * right
            logit[item] += teaches
            now += seconds + (2 if right else 6) + 86_400 * (step % 10 == 9)
    names = ["learner", "topic", "item", "concept", "correct", "time", "response_time"]
    return pl.DataFrame(rows, schema=names, orient="row")


@pytest.fixture(scope="session")
def make_answers():
    return answers


@pytest.fixture(scope="session")
def taught():
    return answers(teaches=0.5)


@pytest.fixture(scope="session")
def fitted(taught):
    return tutorlens.model.fit(taught)

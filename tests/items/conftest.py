import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import tutorlens

START, DAY = 1_700_006_400, 86_400
FORMULA = '=HYPERLINK("x")<script>'


def _practice(topic, ease, *, learners=400, length=12, gain=0.0, slope=1.0, streak=0, **more):
    """One topic's answers from a two-parameter logistic model. No item is asked twice.

    With `adaptive`, the tutor asks what its running estimate makes nearest to even odds.
    """
    rng = np.random.default_rng(more.get("seed", 0))
    ease = np.asarray(ease, float)
    slope = np.broadcast_to(slope, ease.shape)
    skill, each = rng.normal(0, 1, learners), np.arange(learners)
    begins = START + rng.uniform(0, 60 * DAY, learners)
    estimate, run, asked = np.zeros(learners), np.zeros(learners), np.zeros((learners, len(ease)))
    active, steps = np.ones(learners, bool), []
    for step in range(length):
        distance = abs(estimate[:, None] + ease) * more.get("adaptive", False)
        noise = rng.random(asked.shape) * (not more.get("in_order"))
        item = np.argmin(distance + noise + 99 * asked, axis=1)
        odds = ease[item] + slope[item] * skill + gain * np.log10(step + 1)
        right = rng.random(learners) < expit(odds)
        estimate += (right - expit(estimate + ease[item])) * 3 / (step + 3)
        asked[each, item] = 1
        columns = {
            "learner": [f"{topic}-{one}" for one in each],
            "topic": topic,
            "item": [f"q{one}" for one in item],
            "correct": right,
            "time": (begins + 60 * step).round(),
            "response_time": rng.lognormal(2, 0.4, learners).round(2),
        }
        steps.append(pl.DataFrame(columns).filter(active))
        run = (run + 1) * right
        active &= (run < streak) | (streak == 0)
    return pl.concat(steps).sort("learner", "time")


@pytest.fixture(scope="session")
def practice():
    return _practice


@pytest.fixture(scope="session")
def faulty():
    """q0 to q5 each have one fault, and q6 has too few learners."""
    ease, slope = np.linspace(-1, 1.5, 30), np.ones(30)
    ease[:6], slope[:2] = [-0.5, 0, -7, 7, 0, 1], [-1, 0]
    frame = _practice("t", ease, slope=slope, learners=900, length=20, gain=0.6)
    item, correct = pl.col("item"), pl.col("correct")
    luck = pl.Series(np.random.default_rng(1).random(frame.height))
    broke = (item == "q5") & (pl.col("time") > START + 30 * DAY) & (luck < 0.6)
    frame = frame.with_columns(
        correct=correct & ~broke,
        response_time=pl.col("response_time") * pl.when(item == "q4").then(3).otherwise(1),
    )
    return frame.with_columns(
        answer=pl.when(correct)
        .then(pl.lit("key"))
        .when((item == "q0") & (luck < 0.9))
        .then(pl.lit(FORMULA))
        .otherwise("private " + pl.col("learner"))
    ).filter((item != "q6") | (luck < 0.02))


@pytest.fixture(scope="session")
def found(faulty):
    return tutorlens.content(faulty)

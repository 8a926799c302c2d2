"""The audit paper's pipeline written the plain way: a baseline for speed and a check on values.

    python -m benchmarks.plain_pipeline answers.csv

It uses pandas, scikit-learn, LightGBM's `predict` once per item and a row bootstrap, and nothing
from tutorlens. The CSV has practice rows with the columns learner, item, correct and response_time
(seconds), and may have topic, time, options and direction. It prints one JSON document.
"""

import argparse
import json
import time
import warnings
from collections import Counter
from contextlib import contextmanager

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, r2_score, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import GroupShuffleSplit

FEATURES = ["accuracy", "topic_accuracy", "log_topic_answers", "log_answers", "open", "marked"]
TREES = {"n_estimators": 400, "learning_rate": 0.05, "num_leaves": 31, "min_child_samples": 200}
CLIPS = (5, 10, 20, None)

seconds = Counter()


@contextmanager
def stage(name):
    start = time.perf_counter()
    yield
    seconds[name] += time.perf_counter() - start


def read_answers(path):
    answers = pd.read_csv(path, dtype={"learner": str, "item": str, "topic": str})
    if "topic" not in answers:
        answers["topic"] = "all"
    answers = answers.sort_values(
        ["learner", "time"] if "time" in answers else "learner", kind="stable"
    )
    answers["correct"] = answers["correct"].astype(int)
    for prefix, keys in (("", ["learner"]), ("topic_", ["learner", "topic"])):
        correct = answers.groupby(keys)["correct"]
        count = correct.cumcount()
        answers[f"{prefix}answers"] = count
        answers[f"log_{prefix}answers"] = np.log1p(count)
        answers[f"{prefix}accuracy"] = ((correct.cumsum() - answers["correct"]) / count).fillna(0.5)
    answers["open"] = (answers["options"] == 0).astype(float) if "options" in answers else 0.0
    answers["marked"] = 0.0
    if "direction" in answers:
        directions = answers.groupby("topic")["direction"]
        marked = directions.agg(lambda own: "t2d" if (own == "t2d").any() else own.mode().min())
        answers["marked"] = (answers["direction"] == answers["topic"].map(marked)).astype(float)
    answers["log_time"] = np.log1p(1000 * answers["response_time"])
    return answers


def fit_behaviour(rows):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return LogisticRegression(C=1, max_iter=400).fit(rows[FEATURES], rows["item"])


def floored(probabilities):
    probabilities = np.maximum(probabilities, 1 / (10 * probabilities.shape[1]))
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def fit_reward_models(train):
    inputs = train[[*FEATURES, "item"]]
    timed = train["log_time"].notna()
    return (
        LGBMClassifier(**TREES, verbose=-1).fit(inputs, train["correct"]),
        LGBMRegressor(**TREES, verbose=-1).fit(inputs[timed], train["log_time"][timed]),
    )


def predict_every_item(predict, test):
    inputs = test[[*FEATURES, "item"]].copy()
    columns = []
    for item in test["item"].cat.categories:
        inputs["item"] = pd.Series(item, index=test.index, dtype=test["item"].dtype)
        columns.append(predict(inputs))
    return np.column_stack(columns)


def estimator_terms(weight, reward, fitted, direct):
    """Each estimator's rows above the line and, for SNIPS, below it."""
    terms = {
        ("dm", None): (direct, None),
        ("dr", None): (direct + weight * (reward - fitted), None),
    }
    for clip in CLIPS:
        clipped = np.minimum(weight, clip or np.inf)
        switched = weight * (weight <= (clip or np.inf))
        terms["ips", clip] = (clipped * reward, None)
        terms["snips", clip] = (clipped * reward, clipped)
        terms["clipped_dr", clip] = (direct + clipped * (reward - fitted), None)
        terms["switch_dr", clip] = (direct + switched * (reward - fitted), None)
    return terms


def estimate(above, below, rows):
    return above[rows].sum() / (len(rows) if below is None else below[rows].sum())


@np.errstate(invalid="ignore")
def bootstrapped(terms, rng, replicates):
    """One draw of rows serves every estimator of a policy and reward."""
    size = len(terms["dm", None][0])
    draws = {key: [] for key in terms}
    for _ in range(replicates):
        rows = rng.integers(size, size=size)
        for key, (above, below) in terms.items():
            draws[key].append(estimate(above, below, rows))
    for (estimator, clip), (above, below) in terms.items():
        value = estimate(above, below, np.arange(size))
        if np.isfinite(value):
            low, high = np.nanpercentile(draws[estimator, clip], [2.5, 97.5])
            yield {"estimator": estimator, "clip": clip, "value": value, "low": low, "high": high}


def audit_topic(rows, *, held_out=None, probabilities=None, replicates=500):
    """The checks and the estimates. The split and the tutor's probabilities may be given."""
    rows = rows.assign(item=rows["item"].astype("category"))
    item = rows["item"].cat.codes.to_numpy()
    if held_out is None:
        split = GroupShuffleSplit(1, test_size=0.2, random_state=0)
        held_out = np.zeros(len(rows), dtype=bool)
        held_out[next(split.split(rows, groups=rows["learner"]))[1]] = True
    with stage("behaviour policy"):
        if probabilities is None:
            probabilities = floored(fit_behaviour(rows).predict_proba(rows[FEATURES]))
        propensity = probabilities[np.arange(len(rows)), item]
    with stage("LightGBM fits"):
        classifier, regressor = fit_reward_models(rows[~held_out])
    test = rows[held_out]
    with stage("predict every item"):
        predicted = {
            "correct": predict_every_item(lambda x: classifier.predict_proba(x)[:, 1], test),
            "log_time": predict_every_item(regressor.predict, test),
        }
    logged = (np.arange(len(test)), item[held_out])
    success, timed = predicted["correct"], test["log_time"].notna().to_numpy()
    times = (test["log_time"][timed], predicted["log_time"][logged][timed])
    checks = {
        "choice_model": {
            "log_loss": -np.log(propensity).mean(),
            "top1": (probabilities.argmax(axis=1) == item).mean(),
            "mean_propensity": propensity.mean(),
            "min_propensity": propensity.min(),
        },
        "reward_models": {
            "auc": roc_auc_score(test["correct"], success[logged]),
            "log_loss": log_loss(test["correct"], success[logged]),
            "rmse": root_mean_squared_error(*times),
            "r2": r2_score(*times),
        },
    }
    with stage("estimators and bootstrap"):
        cells = list(every_estimate(test, logged, propensity[held_out], predicted, replicates))
    return checks, cells


def every_estimate(test, logged, propensity, predicted, replicates):
    success, position = predicted["correct"], test["topic_answers"].to_numpy()
    policies = {
        "uniform": np.ones_like(success),
        "easiest": success == success.max(axis=1, keepdims=True),
        "hardest": success == success.min(axis=1, keepdims=True),
    }
    groups = {"all": position >= 0, "novice": position < 5, "expert": position >= 20}
    rng = np.random.default_rng(0)
    for policy, chosen in policies.items():
        chance = chosen / chosen.sum(axis=1, keepdims=True)
        weight = chance[logged] / propensity
        for reward, model in predicted.items():
            observed = test[reward].to_numpy(float)
            columns = (weight, observed, model[logged], (chance * model).sum(axis=1))
            for group, members in groups.items():
                kept = members & ~np.isnan(observed)
                terms = estimator_terms(*(column[kept] for column in columns))
                for cell in bootstrapped(terms, rng, replicates) if kept.any() else ():
                    yield {"group": group, "policy": policy, "reward": reward, **cell}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("log")
    parser.add_argument("--top", type=int, default=5, help="how many of the largest topics")
    options = parser.parse_args()
    with stage("read and features"):
        answers = read_answers(options.log)
    topics, estimates = [], []
    for topic in answers["topic"].value_counts().index[: options.top]:
        checks, cells = audit_topic(answers[answers["topic"] == topic])
        topics.append({"topic": topic, **checks})
        estimates += [{"topic": topic, **cell} for cell in cells]
    print(json.dumps({"seconds": seconds, "topics": topics, "estimates": estimates}))


if __name__ == "__main__":
    main()

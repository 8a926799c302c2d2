"""Time the estimators and their intervals against Open Bandit Pipeline, on the same arrays.

obp needs an environment of its own:

    python3.10 -m venv obp-env
    obp-env/bin/pip install obp==0.5.7 "matplotlib<3.9"
    python -m benchmarks.estimators_vs_obp --obp-python obp-env/bin/python

Both start from arrays of rows x items, and draw 500 replicates. Neither time includes imports or
compilation. obp resamples rows, so that is the like-for-like figure.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.special import expit, softmax

from tutorlens.auditing.estimators import estimates, estimator_sums
from tutorlens.auditing.paper import POLICIES
from tutorlens.auditing.scores import Outcome, RewardScores, RowScores
from tutorlens.stats.sampling import mixed

ANSWERS_PER_LEARNER = 50


def logged_arrays(rows, items):
    rng = np.random.default_rng(0)
    log_odds = 1 + rng.normal(size=(rows, 1)) + rng.normal(size=items)
    tutor = softmax(rng.normal(size=(rows, items)), axis=1)
    item = (tutor.cumsum(axis=1)[:, :-1] < rng.random((rows, 1))).sum(axis=1)
    predicted = expit(log_odds + rng.normal(0, 0.5, (rows, items)))
    logged = (np.arange(rows), item)
    return {
        "item": item,
        "reward": (rng.random(rows) < expit(log_odds[logged])).astype(float),
        "propensity": tutor[logged],
        "predicted": predicted,
        "policies": np.array(list(POLICIES)),
        "chance": np.stack([policy(predicted) for policy in POLICIES.values()]),
    }


def our_estimates(arrays, by_row):
    item, chance, predicted = arrays["item"], arrays["chance"], arrays["predicted"]
    rows = np.arange(len(item))
    learner, position = np.divmod(rows, ANSWERS_PER_LEARNER)
    direct = np.einsum("pri,ri->pr", chance, predicted)
    scores = RowScores(
        place=rows,
        learner=mixed(learner.astype(np.uint64), 0),
        position=position,
        weight=chance[:, rows, item] / arrays["propensity"],
        rewards={"correct": RewardScores(Outcome(arrays["reward"], predicted[rows, item], direct))},
    )
    cells = estimates(estimator_sums(scores, {"all": rows >= 0}, by_row=by_row), list(POLICIES))
    return {(cell["policy"], cell["estimator"], cell["clip"]): cell for cell in cells}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--obp-python", required=True, help="a Python that has obp")
    parser.add_argument("--rows", type=int, default=108_177, help="the paper's largest test fold")
    parser.add_argument("--items", type=int, default=39)
    options = parser.parse_args()
    arrays = logged_arrays(options.rows, options.items)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "arrays.npz")
        np.savez(path, **arrays)
        script = Path(__file__).with_name("obp_reference.py")
        theirs = json.loads(subprocess.check_output([options.obp_python, script, path]))

    our_estimates(logged_arrays(100, options.items), by_row=False)
    print(f"| {options.rows:,} rows, {options.items} items | Measured | Target |\n|---|---|---|")
    print(f"| obp, {len(theirs['cells'])} estimates with intervals | {theirs['seconds']:.1f} s | |")
    for unit in ("learners", "rows"):
        start = time.perf_counter()
        ours = our_estimates(arrays, by_row=unit == "rows")
        seconds = time.perf_counter() - start
        print(f"| tutorlens, {len(ours)} estimates, resampling {unit} | {seconds:.3f} s | |")
        print(f"| ... times faster | {theirs['seconds'] / seconds:.0f} | at least 20 |")
    gaps, widths = [], []
    for *key, value, width in theirs["cells"]:
        cell = ours[tuple(key)]
        gaps.append(abs(cell["value"] - value))
        # obp holds SNIPS's denominator fixed as it resamples, which gives it IPS's width.
        if cell["estimator"] != "snips":
            widths.append((cell["high"] - cell["low"]) / width)
    print(f"| Largest gap in a point estimate | {max(gaps):.1e} | the same |")
    print(f"| Interval width over obp's, SNIPS apart | {min(widths):.2f} to {max(widths):.2f} | |")


if __name__ == "__main__":
    main()

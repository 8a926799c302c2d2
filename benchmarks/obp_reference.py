"""Open Bandit Pipeline's side of `estimators_vs_obp`. It runs in obp's own environment."""

import json
import sys
import time

import numpy as np
from obp import ope

ESTIMATORS = [
    ("dm", None, ope.DirectMethod()),
    ("snips", None, ope.SelfNormalizedInverseProbabilityWeighting()),
    *(
        (name, clip, estimator(lambda_=clip or np.inf))
        for name, estimator in (
            ("ips", ope.InverseProbabilityWeighting),
            ("clipped_dr", ope.DoublyRobust),
            ("switch_dr", ope.SwitchDoublyRobust),
        )
        for clip in (5.0, 10.0, 20.0, None)
    ),
]


def main():
    arrays = dict(np.load(sys.argv[1]))
    cells = []
    start = time.perf_counter()
    for policy, chance in zip(arrays["policies"], arrays["chance"], strict=True):
        inputs = {
            "reward": arrays["reward"],
            "action": arrays["item"],
            "pscore": arrays["propensity"],
            "action_dist": chance[:, :, None],
            "estimated_rewards_by_reg_model": arrays["predicted"][:, :, None],
        }
        for name, clip, estimator in ESTIMATORS:
            value = estimator.estimate_policy_value(**inputs)
            ends = estimator.estimate_interval(**inputs, n_bootstrap_samples=500, random_state=0)
            width = ends["95.0% CI (upper)"] - ends["95.0% CI (lower)"]
            cells.append([policy, name, clip, value, width])
    print(json.dumps({"seconds": time.perf_counter() - start, "cells": cells}))


if __name__ == "__main__":
    main()

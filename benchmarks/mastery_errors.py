"""False passes and false holds of fitted rules on new learners, by true level when the rule stops.

python -m benchmarks.mastery_errors [--quick] [--only WORDS]
"""

import argparse
import json
from pathlib import Path

import numpy as np

from benchmarks.mastery_populations import TIME_LIMIT, WORLDS, simulate
from tutorlens import InputError, mastery

ASKED, ALLOWANCE, MARGIN, CAP, NEW_LEARNERS = 0.1, 0.03, 0.05, 40, 6000
RESULTS = Path(__file__).parent / "results" / "mastery_errors.jsonl"


def trial(world, seed, *, new_learners=NEW_LEARNERS):
    log, _ = simulate(
        world,
        item_seed=seed,
        learner_seed=seed,
        count=world.learners,
        answers=world.answers,
        logged=True,
    )
    meaning = {"score": world.score, "time_limit": TIME_LIMIT} if world.score else {}
    try:
        fitted = mastery.fit(log, practice=world.practice, seed=seed, **meaning)
    except InputError as refusal:
        return {"refused": str(refusal)}
    new, level = simulate(
        world, item_seed=seed, learner_seed=seed + 10**6, count=new_learners, answers=CAP
    )
    decisions = mastery.apply(fitted.rule, new).decisions
    questions = decisions["questions"].to_numpy()
    passed = (decisions["decision"] == "mastered").to_numpy()
    gap = level[decisions["learner"].cast(int).to_numpy(), questions - 1] - (world.score or 0.8)
    [stated] = fitted.to_dict()["topics"]
    return {
        "false_pass": passed[gap < -MARGIN].mean(),
        "false_hold": 1 - passed[gap > MARGIN].mean(),
        "questions": questions.mean(),
        "stated": stated,
    }


def row(name, trials):
    fitted = [one for one in trials if "refused" not in one]
    if not fitted:
        return f"| {name} | refused {len(trials)} of {len(trials)} | | | | |"
    cells = [name, f"{sum(one['stated']['met'] for one in fitted)} of {len(trials)}"]
    over = []
    for rate in ("false_pass", "false_hold"):
        found = np.array([one[rate] for one in fitted])
        stated = np.array([one["stated"][rate] for one in fitted])
        cells.append(f"{found.mean():.3f} ({stated.mean():.3f})")
        over.append((found - np.maximum(stated, ASKED)).max())
    found = np.mean([one["questions"] for one in fitted])
    stated = np.mean([one["stated"]["questions"] for one in fitted])
    cells += [f"{found:.1f} ({stated:.1f})", f"{max(over):+.3f}"]
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one seed in place of five")
    parser.add_argument("--only", default="", help="populations whose name holds these words")
    parser.add_argument("--results", type=Path, default=RESULTS)
    options = parser.parse_args()
    options.results.parent.mkdir(exist_ok=True)
    options.results.touch()
    saved = map(json.loads, options.results.read_text().splitlines())
    done = {(one["world"], one["seed"]): one for one in saved}

    print(
        "| Population | Said to meet the rates | False passes (stated) | False holds (stated) "
        f"| Questions (stated) | Worst excess (target {ALLOWANCE}) |\n|---|--:|--:|--:|--:|--:|"
    )
    seeds = [0] if options.quick else range(11, 16)
    trials = []
    for name, world in WORLDS.items():
        if options.only not in name:
            continue
        for seed in seeds:
            if (name, seed) not in done:
                done[name, seed] = {"world": name, "seed": seed, **trial(world, seed)}
                with options.results.open("a") as file:
                    print(json.dumps(done[name, seed]), file=file)
        print(row(name, [done[name, seed] for seed in seeds]), flush=True)
        trials += [done[name, seed] for seed in seeds if "stated" in done[name, seed]]
    held = [
        one["stated"][f"{rate}_low"] <= one[rate] <= one["stated"][f"{rate}_high"]
        for one in trials
        for rate in ("false_pass", "false_hold")
    ]
    print(f"\nThe stated 95% interval held the true rate {sum(held)} times in {len(held)}.")


if __name__ == "__main__":
    main()

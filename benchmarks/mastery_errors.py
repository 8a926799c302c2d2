"""False passes and false holds of fitted rules on new learners, judged by their true level.

python -m benchmarks.mastery_errors [--cut] [--logs N] [--first-seed S] [--only WORDS]
"""

import argparse

import numpy as np

from benchmarks.mastery_populations import CUT_WORLDS, TIME_LIMIT, WORLDS, simulate
from tutorlens import mastery

MARGIN, CAP, NEW_LEARNERS = 0.05, 40, 6000
RATES = ("false_pass", "false_hold")


def errors(questions, passed, gap, practice):
    """`gap` is (learners, cap): the true level less the standard."""
    at_stop = gap[np.arange(len(gap)), questions - 1]
    below, above = at_stop < -MARGIN, (gap[:, -1] if practice else at_stop) > MARGIN
    return {
        "false_pass": (passed & below).sum() / max((passed if practice else below).sum(), 1),
        "false_hold": (~passed & above).sum() / max(above.sum(), 1),
        "questions": questions.mean(),
    }


def judged(rule, log, gap):
    decisions = mastery.apply(rule, log).decisions
    passed = (decisions["decision"] == "mastered").to_numpy()
    gap = gap[decisions["learner"].cast(int).to_numpy()]
    return errors(decisions["questions"].to_numpy(), passed, gap, rule.asked.practice)


def fitted_to(world, seed):
    sizes = {"count": world.learners, "answers": world.answers}
    log, _ = simulate(world, item_seed=seed, learner_seed=seed, logged=True, **sizes)
    meaning = {"score": world.score, "time_limit": TIME_LIMIT} if world.score else {}
    return mastery.fit(log, practice=world.practice, seed=seed, **meaning)


def trial(world, seed, *, new_learners=NEW_LEARNERS):
    fitted = fitted_to(world, seed)
    new, level = simulate(
        world, item_seed=seed, learner_seed=seed + 10**6, count=new_learners, answers=CAP
    )
    [stated] = fitted.to_dict()["topics"]
    return judged(fitted.rule, new, level - (world.score or 0.8)) | {"stated": stated}


def row(name, trials):
    cells = [name, f"{sum(one['stated']['met'] for one in trials)} of {len(trials)}"]
    for figure, style in zip((*RATES, "questions"), (".3f", ".3f", ".1f"), strict=True):
        found, stated = np.mean([(one[figure], one["stated"][figure]) for one in trials], axis=0)
        cells.append(f"{found:{style}} ({stated:{style}})")
    return f"| {' | '.join(cells)} | {max(gaps(trials), key=abs):+.3f} |"


def gaps(trials):
    return np.array([one[rate] - one["stated"][rate] for one in trials for rate in RATES])


def summary(trials, allowance):
    inside = [
        one["stated"][f"{rate}_low"] <= one[rate] <= one["stated"][f"{rate}_high"]
        for one in trials
        for rate in RATES
    ]
    found = gaps(trials)
    return (
        f"Of {len(found)} rates, {(abs(found) <= allowance).sum()} were within {allowance} of the "
        f"one stated, {(found > allowance).sum()} further above it, and {sum(inside)} in its range."
    )


HEADER = (
    "| Population | Said to meet the rates | False passes (stated) | False holds (stated) "
    "| Questions (stated) | Worst gap |\n|---|--:|--:|--:|--:|--:|"
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cut", action="store_true", help="logs cut by a streak")
    parser.add_argument("--logs", type=int, default=5, help="for each population")
    parser.add_argument("--first-seed", type=int, default=101)
    parser.add_argument("--only", default="", help="populations whose name holds these words")
    options = parser.parse_args()
    print(HEADER)
    trials = []
    for name, world in (CUT_WORLDS if options.cut else WORLDS).items():
        if any(words in name for words in options.only.split("|")):
            seeds = range(options.first_seed, options.first_seed + options.logs)
            trials += (own := [trial(world, seed) for seed in seeds])
            print(row(name, own), flush=True)
    print(f"\n{summary(trials, 0.05 if options.cut else 0.03)}")


if __name__ == "__main__":
    main()

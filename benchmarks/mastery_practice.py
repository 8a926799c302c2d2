"""Practice rules beside one that knows the true model, and against learners who game them.

python -m benchmarks.mastery_practice [--logs N]
"""

import argparse
from dataclasses import replace
from itertools import product

import numpy as np
from scipy.special import expit

from benchmarks.mastery_errors import CAP, MARGIN, RATES, errors, fitted_to, judged
from benchmarks.mastery_populations import WORLDS, World, draw_gains, draw_skills, simulate

STANDARD, ASKED, LEARNERS, PARTICLES, GAMERS = 0.8, 0.1, 3000, 2000, 2000
LEARNING = {
    "Steady learning": World(mean=0.7, learning="steady", times="none", practice=True),
    "Learning that levels off": World(mean=0.4, learning="levelling", times="none", practice=True),
    "Sudden learning": World(learning="sudden", difficulty_spread=0.3, times="none", practice=True),
}


def true_posteriors(world, seed, log):
    """(3, learners, cap) the chances of: below the margin, a master, above it by the cap."""
    difficulty = np.random.default_rng([seed, 1]).normal(0, world.difficulty_spread, world.items)
    rng = np.random.default_rng(seed)
    skill = world.mean + world.spread * draw_skills(world, PARTICLES, rng)
    paths = skill[:, None] + draw_gains(world, PARTICLES, CAP, skill, rng)
    chances = expit(paths.T[:, None, :] - difficulty[:, None]).astype(np.float32)
    gap = chances.mean(axis=1) - STANDARD
    item, correct = (log[one].cast(int).to_numpy().reshape(-1, CAP) for one in ("item", "correct"))
    weights, found = np.ones((len(item), PARTICLES), np.float32), np.empty((3, *item.shape))
    for at in range(CAP):
        weights *= np.abs(np.float32(1) * (correct[:, at, None] == 0) - chances[at, item[:, at]])
        weights /= weights.sum(axis=1, keepdims=True)
        weights += np.float32(1e-20)
        found[:, :, at] = (weights @ np.c_[gap[at] < -MARGIN, gap[at] >= 0, gap[-1] > MARGIN]).T
    return found


def oracle_rules(posteriors, gap):
    """Every pair of thresholds under the same floors, scored on the learners that it will be
    chosen on, which favours it."""
    below, master, by_cap = posteriors
    turn = np.arange(1, CAP + 1)
    for passing, helping, last in product(
        np.geomspace(0.02, 0.5, 30), np.geomspace(0.01, 0.5, 24), (0.1, 0.2, 0.5)
    ):
        passes = (below <= np.where(turn < CAP, passing, last)) & (master >= 0.5) & (turn >= 3)
        at = (passes | ((by_cap < helping) & (turn >= 8)) | (turn == CAP)).argmax(axis=1)
        yield errors(at + 1, passes[np.arange(len(at)), at], gap, practice=True)


def beside_the_oracle(world, seed):
    log, level = simulate(
        world, item_seed=seed, learner_seed=seed + 10**6, count=LEARNERS, answers=CAP
    )
    ours = judged(fitted_to(world, seed).rule, log, level - STANDARD)
    tried = list(oracle_rules(true_posteriors(world, seed, log), level - STANDARD))

    def shortest(allowed):
        within = (one for one in tried if all(one[rate] <= allowed[rate] for rate in RATES))
        return min((one["questions"] for one in within), default=np.nan)

    return ours["questions"], shortest(dict.fromkeys(RATES, ASKED)), shortest(ours)


def gamers_passed(rule, rng):
    """Guessers between two options in half a second, two and nine, and repeaters of one item."""
    items = list(rule.topics["all"].items)

    def guesses(seconds):
        return [(item, rng.random() < 0.5, seconds, 2) for item in rng.choice(items, CAP)]

    def repeats():
        return [(rng.choice(items), True, 6.0, None)] * CAP

    for answers in (lambda: guesses(0.5), lambda: guesses(2.0), lambda: guesses(9.0), repeats):
        ends = (rule.step_through(rule.start(), answers()) for _ in range(GAMERS))
        yield np.mean([state.decision == "mastered" for state in ends])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=3, help="for each population")
    seeds = range(101, 101 + parser.parse_args().logs)
    print(
        "| Population | Questions | The true model's, at the rates asked (ratio; target 1.2) "
        "| At the same errors (ratio) |\n|---|--:|--:|--:|"
    )
    for name, world in LEARNING.items():
        ours, *theirs = np.mean([beside_the_oracle(world, seed) for seed in seeds], axis=0)
        cells = " | ".join(f"{one:.1f} ({ours / one:.2f})" for one in theirs)
        print(f"| {name} | {ours:.1f} | {cells} |", flush=True)
    print("\n| Rule | Guessers, at 0.5 s | At 2 s | At 9 s | Repeaters |\n|---|--:|--:|--:|--:|")
    for name in ("speed tells most", "practice, with learning", "score, with learning"):
        rule = fitted_to(replace(WORLDS[name], options=2), seeds[0]).rule
        shares = gamers_passed(rule, np.random.default_rng(0))
        print(f"| {name}, two options | {' | '.join(f'{one:.1%}' for one in shares)} |", flush=True)


if __name__ == "__main__":
    main()

"""The paper's mastery rule, timed and checked: `python -m benchmarks.mastery_paper [--quick]`."""

import argparse
import random
import time

import numpy as np

from tutorlens import mastery
from tutorlens.mastery.paper import discretised
from tutorlens.mastery.paper.own_model import error_rates, even_runs
from tutorlens.mastery.paper.settings import EPISODES, Problem
from tutorlens.progress import silent

PROBLEM = Problem(20.0, 0.5, 0.5)
REFERENCE = {(1, 1, 1, 5): 0.590280, (5, 2, 6, 30): 0.999694, (16, 6, 21, 150): 0.953018}


def timed(job):
    """Wall and CPU seconds."""
    wall, cpu = time.perf_counter(), time.process_time()
    job()
    return time.perf_counter() - wall, time.process_time() - cpu


def plain_python_td(prior, episodes):
    """TD(0) as one would first write it, with a dictionary of states."""
    draw, values = random.Random(0), {}
    for _ in range(episodes):
        state = tuple(prior)
        for _ in range(discretised.EPISODE_QUESTIONS):
            alpha, beta, n, gamma = state
            seconds = gamma * ((1 - draw.random()) ** (-1 / n) - 1)
            seconds = min(100, max(2.5, 2.5 * round(seconds / 2.5)))
            right = draw.random() < alpha / (alpha + beta)
            later = alpha + right, beta + 1 - right, n + 1, gamma + seconds
            target = right * max(0, 1 - seconds / 20) + 0.5 * min(1, values.get(later, 0))
            old = values.get(state, 0)
            values[state] = old + 0.1 * (target - old)
            state = later


def speed(episodes):
    def row(what, target, times, more=""):
        print(f"| {what} | {target} | {times[0]:,.3f} s{more} | {times[1]:,.3f} s |", flush=True)

    def learn(episodes):
        list(discretised.learn(PROBLEM, episodes, 0, silent))

    rule = mastery.solve().rule
    error_rates(rule, learners=10)
    learn(1)
    print("| Job | Target | Wall | CPU |\n|---|---|---|---|")
    times = timed(lambda: [mastery.solve(prior=prior) for prior in discretised.PRIORS])
    row("Exact value of all 567 priors, one `solve` each", "2 s", times)
    for discount in 0.5, 0.9, 0.99:
        times = timed(lambda discount=discount: mastery.solve(discount=discount).rule)
        row(f"Value and rule at discount {discount}", "", times)

    steps = len(discretised.PRIORS) * episodes * discretised.EPISODE_QUESTIONS
    ours = timed(lambda: learn(episodes))
    row(f"TD(0), {steps:,} steps", "180 s" if episodes == EPISODES else "", ours)
    sample = min(episodes, 50_000)
    plain = np.array(timed(lambda: plain_python_td(discretised.PRIORS[1], sample)))
    plain *= len(discretised.PRIORS) * episodes / sample
    ratio = f" ({plain[0] / ours[0]:.0f} times ours)"
    row(f"The same in plain Python, scaled from {sample:,} episodes", "", plain, ratio)

    # With levelling-off switched off, learners this weak use every answer.
    rule = mastery.solve(level_off=0).rule
    draw = np.random.default_rng(0)
    runs = even_runs(draw.random((200_000, 10)) < 0.1, draw.exponential(8, (200_000, 10)))
    row("Deciding 2 million answers", "1 s", timed(lambda: rule.decide_answers(*runs)))
    state = rule.step(rule.start(), "item", False, 6.0)
    times = timed(lambda: sum(rule.step(state, "item", True, 4.0).questions for _ in range(10**5)))
    row("100,000 live steps", "", times)


def played_value(solution, learners):
    """Mean and standard error of the discounted reward from following the rule."""
    (alpha, beta, n, gamma), problem = solution.prior, solution.problem
    draw = np.random.default_rng(0)
    chance, pace = draw.beta(alpha, beta, learners), gamma / draw.gamma(n, size=learners)
    right, total, earned = np.zeros(learners, int), np.zeros(learners), np.zeros(learners)
    stopped = np.zeros(learners, bool)
    for asked, row in enumerate(solution.rule.stop_below):
        stopped |= total < np.array(row)[right]
        correct, seconds = draw.random(learners) < chance, draw.exponential(pace)
        score = correct * np.maximum(0, 1 - seconds / problem.time_limit)
        earned += problem.discount**asked * np.where(stopped, problem.threshold, score)
        right, total = right + correct, total + seconds
    return earned.mean(), earned.std() / learners**0.5


def accuracy(learners):
    print("\n| Prior | Discount | Value | Reference | Rule played out | Standard errors apart |")
    print("|---|---|---|---|---|---|")
    cases = [(prior, 0.5, f"{value:.6f}") for prior, value in REFERENCE.items()]
    for prior, discount, reference in [
        *cases,
        ((0.3, 0.2, 0.4, 1), 0.9, ""),
        ((1, 1, 1, 5), 0.99, ""),
    ]:
        answers = round(10 / (1 - discount))
        solution = mastery.solve(prior=prior, discount=discount, table_answers=answers)
        mean, error = played_value(solution, learners * 20 // answers)
        print(
            f"| {prior} | {discount} | {solution.value:.6f} | {reference} | {mean:.5f} | "
            f"{abs(mean - solution.value) / error:.1f} |"
        )


def errors(learners):
    print("\n| Prior | Discount | Masters | False passes | False holds | Questions |")
    print("|---|---|---|---|---|---|")
    for prior, discount in [*((prior, 0.5) for prior in REFERENCE), ((1, 1, 1, 5), 0.9)]:
        rates = error_rates(mastery.solve(prior=prior, discount=discount).rule, learners=learners)
        print(
            f"| {prior} | {discount} | {rates.masters:.0%} | {rates.false_pass:.0%} | "
            f"{rates.false_hold:.0%} | {rates.questions:.1f} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="A tenth of the TD run and samples.")
    scale = 10 if parser.parse_args().quick else 1
    speed(EPISODES // scale)
    accuracy(4_000_000 // scale)
    errors(100_000 // scale)

"""How often the audit is right about learning, over a horizon, and on joint actions.

python -m benchmarks.audit_learning [--quick]
"""

import argparse
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import polars as pl

import tutorlens
from benchmarks import seeds
from benchmarks.judging import NATIVE, RANKING, beside_truth, ranking_choices, summary
from tutorlens.auditing.census import take_census
from tutorlens.auditing.default.method import DefaultMethod
from tutorlens.auditing.settings import Settings, make_plan
from tutorlens.log.answer_log import ROLES, AnswerLog

TUTORS = ("softmax", "geography")
KINDS = ("gradual", "all-or-nothing", "clusters", "erratic", "hard-teaches-more")
SCENARIOS = ("hard-teaches-more", "no-learning", "fading-boost")
ITEMS = (20, 30, 39)
IMMEDIATE = ["correct", "log_time", "score"]
DELAYED = ["next_correct", "gain", "continued"]
TIME_LIMIT = 20


def _simulate(tutor, kind, seed):
    items, concepts = ITEMS[seed % len(ITEMS)], kind == "clusters" and seed % 2 == 0
    return tutorlens.simulate(
        tutor=tutor, learners=kind, rows=30_000, items=items, concepts=concepts, seed=seed
    )


def rewards_trial(tutor, seed):
    """One fit serves every reward."""
    kind = KINDS[seed % len(KINDS)]
    simulation, rewards = (
        _simulate(tutor, kind, seed),
        IMMEDIATE + DELAYED + ["next_probe"] * (tutor == "geography"),
    )
    result = tutorlens.audit(simulation.log, rewards=rewards, time_limit=TIME_LIMIT, choices=True)
    truth = simulation.truth(
        policies=NATIVE, choices=ranking_choices(result), rewards=rewards, time_limit=TIME_LIMIT
    )
    return beside_truth(result, truth, tutor=tutor, learners=kind, seed=seed)


def horizon_trial(tutor, seed):
    """Seeds take turns at H = 2 and 3. Policies that rank items cost more, and get one in three."""
    kind, horizon = KINDS[seed % len(KINDS)], 2 + seed % 2
    simulation = _simulate(tutor, kind, seed)
    result = tutorlens.audit(simulation.log, horizon=horizon, time_limit=TIME_LIMIT)
    terms = {"rewards": IMMEDIATE, "horizon": horizon, "time_limit": TIME_LIMIT}
    ranking = RANKING[seed // 2 % len(RANKING)]
    chooser = {ranking: _frozen_policy(simulation.log, result, ranking)}
    truth = pl.concat(
        [
            simulation.truth(policies=NATIVE, replays=30_000, **terms),
            simulation.truth(choosers=chooser, replays=1000, **terms),
        ]
    )
    return beside_truth(result, truth, tutor=tutor, learners=kind, seed=seed, horizon=horizon)


def joint_trial(seed):
    kind = KINDS[seed % len(KINDS)]
    simulation = _simulate("geography", kind, seed)
    result = tutorlens.audit(
        simulation.log,
        rewards=IMMEDIATE,
        time_limit=TIME_LIMIT,
        action="item,direction,options",
        choices=True,
    )
    # Listing every action of uniform is long, and one row in eight gives its truth well enough.
    listed = result.choices.filter(
        pl.col("policy").is_in(RANKING) | (pl.col("row").hash(0) % 8 == 0)
    )
    truth = simulation.truth(choices=listed, rewards=IMMEDIATE, time_limit=TIME_LIMIT)
    return beside_truth(result, truth, learners=kind, seed=seed)


def scenario_trial(kind, tutor, seed):
    simulation, rewards = _simulate(tutor, kind, seed), ["correct", "gain"]
    result = tutorlens.audit(simulation.log, rewards=rewards, choices=True)
    truth = simulation.truth(policies=NATIVE, choices=ranking_choices(result), rewards=rewards)
    return beside_truth(result, truth, tutor=tutor, learners=kind, seed=seed)


def _frozen_policy(log, result, policy):
    """The audit's own ranking, refitted alike, as a function of histories that never happened."""
    settings = Settings(**result.settings | {"policies": [policy], "rewards": ["correct"]})
    plan = make_plan(settings, take_census(log))
    (topic,) = plan.census.item_names
    method = DefaultMethod.from_sample(plan, log, [topic])
    hash_of = dict(zip(log.names("learner"), log.learner_hashes(0), strict=True))

    def choose(history, rows):
        copies = tutorlens.read_log(history.drop("origin"))
        origin = dict(history.select(pl.col("learner", "origin").cast(str)).unique().rows())
        # A copy is scored by the same half's models as the learner whom it copies.
        hashes = np.array([hash_of[origin[name]] for name in copies.names("learner")])
        role = pl.when(pl.col("row").is_in(list(rows))).then("role").otherwise(pl.lit("test"))
        copies = replace(copies, answers=copies.answers.with_columns(role.cast(pl.Enum(ROLES))))
        listed = []
        with patch.object(AnswerLog, "learner_hashes", return_value=hashes):
            method.topics[topic].score(copies, method.prepare(copies), choices=listed)
        return pl.concat(listed).drop("policy")

    return choose


def scenario_table(findings):
    verdict, reward = pl.col("verdict"), pl.col("reward")
    easiest = pl.col("policy") == "easiest"
    differs = (reward == "gain") & verdict.is_in(["higher", "lower"])
    by_log = findings.group_by("learners", "tutor", "seed").agg(
        (
            (easiest & (reward == "correct") & (verdict == "higher")).any()
            & (easiest & (reward == "gain") & (verdict == "lower")).any()
        ).alias("easiest: more right, less learned"),
        differs.any().alias("gain differs for any policy"),
    )
    figures = by_log.group_by("learners", "tutor").agg(
        pl.len().alias("logs"), pl.col(pl.Boolean).mean()
    )
    return figures.sort("learners", "tutor")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    seeds.add_options(parser, logs=100, quick=5)
    options = parser.parse_args()
    numbers = range(options.first_seed, options.first_seed + options.logs)
    cases = [(tutor, seed) for seed in numbers for tutor in TUTORS]
    rewards = seeds.run_trials(rewards_trial, cases, options)
    seeds.print_table("Every reward", summary(rewards, "reward", "tutor"))
    seeds.print_table(
        "Uniform on the softmax tutor",
        summary(rewards.filter(policy="uniform", tutor="softmax"), "reward"),
    )
    seeds.print_table(
        "The least held", summary(rewards, "reward", "tutor", "policy").sort("held").head(6)
    )
    scenarios = seeds.run_trials(
        scenario_trial, [(kind, *case) for case in cases for kind in SCENARIOS], options
    )
    seeds.print_table("What gain says", scenario_table(scenarios))
    seeds.print_table(
        "Gain in those logs", summary(scenarios.filter(reward="gain"), "learners", "tutor")
    )
    horizons = seeds.run_trials(horizon_trial, cases, options)
    seeds.print_table("Over a horizon", summary(horizons, "horizon", "tutor"))
    seeds.print_table("Over a horizon, by policy", summary(horizons, "policy"))
    joint = seeds.run_trials(joint_trial, [(seed,) for seed in numbers], options)
    seeds.print_table("Joint actions", summary(joint, "policy"))


if __name__ == "__main__":
    main()

"""How often the audit is right on each family of simulated tutor, with learning and without.

python -m benchmarks.audit_families [--group untouched] [--logs 40] [--rows 20000]
"""

import argparse

import polars as pl

import tutorlens
from benchmarks import families, seeds
from benchmarks.judging import ERROR, HALF_WIDTH, HELD, WRONG, beside_truth

POLICIES = ["uniform", "least-practised", "easiest", "hardest", "target:0.75"]
REWARDS = ["correct", "gain"]
# The simulator values each listed choice, which for a large bank is slow.
_TRUE_ROWS = 4_000_000


def family_trial(family, learning, rows, seed):
    simulation = families.simulate_family(family, learning=learning, rows=rows, seed=seed)
    items = families.FAMILIES[family].get("items", 40)
    result = tutorlens.audit(
        simulation.log, policies=POLICIES, rewards=REWARDS, choices=rows * items <= _TRUE_ROWS
    )
    if not result.findings:
        return []
    # Policies that go by predictions or inferred prerequisites are valued as they chose.
    restricted = any(topic["eligibility"]["prerequisites"] for topic in result.topics)
    native = [] if restricted else POLICIES[:2]
    listed = result.choices
    listed = None if listed is None else listed.filter(~pl.col("policy").is_in(native))
    truth = simulation.truth(policies=native, choices=listed, rewards=REWARDS)
    deployed = dict(truth.filter(pl.col("topic").is_null())["reward", "deployed"].rows())
    by_topic = [
        one.verdict in ("higher", "lower")
        for one in result.findings
        if one.topic and (one.policy, one.reward) == ("uniform", "correct")
    ]
    labels = {"family": family, "learning": learning, "seed": seed}
    return [
        one
        | {"true_deployed": deployed[one["reward"]], "topics_called": sum(by_topic) / len(by_topic)}
        for one in beside_truth(result, truth, **labels)
    ]


def figures(findings, *by):
    correct, gain = (pl.col("reward") == name for name in REWARDS)
    uniform, true = correct & (pl.col("policy") == "uniform"), pl.col("true")
    null = true.abs() < 1e-9
    called = pl.col("verdict").is_in(["higher", "lower"])
    large = gain & (true.abs() > pl.col("true_deployed") / 4) & ~null
    return findings.group_by(*by, maintain_order=True).agg(
        logs=uniform.sum(),
        error=ERROR.filter(uniform).mean(),
        bias=(pl.col("lift") - true).filter(uniform).mean(),
        half_width=HALF_WIDTH.filter(uniform).median(),
        held_correct=HELD.filter(correct).mean(),
        held_gain=HELD.filter(gain).mean(),
        wrong=WRONG.filter(~null).mean(),
        wrong_at_zero=called.filter(null).mean(),
        large_gains=large.sum(),
        unknown=(pl.col("verdict") == "unknown").filter(large).mean(),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    seeds.add_options(parser, logs=40, quick=2)
    parser.add_argument("--group", choices=families.GROUPS, action="append")
    parser.add_argument("--family", action="append")
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--learning-only", action="store_true")
    options = parser.parse_args()
    groups = {
        family: group
        for group in options.group or families.GROUPS
        for family in families.GROUPS[group]
        if family in (options.family or families.FAMILIES)
    }
    cases = [
        (family, learning, options.rows, seed)
        for seed in range(options.first_seed, options.first_seed + options.logs)
        for family in groups
        for learning in (True, False)[: 2 - options.learning_only]
    ]
    findings = seeds.run_trials(family_trial, cases, options)
    findings = findings.with_columns(group=pl.col("family").replace_strict(groups))
    for by in (["family", "learning"], ["family"], ["policy"], ["group"]):
        seeds.print_table(f"By {' and '.join(by)}", figures(findings, *by))
    small = findings.filter(family="small-topics")
    if small.height:
        print(f"\nA random tutor's small topics called: {small['topics_called'].mean():.1%}")


if __name__ == "__main__":
    main()

"""Findings beside their truth, and the figures that judge them."""

import polars as pl

RANKING = ["easiest", "hardest", "target:0.75"]
NATIVE = ["uniform", "least-practised"]

_true, _verdict = pl.col("true"), pl.col("verdict")
ERROR = (pl.col("lift") - _true).abs()
HELD = _true.is_between("lift_low", "lift_high")
HALF_WIDTH = (pl.col("lift_high") - pl.col("lift_low")) / 2
WRONG = (
    ((_verdict == "higher") & (_true < 0))
    | ((_verdict == "lower") & (_true > 0))
    | ((_verdict == "same") & (_true.abs() > pl.col("same_within")))
)
FIGURES = {
    "findings": pl.len(),
    "error": ERROR.mean(),
    "held": HELD.mean(),
    "wrong": WRONG.mean(),
    "unknown": (_verdict == "unknown").mean(),
    "half-width": HALF_WIDTH.mean(),
}


def ranking_choices(result):
    """The choices whose truth the simulator cannot know without being told them."""
    return result.choices.filter(pl.col("policy").is_in(RANKING))


def beside_truth(result, truth, **labels):
    pooled = truth.filter(pl.col("topic").is_null(), pl.col("lift").is_not_null())
    true = {
        (policy, reward): lift for policy, reward, lift in pooled["policy", "reward", "lift"].rows()
    }
    kept = (
        "policy",
        "reward",
        "lift",
        "lift_low",
        "lift_high",
        "verdict",
        "same_within",
        "unsupported_share",
        "model_error",
    )
    return [
        labels | {key: one[key] for key in kept} | {"true": true[one["policy"], one["reward"]]}
        for one in result.findings
        if one["topic"] is None and (one["policy"], one["reward"]) in true
    ]


def summary(findings, *by):
    return findings.group_by(by).agg(**FIGURES).sort(by)

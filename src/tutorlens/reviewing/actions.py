"""The actions. Each restates a verdict of the command behind it, and none makes one."""

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tutorlens.auditing.result import AuditResult
from tutorlens.courses.result import Recommendation
from tutorlens.experiment.result import ExperimentResult
from tutorlens.items.result import ContentResult
from tutorlens.mastery.comparing import CompareResult
from tutorlens.mastery.fitted_rule import FittedRule
from tutorlens.mastery.fitting import FitResult, flat, status_of
from tutorlens.report.audit.advice import LEARNING, advise
from tutorlens.report.audit.wording import policy_title, pooled
from tutorlens.report.wording import counted, joined, topic_title
from tutorlens.reviewing.result import Action, Parts
from tutorlens.stats.discoveries import FALSE_SHARE
from tutorlens.words import duration

MOST_ACTIONS = 5
_LONGEST_NAME = 60
_FAULTS = "Check {} that may be broken", "question", ("miskeyed", "unanswerable", "changed")
_WASTE = (
    "Rework {} where practice is wasted",
    "topic",
    ("no_learning", "wheel_spinning", "already_known"),
)
_WEAK = "Rewrite or retire {}", "weak question", ("uninformative", "slow", "trivial")


@dataclass(frozen=True)
class Commands:
    """Spells a command for the log and the files that were written."""

    source: str
    files: Mapping[str, Path]
    seed: int

    def __call__(self, name: str, *options: str) -> str:
        seed = ["--seed", str(self.seed)] * bool(self.seed)
        return f"tutorlens {name} {self.source} {shlex.join([*options, *seed])}".strip()

    def trial(self, kind: str) -> str | None:
        path = self.files.get(kind)
        return self("experiment plan", f"--{kind}", str(path)) if path else None


def actions_of(parts: Parts, command: Commands) -> tuple[Action, ...]:
    """Their effects have no unit in common, so worth is a fixed order: what a trial measured, what
    teaches more, what marks learners wrongly, what decides for them, and what wastes their time."""
    # The audit's choice changes one question at a time, and is a rival to the whole policy.
    choosing = [*_policy(parts.recommend, command)] or [*_choice(parts.audit, command)]
    return (
        *_decision(parts.experiment, command),
        *choosing,
        *_flags(parts.content, command, *_FAULTS),
        *_rule(parts.mastery, command),
        *_flags(parts.content, command, *_WASTE),
        *_flags(parts.content, command, *_WEAK),
    )[:MOST_ACTIONS]


def _decision(result: ExperimentResult | None, command: Commands) -> Iterator[Action]:
    if result is None or result.decision.action not in ("ship", "do not ship"):
        return
    decision, failed = result.decision, sum(not one.passed for one in result.checks)
    learners = counted(sum(one["learners"] for one in result.arms), "learner")
    sure = f"Measured on {learners}, if arms were assigned at random and this is the one look."
    yield Action(
        "experiment",
        decision.action,
        decision.headline,
        " ".join(decision.sentences),
        sure + f" {counted(failed, 'check')} of fairness failed." * bool(failed),
        command("experiment analyse"),
    )


def _policy(result: Recommendation | None, command: Commands) -> Iterator[Action]:
    if result is None or (known := result.finding()).verdict != "higher":
        return
    correct, delay = result.finding(reward="correct"), result.settings["delay"]
    when = "after as many questions" if delay is None else f"{duration(delay)} later"
    harder = ", and some may leave a harder tutor" * (correct.lift_high < 0)
    options = [] if delay is None else ["--delay", f"{delay / 86_400:.10g}d"]
    yield Action(
        "recommend",
        known.verdict,
        "Try the recommended policy against today's tutor",
        f"A learner would know {known.value:.1f} of {result.course['items']:,.0f} items {when}, "
        f"against {known.deployed:.1f} today{', for the same time' * (delay is not None)}. "
        f"Accuracy in practice would go from {correct.deployed:.0%} to {correct.value:.0%}"
        f"{harder}.",
        f"The gain is {known.lift_low:.1f} to {known.lift_high:.1f} items (95% range). It is a "
        "forecast, so confirm it in a trial.",
        command.trial("policy") or command("recommend", *options, "-o", "policy.json"),
    )


def _choice(result: AuditResult | None, command: Commands) -> Iterator[Action]:
    if result is None or (policy := advise(result).recommended) is None:
        return
    own = [
        one
        for one in pooled((*result.findings, *result.sweep))
        if (one["policy"], one["verdict"]) == (policy, "higher") and one["reward"] in LEARNING
    ]
    best = min(own, key=lambda one: LEARNING.index(one["reward"]))
    yield Action(
        "audit",
        best["verdict"],
        f"Try “{policy_title(policy)}” on a random share of learners",
        best["sentence"],
        f"From {counted(best['learners'], 'learner')}, for one changed choice at a time. A whole "
        "course may differ, so confirm it in a trial.",
        command("audit", "--policy", policy),
    )


def _rule(result: CompareResult | FitResult | None, command: Commands) -> Iterator[Action]:
    if result is None or not isinstance(rule := result.rule, FittedRule):
        return
    if isinstance(result, CompareResult):
        verdict, old, new = (result.switch[key] for key in ("verdict", "current", "new"))
        name, basis = f"the best streak, {old['name']}", "It rests on the learner model."
        # A trade that misses its own error rates may pass nobody, to pass nobody wrongly.
        if not (verdict == "switch" or (verdict == "trade" and new["met"])):
            return
    else:
        verdict, old, new = "met", flat(result.rule.current), flat(result.rule.expected)
        whose = "your rule" if result.current_source == "recognised" else "the usual streak"
        name = f"{whose}, {result.rule.current_name}"
        basis = "It rests on the learner model, which too few later answers can check."
        firm = any(status_of(topic) == "met" for topic in result.rule.topics.values())
        if not (firm and new["met"] and new["false_pass_high"] < old["false_pass_low"]):
            return
    dearer = new["questions"] > old["questions"] or verdict == "trade"
    options = "--accuracy", f"{rule.standard.level:g}", "-o", "rule.json"
    yield Action(
        "mastery",
        verdict,
        f"{'Weigh' if dearer else 'Try'} the fitted mastery rule against {name}",
        f"For {rule.standard}, it takes {new['questions']:.1f} questions against "
        f"{old['questions']:.1f}, with {new['false_pass']:.0%} false passes against "
        f"{old['false_pass']:.0%}, and {new['false_hold']:.0%} false holds against "
        f"{old['false_hold']:.0%}.",
        f"Its false passes are {_between(new, 'false_pass')}, against "
        f"{_between(old, 'false_pass')} (95% ranges). {basis}",
        command.trial("rule") or command("mastery fit", *options),
    )


def _between(row: Mapping[str, Any], rate: str) -> str:
    return f"{row[rate + '_low']:.0%} to {row[rate + '_high']:.0%}"


def _flags(
    result: ContentResult | None, command: Commands, title: str, thing: str, kinds: tuple[str, ...]
) -> Iterator[Action]:
    if result is None or not (flags := [one for one in result.flags if one.kind in kinds]):
        return
    counts, first = Counter(one.kind for one in flags), flags[0]
    found = [kind for kind in kinds if counts[kind]]
    # A question with two flags costs its time once.
    hours = {(one.topic, one.item): one.hours or 0 for one in reversed(flags)}
    total = sum(hours.values())
    stake = f", with {total:,.{int(total < 10)}f} hours of learners' time at stake" * (total > 0.05)
    name = topic_title(result.log, first.topic) if first.item is None else first.item
    whole = first.item is None and result.log["topics"] == 1
    start = (
        "" if whole else f"Start with “{name[:_LONGEST_NAME]}{'…' * (len(name) > _LONGEST_NAME)}”. "
    )
    yield Action(
        "content",
        " ".join(found),
        title.format(counted(len(hours), thing)),
        "Flagged: "
        + joined([f"{counts[kind]:,} {kind.replace('_', ' ')}" for kind in found])
        + f"{stake}. {start}{first.sentence.partition('; the commonest')[0].rstrip('.')}.",
        f"About {FALSE_SHARE:.0%} of flags may be false.",
        command("content"),
    )

"""What to do, how sure that is, and what the log cannot tell. It restates verdicts, and makes none.

Only a measure of learning can speak for a policy: easy questions raise accuracy, now and when the
item returns, whatever they teach.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from tutorlens.auditing.result import AuditResult, Record
from tutorlens.auditing.stages import FIXED_ORDER
from tutorlens.auditing.verdicts import FEWEST_TO_AUDIT
from tutorlens.report.audit.wording import lift_figures, policy_title, pooled, unit_of
from tutorlens.report.blocks import Advice
from tutorlens.report.wording import clipped, counted, joined
from tutorlens.words import as_one, kind_of

LEARNING = ("gain_per_minute", "gain", "next_probe")
UNWELCOME = {
    "correct": "lower",
    "next_correct": "lower",
    "score": "lower",
    "continued": "lower",
    "log_time": "higher",
}
_MOST_REASONS = 5


def advise(result: AuditResult) -> Advice:
    advice = _from_findings(result)
    # A note that asks for an option says that the log may have been misread.
    doubts = [note for note in result.reading_notes if "add --" in note]
    first = ["First check how the log was read, since all that follows rests on it.", *doubts]
    return replace(advice, do=[" ".join(first), *advice.do]) if doubts else advice


def _from_findings(result: AuditResult) -> Advice:
    findings = pooled(result.findings)
    if not findings:
        return _without_findings(result)
    sure, cannot = list(_how_sure(result, findings)), list(_limits(result, findings))
    swept = [
        one for one in pooled(result.sweep) if one["policy"] not in result.settings["policies"]
    ]
    # Only a gain is taken from the sweep: a warning against each of its targets would be noise.
    gains = {
        one["policy"] for one in swept if one["reward"] in LEARNING and one["verdict"] == "higher"
    }
    swept = [one for one in swept if one["policy"] in gains]
    settled = [one for one in (*findings, *swept) if one["verdict"] != "unknown"]
    if result.settings["method"] == "paper":
        do = [
            "Run the audit again without --method paper before you change anything.",
            "The paper's method cannot see a tutor that reacts to a learner's history with an "
            "item, so its ranges can be narrow and wrong.",
            *(one["sentence"] for one in settled if one["reward"] == findings[0]["reward"]),
        ]
        return Advice(
            "Compare these figures with the paper, but do not act on them", do, sure, cannot
        )
    if not settled:
        do = [
            f"Change nothing on this log's word. {_nothing_settled(result)}",
            _to_settle(result, findings),
        ]
        return Advice(
            "This log cannot tell whether another choice would do better", do, sure, cannot
        )

    learning = [one for one in settled if one["reward"] in LEARNING]
    # Learners' time is what is spent, so a verdict by the minute outranks one by the question.
    by_minute = {one["policy"] for one in learning if one["reward"] == LEARNING[0]}
    learning = [
        one for one in learning if one["reward"] != "gain" or one["policy"] not in by_minute
    ]
    worse = {one["policy"]: one for one in learning if one["verdict"] == "lower"}
    better = [one for one in learning if one["verdict"] == "higher" and one["policy"] not in worse]
    better.sort(key=lambda one: (LEARNING.index(one["reward"]), -one["lift_low"]))
    warnings = list(_warnings(result, settled, better, worse))
    if not better:
        measured = any(one["reward"] in LEARNING for one in findings)
        do = [
            "Make no change on this log's word.",
            "No other way of choosing is shown to teach more, which does not prove the tutor best."
            if measured
            else "This audit has no fair measure of learning, so it recommends no change.",
            *warnings,
        ]
        # A column of the user's own may be good when high or when low: they know, and we do not.
        own = [one for one in settled if result.rewards[one["reward"]]["unit"] == "plain"]
        do += [one["sentence"] for one in own[:_MOST_REASONS]]
        headline = "Nothing here shows that another choice would teach more"
        return Advice(headline, do, sure, cannot)

    best = better[0]
    name = _quoted(best["policy"])
    own = [one for one in settled if one["policy"] == best["policy"]]
    costs = [one for one in own if one["verdict"] == UNWELCOME.get(one["reward"])]
    price = f" It would also {joined([_effect(result, one) for one in costs])}." if costs else ""
    do = [
        f"Try {name} on a random share of learners, and test both groups later.",
        _together([one["sentence"] for one in own if one is best or one["reward"] == "gain"])
        + price,
    ]
    others = dict.fromkeys(one["policy"] for one in better if one["policy"] != best["policy"])
    if others:
        do.append(f"Also worth a trial: {joined([_quoted(policy) for policy in others])}.")
    headline = f"{name} may teach more, and is worth an A/B test"
    return Advice(headline, [*do, *warnings], sure, cannot, recommended=best["policy"])


def mastery_commands(log: str) -> list[str]:
    return [
        f"tutorlens mastery compare {log} --median -o report",
        f"tutorlens mastery fit {log} --accuracy 0.8 -o rule.json",
    ]


def unknown_though_clear(finding: Record) -> bool:
    """A reader would take such a range for a verdict, and needs the reason."""
    return bool(finding["verdict"] == "unknown" and finding["lift_low"] * finding["lift_high"] > 0)


def skipped_sentences(result: AuditResult, most: int = _MOST_REASONS) -> Iterator[str]:
    by_reason: dict[str, list[Record]] = {}
    for topic in result.skipped:
        by_reason.setdefault(kind_of(topic["reason"]), []).append(topic)
    commonest = sorted(by_reason.values(), key=len, reverse=True)
    if most == 1 and len(commonest) > 1:
        rows = counted(sum(topic["rows"] for topic in result.skipped), "row")
        yield f"{len(result.skipped):,} topics ({rows}) could not be audited."
        return
    for topics in commonest[:most]:
        reason = as_one([topic["reason"] for topic in topics])
        names = joined([repr(clipped(topic["topic"])) for topic in topics], 3)
        rows = counted(sum(topic["rows"] for topic in topics), "row")
        yield f"Topic{'s' * (len(topics) > 1)} {names} ({rows}): {reason}."
    if len(by_reason) > most:
        yield f"{len(result.skipped):,} topics were not audited in all. The JSON gives each reason."


def _nothing_settled(result: AuditResult) -> str:
    """Parts of the log can have verdicts where the whole has none."""
    parts = (("topic", result.findings), ("group", pooled(result.splits)))
    settled = [
        counted(len(names), key)
        for key, findings in parts
        if (names := {one[key] for one in findings if one["verdict"] != "unknown"})
    ]
    if settled:
        return (
            f"Over the whole log there is no verdict. There are some within {joined(settled)}, "
            "but among so many comparisons a few come by chance."
        )
    if any(one["verdict"] != "unknown" for one in pooled(result.sweep)):
        return "None of these ways of choosing has a verdict."
    return "Every verdict is unknown."


def _together(sentences: Sequence[str]) -> str:
    """What a policy teaches a question and a minute, as one sentence where the rest is alike."""
    parts = [re.fullmatch(r"(.* would teach )(.*)(, counting .*)", one) for one in sentences]
    found = [one.groups() for one in parts if one]
    if len(found) < len(sentences):
        return " ".join(sentences)
    return found[0][0] + " and ".join(amount for _, amount, _ in found) + found[0][2]


def _quoted(policy: str) -> str:
    return f"“{policy_title(policy)}”"


def _without_findings(result: AuditResult) -> Advice:
    reasons = {topic["reason"] for topic in result.skipped}
    cannot = ["Whether another way of choosing questions would do better."]
    if reasons == {FIXED_ORDER}:
        return Advice(
            "The questions come in a fixed order, so there is no choice to audit",
            ["Use this log for mastery instead: it can show when a learner has answered enough."],
            ["Learners get the same items in the same order, so nothing was estimated."],
            [cannot[0] + " That takes a log in which the order varies between learners."],
            offers_mastery=True,
        )
    do = list(skipped_sentences(result)) or ["No row has a value for the rewards asked for."]
    sure = ["Nothing was estimated."]
    return Advice(
        "This log cannot be audited", do, sure, cannot, offers_mastery=FIXED_ORDER in reasons
    )


def _effect(result: AuditResult, finding: Record) -> str:
    about = result.rewards[finding["reward"]]
    size = lift_figures(result, finding)[0].lstrip("+-")
    unit = "%" if about["unit"] == "percent" else f" {unit_of(result, finding['reward'])}"
    verb = "raise" if finding["verdict"] == "higher" else "lower"
    return f"{verb} {about['label'].removesuffix(' a minute')} by {size}{unit}"


def _warnings(
    result: AuditResult,
    settled: Sequence[Record],
    better: Sequence[Record],
    worse: Mapping[str, Record],
) -> Iterator[str]:
    easier = {
        one["policy"]: one
        for one in settled
        if (one["reward"], one["verdict"]) == ("correct", "higher")
    }
    if len(worse) > 2:
        yield f"Avoid {joined([_quoted(policy) for policy in worse])}: each would lower learning."
    else:
        for policy, one in worse.items():
            lure = f"{_effect(result, easier[policy])}, but " if policy in easier else ""
            yield f"Avoid {_quoted(policy)}. It would {lure}{_effect(result, one)}."
    judged = {*worse, *(one["policy"] for one in better)}
    if rest := [one for policy, one in easier.items() if policy not in judged]:
        yield (
            f"{max(rest, key=lambda one: one['lift'])['sentence']} That alone is no reason to "
            "switch: easy questions get more right answers whatever they teach."
        )


def _to_settle(result: AuditResult, unknown: Sequence[Record]) -> str:
    """What would turn some of these findings into verdicts."""
    first = [one for one in unknown if one["reward"] == unknown[0]["reward"]]
    needs = [one["learners_needed"] for one in first if one["learners_needed"]]
    learners, label = first[0]["learners"], result.rewards[first[0]["reward"]]["label"]
    if learners >= FEWEST_TO_AUDIT or not needs:
        return str(min(first, key=lambda one: one["learners_needed"] or float("inf"))["sentence"])
    return (
        f"The evidence comes from only {counted(learners, 'learner')}, and any verdict needs "
        f"{FEWEST_TO_AUDIT}."
        + (
            f" Settling {label} for every alternative would take about {max(needs):,} learners."
            if max(needs) > FEWEST_TO_AUDIT
            else ""
        )
    )


def _how_sure(result: AuditResult, findings: Sequence[Record]) -> Iterator[str]:
    settled = [one for one in findings if one["verdict"] != "unknown"]
    rest = " The rest are unknown." if 0 < len(settled) < len(findings) else ""
    yield (
        f"The log settles {len(settled) or 'none'} of {counted(len(findings), 'comparison')} with "
        f"today's tutor, from {counted(findings[0]['learners'], 'learner')}.{rest}"
    )
    if (used := max(one["rows"] for one in findings)) < result.log["rows"]:
        yield (
            f"They rest on {used:,} of the {result.log['rows']:,} rows: the practice answers that "
            "could be audited. The other rows count only as history."
        )
    elif used > result.log["rows"]:
        yield f"They rest on {used:,} answers, since an answer counts once in each of its topics."
    if any(map(unknown_though_clear, findings)):
        yield "A range marked * leaves out zero and is still no verdict. Its chart says why."
    if result.settings["method"] == "paper":
        yield "Each range is a 95% interval, which allows for chance and not for a wrong model."
        yield from filter(None, [result.assumption])
    else:
        opening = f"{result.assumption} If so, the" if result.assumption else "The"
        yield (
            f"{opening} true figure should lie in its range 19 times in 20. Ranges are wider for "
            "questions that the tutor rarely asks."
        )
    if any(one["reward"].startswith("gain") for one in settled):
        yield (
            "Lasting learning counts the items still known after a delay. It comes from a model "
            "of memory fitted to this log (the knowledge model), not from a test."
        )
    if any((topic.get("drift") or {}).get("changed") for topic in result.topics):
        yield "The tutor seems to have changed during the log, and these findings mix both."


def _limits(result: AuditResult, findings: Sequence[Record]) -> Iterator[str]:
    horizon = result.settings["horizon"]
    changed = "one question" if horizon == 1 else f"up to {horizon} questions in a row"
    yield (
        "What a whole session under another way of choosing would do. Each figure is for "
        f"changing {changed}, after the history as logged."
    )
    learning = [one for one in findings if one["reward"] in LEARNING]
    if not learning:
        yield "Whether anyone would learn more. No fair measure of that was audited."
    elif all(one["verdict"] == "unknown" for one in learning):
        reason = learning[0]["reason"] if learning[0]["learners"] >= FEWEST_TO_AUDIT else ""
        yield f"Whether any alternative would change learning. {reason}".strip()
    else:
        known = {one["policy"] for one in learning if one["verdict"] != "unknown"}
        unknown = dict.fromkeys(one["policy"] for one in learning if one["policy"] not in known)
        if unknown:
            yield f"What {joined([_quoted(policy) for policy in unknown])} would do to learning."
    if result.skipped:
        yield f"Anything about the {counted(len(result.skipped), 'topic')} left out of the audit."

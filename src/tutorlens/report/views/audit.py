"""An audit for the terminal: the answer, then what it rests on."""

from collections.abc import Iterator, Sequence
from typing import Any

from tutorlens.auditing.result import AuditResult, Record
from tutorlens.auditing.sentences import figure, in_unit
from tutorlens.report.blocks import Block, Heading, Table

_MOST_TOPICS = 12
_UNIT_NAMES = {"points": "points", "percent": "% change", "items": "items a question", "plain": ""}


def blocks(result: AuditResult) -> Iterator[Block]:
    yield what_was_read(result)
    pooled = _pooled(result.findings)
    if pooled:
        yield Heading(
            "Findings" + (" (the paper's method)" if result.settings["method"] == "paper" else "")
        )
        yield lift_table(result, pooled)
        yield from result.disagreements
        yield from _leading_sentences(pooled)
    if len(result.topics) > 1:
        yield Heading("By topic")
        shown = {topic["topic"] for topic in result.topics[:_MOST_TOPICS]}
        yield from verdict_grids(
            result, [one for one in result.findings if one["topic"] in shown], "topic"
        )
        if len(result.topics) > _MOST_TOPICS:
            yield f"These are the {_MOST_TOPICS} largest topics. -o DIR or --json gives them all."
    if result.splits:
        yield Heading(f"By {result.settings['by']}")
        yield from verdict_grids(result, _pooled(result.splits), "group")
    if result.sweep:
        yield Heading("Each reward against target success")
        yield lift_table(result, _pooled(result.sweep))
    if result.horizons:
        yield Heading("Effective learners as the horizon grows")
        yield horizon_table(result)
    if result.arms:
        yield Heading("Arms, as a plain A/B test by learner")
        yield arm_table(result)
    if result.topics:
        yield Heading("Checks")
        yield from check_tables(result, result.topics[:_MOST_TOPICS])
    if result.skipped:
        yield Heading("Not audited")
        yield from skipped_sentences(result)
    if result.notes or result.reading_notes:
        yield Heading("Notes")
        yield from (*result.notes, *result.reading_notes)


def what_was_read(result: AuditResult) -> str:
    log = result.log
    dropped = "; ".join(f"{count:,} {reason}" for reason, count in log["dropped"].items())
    return (
        f"Read {log['rows']:,} rows: {log['learners']:,} learner(s), {log['items']:,} item(s), "
        f"{log['topics']:,} topic(s)." + (f" Rows left out: {dropped}." if dropped else "")
    )


def lift_text(
    result: AuditResult, finding: Record, keys: Sequence[str] = ("lift", "lift_low", "lift_high")
) -> str:
    unit = result.rewards[finding["reward"]]["unit"]
    if any(finding[key] is None for key in keys):
        return "-"
    lift, low, high = (figure(in_unit(finding[key], unit), unit, "+") for key in keys)
    return f"{lift} ({low} to {high})"


def reward_title(result: AuditResult, reward: str) -> str:
    unit = _UNIT_NAMES[result.rewards[reward]["unit"]]
    return f"{reward}, {unit}" if unit else reward


def lift_table(result: AuditResult, findings: Sequence[Record]) -> Table:
    rewards = list(result.rewards)
    ordered = sorted(findings, key=lambda finding: rewards.index(finding["reward"]))
    rows = [
        [
            reward_title(result, one["reward"])
            if place == 0 or ordered[place - 1]["reward"] != one["reward"]
            else "",
            one["policy"],
            one["verdict"],
            lift_text(result, one),
            f"{one['unsupported_share']:.0%}",
        ]
        for place, one in enumerate(ordered)
    ]
    return Table(["Reward", "Policy", "Verdict", "Lift (range)", "Unsupported"], rows, labels=3)


def verdict_grids(result: AuditResult, findings: Sequence[Record], key: str) -> Iterator[Table]:
    """For each reward, a row for each topic or group and a column for each policy."""
    policies = result.settings["policies"]
    for reward, about in result.rewards.items():
        cells = {
            (
                one[key],
                one["policy"],
            ): f"{figure(in_unit(one['lift'], about['unit']), about['unit'], '+')} {one['verdict']}"
            for one in findings
            if one["reward"] == reward
        }
        names = dict.fromkeys(name for name, _ in cells)
        if names:
            rows = [[name, *(cells[name, policy] for policy in policies)] for name in names]
            yield Table([reward_title(result, reward), *policies], rows)


def horizon_table(result: AuditResult) -> Table:
    sizes = {
        (one["policy"], one["horizon"]): one["ess_learners"] for one in _pooled(result.horizons)
    }
    steps = range(1, result.settings["horizon"] + 1)
    rows = [
        [policy, *(f"{sizes[policy, step]:,.0f}" for step in steps)]
        for policy in result.settings["policies"]
    ]
    return Table(["Policy", *(f"H = {step}" for step in steps)], rows)


def arm_table(result: AuditResult) -> Table:
    rewards = list(result.rewards)
    arms = sorted(_pooled(result.arms), key=lambda one: rewards.index(one["reward"]))
    keys = ("difference", "difference_low", "difference_high")
    rows = [
        [
            reward_title(result, one["reward"]) if one["arm"] == one["against"] else "",
            one["arm"],
            f"{one['learners']:,}",
            number(one["value"]),
            "" if one["arm"] == one["against"] else lift_text(result, one, keys),
        ]
        for one in arms
    ]
    return Table(["Reward", "Arm", "Learners", "Mean", "Against the first (95%)"], rows, labels=2)


def check_tables(result: AuditResult, topics: Sequence[Record]) -> Iterator[Block]:
    def by_topic(model: str, columns: dict[str, str]) -> Table:
        rows = [
            [topic["topic"], *(number(topic[model].get(key)) for key in columns)]
            for topic in topics
        ]
        return Table([model.replace("_", " ").capitalize(), *columns.values()], rows)

    choice = {"log_loss": "Log-loss", "top1": "Top-1", "ece": "Calibration error"}
    if result.settings["method"] == "paper":
        yield by_topic(
            "choice_model",
            choice | {"mean_propensity": "Mean propensity", "min_propensity": "Least"},
        )
        yield by_topic(
            "reward_models", {"auc": "AUC", "log_loss": "Log-loss", "rmse": "RMSE", "r2": "R²"}
        )
    else:
        yield by_topic("choice_model", choice | {"chance_log_loss": "Log-loss of chance"})
        rows = [
            [
                topic["topic"],
                *map(
                    number,
                    (model["log_loss"], model["ece"], own.get("modelled"), own.get("logged")),
                ),
            ]
            for topic in topics
            for model, own in [
                (topic["outcome_model"], topic["deployed_recovered"].get("correct", {}))
            ]
        ]
        yield Table(
            [
                "Outcome model",
                "Log-loss",
                "Calibration error",
                "Tutor's accuracy, modelled",
                "Logged",
            ],
            rows,
        )
    first = [
        one for one in _pooled(result.findings) if one["reward"] == result.findings[0]["reward"]
    ]
    rows = [
        [
            one["policy"],
            number(one["mean_weight"], 2),
            f"{one['ess_learners']:,.0f}",
            number(one["model_error"]),
            "-" if one["hidden_influence"] is None else f"{one['hidden_influence']:.2f}x the odds",
        ]
        for one in first
    ]
    if rows:
        columns = [
            "Mean weight",
            "Effective learners",
            "Model error allowed",
            "Hidden influence to overturn",
        ]
        yield Table([f"Policy, on {first[0]['reward']}", *columns], rows)
    rows = [
        [
            topic["topic"],
            arm["arm"],
            number(arm["actual"]),
            f"{arm['estimate']:.3f} ({arm['low']:.3f} to {arm['high']:.3f})",
        ]
        for topic in topics
        for arm in topic.get("arms_from_the_others", ())
    ]
    if rows:
        yield Table(["Topic", "Arm", "Accuracy", "Estimated from the other arms"], rows, labels=2)
    yield from _return_table(result, topics)


def _return_table(result: AuditResult, topics: Sequence[Record]) -> Iterator[Table]:
    rates = {
        (one["topic"], one["policy"]): one["return_rate"]
        for one in result.findings
        if one["reward"] == "next_correct"
    }
    policies, rows = result.settings["policies"], []
    for topic in topics:
        if returns := topic.get("returns"):
            waits = returns["answers_until_return"]
            cells = [(returns["rate"], returns["usual_answers"])]
            cells += [(rates[topic["topic"], policy], waits[policy]) for policy in policies]
            rows.append(
                [topic["topic"], *(f"{rate:.0%}, {number(wait, 0)}" for rate, wait in cells)]
            )
    if rows:
        yield Table(["Items that return, and answers until then", "deployed", *policies], rows)


def skipped_sentences(result: AuditResult) -> Iterator[str]:
    by_reason: dict[str, list[Record]] = {}
    for topic in result.skipped:
        by_reason.setdefault(topic["reason"], []).append(topic)
    for reason, topics in list(by_reason.items())[:_MOST_TOPICS]:
        more = f" and {len(topics) - 3:,} more" if len(topics) > 3 else ""
        names = ", ".join(repr(topic["topic"]) for topic in topics[:3])
        yield f"Topic {names}{more} ({sum(topic['rows'] for topic in topics):,} rows): {reason}."
    if len(by_reason) > _MOST_TOPICS:
        yield f"{len(result.skipped):,} topics were not audited in all. --json gives each reason."


def number(value: Any, decimals: int = 3) -> str:
    return "-" if value is None else f"{value:,.{decimals}f}"


def _pooled(records: Sequence[Record]) -> list[Record]:
    return [record for record in records if record["topic"] is None]


def _leading_sentences(pooled: Sequence[Record]) -> Iterator[str]:
    """The findings on the first reward and on learning, with each reason for `unknown` once."""
    said: set[str] = set()
    for one in pooled:
        leading = one["reward"] == pooled[0]["reward"]
        if one["reason"] in said:
            continue
        if leading or (one["reward"] == "gain"):
            yield one["sentence"]
            said |= {one["reason"]} - {None}

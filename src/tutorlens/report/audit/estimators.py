"""The audit paper's results: its main table, and its figures of estimators, clips and groups."""

from collections.abc import Iterator, Mapping, Sequence

from tutorlens.auditing.result import AuditResult, Record
from tutorlens.auditing.tally import EXPERT_FROM, NOVICE_BELOW
from tutorlens.report import plots
from tutorlens.report.audit.checks import MOST_ROWS
from tutorlens.report.audit.lifts import first_series
from tutorlens.report.audit.wording import policy_title, reward_title
from tutorlens.report.blocks import (
    Block,
    Charts,
    Folded,
    Heading,
    Plot,
    Range,
    RangeChart,
    Section,
    Table,
    long_table,
    shared_axis,
)
from tutorlens.report.plots import MOST_PLOTTED
from tutorlens.report.wording import interval_text, number

_ESTIMATORS = {
    ("dm", None): "Direct method",
    ("ips", None): "IPS",
    ("snips", None): "SNIPS",
    ("dr", None): "DR",
    ("clipped_dr", 10): "Clipped DR, 10",
    ("switch_dr", 10): "Switch-DR, 10",
}
# The default method's weights have no floor, so unclipped DR can be far off any scale.
_LEADING = {
    "paper": (("dr", None), "doubly robust"),
    "default": (("clipped_dr", 20), "doubly robust with weights clipped at 20"),
}
_STEADY = ("Direct method", "SNIPS", "Clipped DR, 10", "Switch-DR, 10")
_GROUPS = {"novice": "Novices", "expert": "Experts"}
_UNITS = {"correct": "Share of right answers", "log_time": "ln(1 + milliseconds)"}
_ENDS = ("value", "low", "high")


def estimators(result: AuditResult) -> Iterator[Section]:
    names = [topic["topic"] for topic in result.topics[:MOST_ROWS]]
    estimates: dict[tuple[str, str], list[Record]] = {}
    for one in result.estimates:
        estimates.setdefault((one["topic"], one["reward"]), []).append(one)
    estimated = [reward for reward in result.rewards if any(own == reward for _, own in estimates)]
    rewards = [reward for reward in estimated if reward in _UNITS] or estimated[:1]
    if not rewards:
        return
    today = {(one["topic"], one["reward"]): one["deployed"] for one in result.findings}
    plotted = {name: estimates.get((name, rewards[0]), []) for name in names[:MOST_PLOTTED]}
    parts: list[Block] = [
        "For readers who know off-policy evaluation. These 95% intervals allow for chance alone, "
        "not for choices that the tutor never makes, so they can be narrow and wrong."
    ]
    leading, named = _LEADING[result.settings["method"]]
    main = {
        key: [one for one in own if (one["estimator"], one["clip"]) == leading]
        for key, own in estimates.items()
    }
    for reward in rewards:
        title = f"{reward_title(result, reward)}, {named} (the paper's main table)"
        parts += [Heading(title), long_table(_main_table(names, reward, main, today))]
    parts += [
        Heading("Do the estimators agree?"),
        "The upright line is today's tutor. IPS and DR can leave the scale (an arrow) when a few "
        "rows carry large weights. The paper's Switch-DR is named clipped DR here.",
    ]
    for reward in rewards:
        for name in plotted:
            if own := estimates.get((name, reward)):
                charts = _agreement(own, today.get((name, reward)))
                title = f"{reward_title(result, reward)}, {name}"
                first = (name, reward) == (names[0], rewards[0])
                parts.append(charts if first else Folded(title, [charts]))
    parts += [
        Heading("Effective sample size against the clip"),
        "The share of rows that still count once they are weighted, as weights are capped.",
        Charts([_sizes(name, own) for name, own in plotted.items() if own], small=True),
    ]
    groups = [
        chart for name in plotted for chart in _groups(name, main.get((name, rewards[0]), []))
    ]
    if groups:
        parts += [
            Heading("Novices and experts"),
            f"{reward_title(result, rewards[0])}, {named}. A novice has given under "
            f"{NOVICE_BELOW} answers in the topic, and an expert {EXPERT_FROM} or more.",
            Charts(groups[:2]),
            *([Folded("More topics", [Charts(groups[2:])])] if groups[2:] else []),
        ]
    if len(names) > MOST_PLOTTED:
        parts.append("The charts show the largest topics. The table of estimates has them all.")
    yield Section("Estimators", "Every estimator, as in the audit paper", parts)


def _range(label: str, estimate: Record) -> Range:
    numbers = [estimate["value"] if estimate[key] is None else estimate[key] for key in _ENDS]
    return Range(label, numbers, [number(estimate[key]) for key in _ENDS])


def _main_table(
    names: Sequence[str],
    reward: str,
    estimates: Mapping[tuple[str, str], Sequence[Record]],
    today: Mapping[tuple[str, str], float],
) -> Table:
    rows = []
    for name in names:
        deployed = today.get((name, reward))
        own = estimates.get((name, reward), ())
        own = [one for one in own if one["group"] == "all"]
        rows += [
            [
                "" if place else name,
                policy_title(one["policy"]),
                "" if place else number(deployed),
                interval_text(*(one[key] for key in _ENDS)),
                "-" if deployed is None else f"{one['value'] - deployed:+.3f}",
            ]
            for place, one in enumerate(own)
        ]
    return Table(["Topic", "Policy", "Deployed", "DR (95%)", "Difference"], rows, labels=2)


def _agreement(estimates: Sequence[Record], today: float | None) -> Charts:
    groups: dict[str, list[Range]] = {}
    for one in estimates:
        label = _ESTIMATORS.get((one["estimator"], one["clip"]))
        if label and one["group"] == "all":
            groups.setdefault(one["policy"], []).append(_range(label, one))
    # One wild estimate would squeeze the rest into a point.
    tame = [[row for row in rows if row.label in _STEADY] for rows in groups.values()]
    axis, unit = shared_axis(tame, today), _unit(estimates[0])
    shown = list(groups.items())[: plots.MOST_SERIES]
    topic = estimates[0]["topic"]
    return Charts(
        [
            RangeChart(f"{policy_title(name)}, {topic}", unit, rows, axis, today)
            for name, rows in shown
        ]
    )


def _unit(estimate: Record) -> str:
    return _UNITS.get(estimate["reward"], f"Mean of {estimate['reward']}")


def _sizes(topic: str, estimates: Sequence[Record]) -> Plot:
    own = [one for one in estimates if (one["group"], one["estimator"]) == ("all", "ips")]
    policies = list(dict.fromkeys(one["policy"] for one in own))
    rows = [
        {
            "series": policy_title(one["policy"]),
            "x": "None" if one["clip"] is None else f"{one['clip']:g}",
            "y": one["ess"] / one["rows"],
        }
        for one in own
        if one["policy"] in policies[: plots.MOST_SERIES]
    ]
    y = plots.axis("y", "ESS / rows", "~%")
    spec = plots.lines(rows, plots.steps("Largest weight allowed"), y, small=True)
    return Plot(topic + first_series(len(policies)), spec)


def _groups(topic: str, estimates: Sequence[Record]) -> Iterator[RangeChart]:
    own = [one for one in estimates if one["group"] in _GROUPS]
    if not own:
        return
    groups = {
        title: [_range(policy_title(one["policy"]), one) for one in own if one["group"] == group]
        for group, title in _GROUPS.items()
    }
    axis = shared_axis(list(groups.values()), None)
    for title, rows in groups.items():
        if rows:
            yield RangeChart(f"{title}, {topic}", _unit(own[0]), rows, axis, None)

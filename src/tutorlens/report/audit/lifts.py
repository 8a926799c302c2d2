"""The audit's findings as charts: by policy, by topic, and against each other or the truth."""

from collections.abc import Iterator, Mapping, Sequence

from tutorlens.auditing.result import AuditResult, Record
from tutorlens.report import plots
from tutorlens.report.audit.advice import LEARNING, UNWELCOME, unknown_though_clear
from tutorlens.report.audit.wording import (
    DIFFERENCE,
    LIFT,
    lift_figures,
    lift_numbers,
    policy_title,
    pooled,
    reward_title,
    unit_of,
)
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
    shared_axis,
)
from tutorlens.report.views.experiment import arm_blocks
from tutorlens.report.wording import interval_text, number

_MOST_LINES = 2400
"""Of the charts by topic. It keeps the page small, and the CSV file has the rest."""
_MEANINGS = {
    "correct": "The share of questions answered rightly.",
    "log_time": "How long an answer typically takes.",
    "score": "Credit for a right answer, falling to none at the time limit.",
    "next_correct": "The share right the next time that the item is asked. It favours easy items.",
    "gain": "How many more items a learner knows after a delay, thanks to one question, by a "
    "model of memory.",
    "gain_per_minute": "The same, for each minute of the learner's time.",
    "next_probe": "The share right on the learner's next randomly drawn question.",
    "continued": "The share of questions after which the learner answers another in that sitting.",
}
_WAYS = {
    "uniform": "Any item that the learner could have been given, with equal chances.",
    "least-practised": "An item that this learner has answered least often.",
    "easiest": "The item that this learner is likeliest to get right.",
    "hardest": "The item that this learner is least likely to get right.",
    "target": "The item whose chance of a right answer is nearest to that share.",
}
_METHODS = {"default": "", "paper": ", by the paper's method"}


def lift_range(
    result: AuditResult,
    record: Record,
    label: str,
    keys: Sequence[str] = LIFT,
    truth: float | None = None,
) -> Range:
    numbers, figures = lift_numbers(result, record, keys), lift_figures(result, record, keys)
    verdict = record.get("verdict", "")
    doubt = record["reason"] if verdict and keys == LIFT and unknown_though_clear(record) else ""
    return Range(label, numbers, figures, verdict, truth, doubt)


def _better(reward: str) -> str | None:
    """Only its owner knows which way is better for a column of their own."""
    worse = "lower" if reward in LEARNING else UNWELCOME.get(reward)
    return {"lower": "higher", "higher": "lower"}.get(worse or "")


def by_reward(result: AuditResult, records: Sequence[Record]) -> Iterator[tuple[str, list[Record]]]:
    """Accuracy, then learning, then the rest."""
    leading = ("correct", *LEARNING)
    for reward in sorted(result.rewards, key=lambda name: name not in leading):
        if own := [one for one in records if one["reward"] == reward]:
            yield reward, own


def overall(result: AuditResult) -> Section:
    findings, charts = pooled(result.findings), []
    for reward, own in by_reward(result, findings):
        rows = [lift_range(result, one, policy_title(one["policy"])) for one in own]
        title = reward_title(result, reward)
        if result.rewards[reward]["unit"] == "points":
            title += f" (today {own[0]['deployed']:.1%})"
        unit = _against_today(result, reward)
        charts.append(RangeChart(title, unit, rows, shared_axis([rows]), better=_better(reward)))
    ways = [
        [policy_title(policy), f"{_WAYS.get(policy.partition(':')[0], 'Your own.')} ({policy})"]
        for policy in result.settings["policies"]
    ]
    outcomes = [
        [reward_title(result, reward), f"{_MEANINGS.get(reward, 'Your own column.')} ({reward})"]
        for reward in result.rewards
    ]
    words: list[Block] = [
        Table(["Way of choosing (policy)", "What it asks next"], ways, labels=2),
        Table(["Outcome (reward)", "What it measures"], outcomes, labels=2),
        "A lift is the change from today's tutor, and a point is one right answer in a hundred. "
        "The verdict is same where the whole range is close to zero, higher or lower where the "
        "range leaves out zero, and unknown where it does not or the evidence is too thin.",
    ]
    sentences: list[Block] = []
    for reward, own in by_reward(result, findings):
        sentences += [Heading(reward_title(result, reward)), *(one["sentence"] for one in own)]
    parts: list[Block] = [
        "The dot is the best estimate, the bar is its range, and the upright line is today's "
        "tutor. Green is better on that measure and red is worse; a hollow grey dot means that the "
        "log cannot tell.",
        Charts(charts),
        Folded("What the names mean", words),
        Folded("Each finding in words, with what would settle the unknown ones", sentences),
    ]
    return Section("Findings", "What other ways of choosing would change", parts)


def by_topic(result: AuditResult) -> Iterator[Section]:
    if len(result.topics) < 2:
        return
    most = _MOST_LINES // (len(result.rewards) * len(result.settings["policies"]))
    shown = {topic["topic"] for topic in result.topics[: min(most, 100)]}
    findings = [one for one in result.findings if one["topic"] in shown]
    opening = "The largest topic comes first. Each has fewer learners than the whole log, so its "
    opening += "ranges are wider, and among many verdicts a few will be wrong by chance."
    if len(shown) < len(result.topics):
        opening += f" These are the {len(shown)} largest of {len(result.topics):,}; the table of "
        opening += "findings beside this file has them all."
    yield Section("Topics", "Topic by topic", [opening, *_apart(result, findings, "topic")])


def by_split(result: AuditResult) -> Iterator[Section]:
    if splits := pooled(result.splits):
        by = result.settings["by"]
        opening = f"The same comparisons within each value of {by}, over all topics."
        yield Section("Groups", f"Split by {by}", [opening, *_apart(result, splits, "group")])


def _apart(result: AuditResult, findings: Sequence[Record], key: str) -> Iterator[Block]:
    """For each reward, a chart for each policy on one scale. Only a short first one is open."""
    for place, (reward, own) in enumerate(by_reward(result, findings)):
        groups: dict[str, list[Range]] = {}
        for one in own:
            groups.setdefault(one["policy"], []).append(lift_range(result, one, one[key]))
        axis, title = shared_axis(list(groups.values())), reward_title(result, reward)
        unit = _against_today(result, reward)
        charts = [
            RangeChart(policy_title(name), unit, rows, axis, better=_better(reward))
            for name, rows in groups.items()
        ]
        if place > 0:
            yield Folded(title, [Charts(charts)])
        elif len(own) <= 60:
            yield from (Heading(title), Charts(charts))
        else:
            yield from (
                Heading(title),
                _tally(own, key),
                Folded(f"{title}: show each {key}", [Charts(charts)]),
            )


def _tally(findings: Sequence[Record], key: str) -> Table:
    verdicts = ("higher", "lower", "same", "unknown")
    found: dict[str, list[str]] = {}
    for one in findings:
        found.setdefault(one["policy"], []).append(one["verdict"])
    rows = [
        [policy_title(policy), *(str(own.count(verdict)) for verdict in verdicts)]
        for policy, own in found.items()
    ]
    return Table([f"Number of {key}s", *(verdict.title() for verdict in verdicts)], rows)


def trade_off(result: AuditResult) -> Iterator[Section]:
    findings = dict(by_reward(result, pooled(result.findings)))
    learning = [name for name in LEARNING if name in findings]
    parts: list[Block] = [
        "Easier questions raise accuracy, and need not raise learning. This audit lacks a fair "
        "measure of one of the two, so it cannot show how they trade off."
    ]
    if learning and "correct" in findings:
        charts = [_crosses(result, findings["correct"], findings[name]) for name in learning[:2]]
        parts = [
            "Further right, more answers are right; further up, the measure of learning is higher. "
            "Today's tutor is where the two grey lines cross, and each mark's arms are its ranges.",
            *result.disagreements,
            Charts(charts),
        ]
    if result.sweep:
        parts += [
            Heading("How easy should questions be?"),
            "The change from today's tutor if it aimed for each share of right answers. The band "
            "is the range: where it covers the grey line, the log shows no difference.",
            Charts(list(_sweeps(result)), small=True),
        ]
    yield Section("Accuracy and learning", "Accuracy against learning", parts)


def _crosses(result: AuditResult, accuracy: Sequence[Record], learning: Sequence[Record]) -> Plot:
    rows = [
        {"series": policy_title(across["policy"])}
        | dict(zip(("x", "x_low", "x_high"), lift_numbers(result, across), strict=True))
        | dict(zip(("y", "y_low", "y_high"), lift_numbers(result, upward), strict=True))
        for across, upward in zip(accuracy, learning, strict=True)
    ]
    reward = learning[0]["reward"]
    x = plots.axis("x", "Change in accuracy (points)")
    y = plots.axis("y", f"Change ({unit_of(result, reward)})")
    title = reward_title(result, reward) + first_series(len(rows))
    return Plot(title, plots.crosses(rows[: plots.MOST_SERIES], x, y))


def first_series(policies: int) -> str:
    return f" (the first {plots.MOST_SERIES} policies)" if policies > plots.MOST_SERIES else ""


def _sweeps(result: AuditResult) -> Iterator[Plot]:
    x = plots.axis("x", "Share of right answers aimed for", ".0%", scale={"zero": False})
    for reward, own in by_reward(result, pooled(result.sweep)):
        rows = [
            {"x": one["target"]}
            | dict(zip(("y", "low", "high"), lift_numbers(result, one), strict=True))
            for one in own
        ]
        y = plots.axis("y", unit_of(result, reward).capitalize() or "Change")
        yield Plot(reward_title(result, reward), plots.lines(rows, x, y, level=0, small=True))


def horizons(result: AuditResult) -> Iterator[Section]:
    records = [one for one in pooled(result.horizons) if one["estimator"] == "sequential_dr"]
    if not records:
        return
    reward, own = next(by_reward(result, records))
    policies = result.settings["policies"]
    own.sort(key=lambda one: (policies.index(one["policy"]), one["horizon"]))
    points = [
        {"series": policy_title(one["policy"]), "x": one["horizon"], "y": one["ess_learners"]}
        for one in own
        if one["policy"] in policies[: plots.MOST_SERIES]
    ]
    spec = plots.lines(
        points, plots.steps("Answers in a row"), plots.axis("y", "Effective learners")
    )
    rows = [
        [
            policy_title(one["policy"]),
            str(one["horizon"]),
            number(one["ess_learners"], ",.0f"),
            interval_text(one["value"], one["low"], one["high"]),
        ]
        for one in own
    ]
    columns = ["Policy", "Answers", "Effective learners", f"{reward_title(result, reward)} (95%)"]
    wild = "With few effective learners these can be far off the scale. Go by the findings above."
    parts: list[Block] = [
        "The longer a policy is followed, the less often the tutor happened to do the same, and "
        "the less evidence is left.",
        Charts([Plot("Evidence left" + first_series(len(policies)), spec)]),
        Folded("Sequential doubly robust estimates", [wild, Table(columns, rows)]),
    ]
    yield Section("Longer runs", "Following a policy for longer", parts)


def arms(result: AuditResult) -> Iterator[Section]:
    charts, records = [], pooled(result.arms)
    for reward, own in by_reward(result, records):
        rows = [
            lift_range(result, one, one["arm"], DIFFERENCE)
            for one in own
            if one["arm"] != one["against"] and None not in (one[key] for key in DIFFERENCE)
        ]
        if rows:
            unit = f"{unit_of(result, reward) or 'Change'} against {own[0]['against']}"
            title = reward_title(result, reward)
            charts.append(RangeChart(title, _sentence_case(unit), rows, shared_axis([rows])))
    parts = list(arm_blocks(result.arms))
    if charts:
        parts += [Heading("During practice"), Charts(charts)]
    if parts:
        yield Section("Arms", "The experiment in this log", parts)


def _against_today(result: AuditResult, reward: str) -> str:
    return _sentence_case(f"{unit_of(result, reward) or 'change'} against today's tutor")


def _sentence_case(text: str) -> str:
    return text[0].upper() + text[1:]


def truths(results: Mapping[str, AuditResult], records: Sequence[Record]) -> Section:
    """`records` are findings with their `method` and `true_lift`; `results` are by method."""
    charts = []
    for method, result in results.items():
        for reward, own in by_reward(result, [one for one in records if one["method"] == method]):
            rows = [
                lift_range(result, one, policy_title(one["policy"]), truth=truth)
                for one in own
                for truth in lift_numbers(result, one, ["true_lift"])
            ]
            title = reward_title(result, reward) + _METHODS[method]
            unit = f"{unit_of(result, reward).capitalize()} against today's tutor"
            charts.append(
                RangeChart(title, unit, rows, shared_axis([rows]), better=_better(reward))
            )
    opening = (
        "This log is simulated, so the truth is known: it is the black tick. The dot is the "
        "audit's estimate from the log alone, and the bar is its range."
    )
    return Section("The truth", "Each estimate beside its truth", [opening, Charts(charts)])

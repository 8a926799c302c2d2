"""What `mastery compare` shows, and its report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.exploring import Description
from tutorlens.mastery.comparison.labels import SOURCES
from tutorlens.mastery.comparison.result import CompareResult, Row
from tutorlens.mastery.rates import error_interval
from tutorlens.mastery.settings import USUAL_MARGIN
from tutorlens.report import plots
from tutorlens.report.about_log import log_arguments
from tutorlens.report.blocks import (
    Advice,
    Block,
    Charts,
    Folded,
    Heading,
    Page,
    Plot,
    Section,
    Table,
)

REPORT = "mastery"
RULE_NAMES = {
    "default": "Default rule",
    "sprt": "Sequential test",
    "bkt": "Knowledge tracing",
    "moving_average": "Moving average",
    "streak": "N in a row",
    "paper": "The paper's rule",
    "pass_everyone": "Pass everyone",
    "hold_everyone": "Hold everyone",
}
_WORTHWHILE = 0.8
"""A rule is worth a change if it needs at most this share of the best streak's questions."""
_RULES = {
    "default": "Weighs each answer by the item's difficulty and the time taken, and stops when "
    "mastery is likely or unlikely enough. It is what tutorlens mastery fit makes.",
    "sprt": "Adds up evidence for and against, with all items alike, and stops at either bound.",
    "bkt": "Passes a learner once the chance that they have learned the skill is high enough.",
    "moving_average": "Passes a learner once an average of their recent answers is high enough.",
    "streak": "Passes a learner after so many right answers in a row.",
    "paper": "The mastery paper's rule, which stops when more answers are not worth their cost.",
}


def _number(value: float | None, missing: str = "-") -> str:
    return missing if value is None else f"{value:.1f}"


def blocks(result: CompareResult) -> Iterator[Block]:
    protocol, streak = result.protocol, result.best_streak
    yield Heading(f"Mastery rules compared, for {result.standard}")
    yield from (f"Warning: {warning}" for warning in result.warnings)
    yield headline(result)
    yield Table(
        [
            "Rule",
            "Questions to match it",
            "Error at 3-15 questions",
            "Lowest error",
            "At questions",
        ],
        [
            [
                RULE_NAMES[row["rule"]],
                _number(row["questions_at_streak_error"], "never"),
                f"{row['error_at_3_to_15_questions']:.1%}",
                f"{row['lowest_error']:.1%}",
                _number(row["questions_at_lowest_error"]),
            ]
            if row["rule"] != "streak"
            else [
                RULE_NAMES["streak"],
                _number(streak["questions"]),
                f"{row['error_at_3_to_15_questions']:.1%}",
                f"{streak['error']:.1%}",
                _number(streak["questions"]),
            ]
            for row in result.summary
        ]
        + [
            [RULE_NAMES[row["rule"]], "-", "-", f"{row['error']:.1%}", _number(row["questions"])]
            for row in result.references
        ],
    )
    yield (
        f"Rules saw the first {protocol['max_questions']} answers of {protocol['learners']:,} "
        f"learners, were tuned on others, and were judged by {SOURCES[protocol['labels']]}: "
        f"{protocol['below']:,} were below the margin and {protocol['above']:,} above. "
        "Error is the "
        "mean of false passes and false holds. Those labels are noisy, so every rule's error is "
        "higher here than against learners' true levels. --json lists every setting tried."
    )
    yield from median_for_fit(result)
    if result.switch:
        yield from switch_blocks(result.switch, protocol["max_questions"])
    yield from result.notes


def fit_options(result: CompareResult) -> str:
    standard = result.standard_for_fit
    level = f"--accuracy {standard.level:.3g}"
    if standard.time_limit is not None:
        level = f"--time-limit {standard.time_limit:g} --score {standard.level:.3g}"
    return level if standard.margin == USUAL_MARGIN else f"{level} --margin {standard.margin:g}"


def median_for_fit(result: CompareResult) -> Iterator[str]:
    if str(result.standard_for_fit) != str(result.standard):
        yield (
            f"The standard here is the median of the {SOURCES[result.protocol['labels']]}. "
            "`mastery fit` measures over all of a topic's items, so to put its standard at the "
            f"median learner give it {fit_options(result)}"
        )


def headline(result: CompareResult) -> str:
    streak = result.best_streak
    ours = next(row for row in result.summary if row["rule"] == "default")
    needed = ours["questions_at_streak_error"]
    return (
        f"The best streak, {streak['setting']}, has {streak['error']:.1%} error and takes "
        f"{streak['questions']:.1f} questions on average. "
    ) + (
        f"The default rule does not match that here: its lowest is {ours['lowest_error']:.1%}."
        if needed is None
        else f"The default rule matches that error with {needed:.1f}."
    )


def switch_blocks(switch: Row, horizon: int) -> Iterator[Block]:
    rules = [one for one in (switch["current"], switch["new"]) if one]
    yield Heading("Switching from " * (len(rules) - 1) + " to ".join(one["name"] for one in rules))
    if switch["change"]:
        yield _what_changes(switch)
    rows = [
        ["False passes", *(_rate(one, "false_pass") for one in rules)],
        ["False holds", *(_rate(one, "false_hold") for one in rules)],
        ["Learners passed", *(f"{one['passed']['share']:.0%}" for one in rules)],
    ]
    for measure in ("questions", "minutes"):
        rows.append([f"{measure.title()}, everyone", *(_number(one[measure]) for one in rules)])
        rows += [
            [f"{measure.title()}, {group}", *(_number(one[group][measure]) for one in rules)]
            for group in ("passed", "held")
        ]
    yield Table(["", *(one["name"] for one in rules)], rows)
    yield (
        f"A learner who has not been passed by question {horizon} counts as held. A saved rule "
        "fitted on these same learners looks a little better here than it will on new ones."
    )


def _rate(rule: Row, rate: str) -> str:
    return f"{rule[rate]:.1%} ({100 * rule[f'{rate}_low']:.0f}-{100 * rule[f'{rate}_high']:.0f})"


def _what_changes(switch: Row) -> str:
    current, new, change = switch["current"], switch["new"], switch["change"]
    sentences = []
    for group in ("passed", "held"):
        before, after = current[group]["questions"], new[group]["questions"]
        if before is not None and after is not None:
            length = "longer" if after > before else "shorter"
            length = "about the same" if abs(after - before) < 0.25 else length
            sentences.append(
                f"{group.title()} learners would get {length} sets: {after:.1f} questions in "
                f"place of {before:.1f}."
            )
    for rate, name in (("false_pass", "False passes"), ("false_hold", "False holds")):
        span = f"from {current[rate]:.1%} to {new[rate]:.1%}"
        if change[f"{rate}_low"] <= 0 <= change[f"{rate}_high"]:
            sentences.append(f"{name} would go {span}, which may be chance.")
        else:
            sentences.append(f"{name} would {'rise' if change[rate] > 0 else 'fall'} {span}.")
    return " ".join(sentences)


def page(
    result: CompareResult, log: AnswerLog | None = None, described: Description | None = None
) -> Page:
    advice = _advise(result)
    if advice.recommended == "default":
        command = f"tutorlens mastery fit {log_arguments(log)} {fit_options(result)} -o rule.json"
        advice = replace(advice, commands=[command])
    sections = [_curves(result)]
    if result.switch:
        title, *parts = switch_blocks(result.switch, result.protocol["max_questions"])
        assert isinstance(title, Heading)
        sections.insert(0, Section("Your rule", title.text, parts))
    return Page(
        "Mastery rules compared",
        [advice, *sections],
        appendix=[_settings(result)],
        settings={**result.standard.model_dump(), **result.protocol},
        reading_notes=result.notes,
    )


def _interval(result: CompareResult, row: Row) -> tuple[float, float]:
    protocol = result.protocol
    return error_interval(
        row["false_pass"], protocol["below"], row["false_hold"], protocol["above"]
    )


def _advise(result: CompareResult) -> Advice:
    protocol, streak = result.protocol, result.best_streak
    low, high = _interval(result, streak)
    needs = {
        row["rule"]: row["questions_at_streak_error"]
        for row in result.summary
        if row["rule"] != "streak" and row["questions_at_streak_error"] is not None
    }
    enough = {
        rule: need for rule, need in needs.items() if need <= _WORTHWHILE * streak["questions"]
    }
    fewest = min(enough, key=enough.__getitem__, default=None)
    # Of the rules that are worth a change, only the default can be fitted and served from here.
    recommended = None if high >= 0.5 else "default" if "default" in enough else fewest
    facts = f"Mastery here means {result.standard}. {headline(result)}"
    if high >= 0.5:
        title = "This log cannot tell which mastery rule is better"
        do = [
            "Change nothing on this log's word.",
            f"{facts} The streak's error is too near a coin's 50% to rank rules by.",
        ]
    elif recommended is None or fewest is None:
        title = "No rule clearly beats a well-chosen streak on this log"
        do = ["There is little to gain from a change of rule.", facts]
    else:
        title = (
            f"{_the(recommended).capitalize()} needs {needs[recommended]:.1f} questions where the "
            f"best streak needs {streak['questions']:.1f}"
        )
        do = [f"Try {_the(recommended)} on some learners.", facts]
        if fewest != "default":
            do.append(f"Here {_the(fewest)} needs the fewest: {needs[fewest]:.1f}.")
    if recommended == "default":
        do.append(
            "This command fits it for the error rates that you ask for, so its length will "
            "differ. It prints the questions and errors to expect."
        )
    sure = [
        *median_for_fit(result),
        *result.warnings,
        f"Rules were tuned on some learners and judged on others,"
        f" by {SOURCES[protocol['labels']]}: "
        f"{protocol['below']:,} clearly below the standard "
        f"and {protocol['above']:,} clearly above.",
        f"The streak's error lies between {low:.0%} and {high:.0%}, 19 times in 20. Small gaps "
        "between rules may be chance.",
    ]
    cannot = [
        f"Each learner's true level. The {SOURCES[protocol['labels']]} are a noisy judge, so every "
        "rule's error looks higher here than it is.",
        "How a rule would do with other learners, or whether stopping sooner harms learning.",
    ]
    return Advice(title, do, sure, cannot, recommended)


def _the(rule: str) -> str:
    return f"the {RULE_NAMES[rule].lower().removeprefix('the ').removesuffix(' rule')} rule"


def _curves(result: CompareResult) -> Section:
    def plot(title: str, rules: Sequence[str], *, banded: bool) -> Plot:
        rows = []
        for row in result.tuned:
            if row["rule"] in rules:
                band = dict(zip(("low", "high"), _interval(result, row), strict=True))
                point = {
                    "series": RULE_NAMES[row["rule"]],
                    "x": row["questions"],
                    "y": row["error"],
                }
                rows.append(point | band if banded else point)
        x = plots.axis("x", "Questions asked, on average")
        y = plots.axis("y", "Wrong decisions", ".0%", scale={"zero": False})
        return Plot(title, plots.lines(rows, x, y, series=series))

    rules = [row["rule"] for row in result.summary]
    series = [RULE_NAMES[rule] for rule in rules]
    parts: list[Block] = [
        "Each line is one kind of rule, from hasty settings on the left to patient ones on the "
        "right. Lower and further left is better. Error is the mean of two shares: weak learners "
        "who were passed, and strong learners who were held back.",
        Charts(
            [
                plot("Every rule", rules, banded=False),
                plot(
                    "The default rule and streaks, with 95% bands",
                    ["default", "streak"],
                    banded=True,
                ),
            ]
        ),
        next(block for block in blocks(result) if isinstance(block, Table)),
        "The first figure is the number of questions that a rule needs to match the best streak's "
        "error.",
        Folded(
            "What the rules are",
            [
                Table(
                    ["Rule", "How it decides"],
                    [[RULE_NAMES[rule], _RULES[rule]] for rule in rules],
                    labels=2,
                )
            ],
        ),
    ]
    return Section("Questions and errors", "Questions against errors", parts)


def _settings(result: CompareResult) -> Section:
    tables: dict[str, list[list[str]]] = {}
    for row in result.rules:
        low, high = _interval(result, row)
        tables.setdefault(row["rule"], []).append(
            [
                row["setting"],
                f"{row['questions']:.1f}",
                f"{row['error']:.1%} ({100 * low:.0f} to {100 * high:.0f})",
                f"{row['false_pass']:.1%}",
                f"{row['false_hold']:.1%}",
            ]
        )
    columns = ["Setting", "Questions", "Error (95%)", "Weak passed", "Strong held"]
    parts: list[Block] = [
        f"Rules saw each learner's first {result.protocol['max_questions']} answers, and a learner "
        "still undecided then counts as held. The best row of a table flatters its rule a little; "
        "the lines above do not, since their settings were chosen on other learners.",
        *(Folded(RULE_NAMES[rule], [Table(columns, rows)]) for rule, rows in tables.items()),
    ]
    return Section("Every setting", "Every setting tried", parts)

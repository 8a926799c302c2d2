from collections.abc import Iterator

from tutorlens.mastery.comparison.labels import SOURCES
from tutorlens.mastery.comparison.result import CompareResult, Row
from tutorlens.mastery.settings import USUAL_MARGIN
from tutorlens.report.blocks import Block, Heading, Table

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


def html(result: CompareResult) -> str:
    from tutorlens.report.html.drawing import as_fragment
    from tutorlens.report.html.mastery_page import answer_page

    return as_fragment(answer_page(result))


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

"""The report of `mastery compare`."""

from collections.abc import Sequence
from dataclasses import replace

from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.checking import check
from tutorlens.mastery.comparison.labels import SOURCES
from tutorlens.mastery.comparison.result import CompareResult, Row
from tutorlens.mastery.rates import error_interval
from tutorlens.report.advice import Advice
from tutorlens.report.blocks import Heading, Table
from tutorlens.report.html import plots, source
from tutorlens.report.html.drawing import as_document
from tutorlens.report.html.folder import Files
from tutorlens.report.html.pieces import Charts, Folded, Page, Piece, Plot, Section
from tutorlens.report.html.tables import table_files
from tutorlens.report.views.mastery_compare import RULE_NAMES, blocks, headline, switch_blocks
from tutorlens.report.wording import log_size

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


def mastery_files(result: CompareResult, log: AnswerLog | None) -> Files:
    page = answer_page(result, log)
    settings = {**result.standard.model_dump(), **result.protocol}
    read = source.provenance(result.log, result.notes, settings, log, log and check(log))
    document = as_document(replace(page, sections=[*page.sections, _settings(result), read]))
    return {**table_files(result.to_dict(), {}), ".html": document.encode()}


def answer_page(result: CompareResult, log: AnswerLog | None = None) -> Page:
    advice, commands = _advise(result), []
    if advice.recommended == "default":
        standard = result.standard
        level = f"--accuracy {standard.level:.3g}"
        if standard.time_limit is not None:
            level = f"--time-limit {standard.time_limit:g} --score {standard.level:.3g}"
        reading = "LOG" if log is None else source.log_arguments(log)
        commands = [f"tutorlens mastery fit {reading} {level} -o rule.json"]
    sections = [_curves(result)]
    if result.switch:
        title, *pieces = switch_blocks(result.switch, result.protocol["max_questions"])
        assert isinstance(title, Heading)
        sections.insert(0, Section("Your rule", title.text, pieces))
    subtitle = log_size(result.log)
    if log is not None and log.origin.files:
        subtitle = f"{source.log_name(log)}: {subtitle}"
    return Page("Mastery rules compared", subtitle, advice, commands, sections)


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
    best = min(needs, key=needs.__getitem__, default=None)
    do, recommended = [f"Mastery here means {result.standard}. {headline(result)}"], None
    if high >= 0.5:
        title = "This log cannot tell which mastery rule is better"
        do.append("That error is too near a coin's 50% to rank rules by. Change nothing yet.")
    elif best is None or needs[best] > _WORTHWHILE * streak["questions"]:
        title = "No rule clearly beats a well-chosen streak on this log"
        do.append("There is little to gain from a change of rule.")
    else:
        recommended, name = best, RULE_NAMES[best].lower().removeprefix("the ")
        title = (
            f"The {name} is as accurate as the best streak with {needs[best]:.1f} questions, "
            f"not {streak['questions']:.1f}"
        )
        do.append(
            "Fit it, read the error rates that it expects, and try it on some learners first."
            if best == "default"
            else f"The {name} needs the fewest here. Try it on some learners first."
        )
    sure = [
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
    pieces: list[Piece] = [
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
    return Section("Questions and errors", "Questions against errors", pieces)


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
    pieces: list[Piece] = [
        f"Rules saw each learner's first {result.protocol['max_questions']} answers, and a learner "
        "still undecided then counts as held. The best row of a table flatters its rule a little; "
        "the lines above do not, since their settings were chosen on other learners.",
        *(Folded(RULE_NAMES[rule], [Table(columns, rows)]) for rule, rows in tables.items()),
    ]
    return Section("Every setting", "Every setting tried", pieces)

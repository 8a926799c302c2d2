"""The report of `mastery compare`."""

from collections.abc import Sequence
from dataclasses import replace

from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.exploring import describe
from tutorlens.mastery.comparison.labels import SOURCES
from tutorlens.mastery.comparison.result import CompareResult, Row
from tutorlens.mastery.rates import error_interval
from tutorlens.report import plots
from tutorlens.report.advice import Advice
from tutorlens.report.blocks import Heading, Table
from tutorlens.report.html import source
from tutorlens.report.html.drawing import as_document
from tutorlens.report.html.folder import Files
from tutorlens.report.html.pieces import Charts, Folded, Page, Piece, Plot, Section
from tutorlens.report.html.tables import table_files
from tutorlens.report.views.mastery_compare import (
    RULE_NAMES,
    blocks,
    fit_options,
    headline,
    median_for_fit,
    switch_blocks,
)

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


def mastery_files(result: CompareResult, log: AnswerLog | None, *, about: str = "") -> Files:
    page = answer_page(result, log)
    settings = {**result.standard.model_dump(), **result.protocol}
    checked = None if log is None else describe(log)
    read = source.provenance(result.log, result.notes, settings, log, checked)
    document = as_document(
        replace(page, title=page.title + about, sections=[*page.sections, _settings(result), read])
    )
    return {**table_files(result.to_dict(), {}), ".html": document.encode()}


def answer_page(result: CompareResult, log: AnswerLog | None = None) -> Page:
    advice, commands = _advise(result), []
    if advice.recommended == "default":
        level = fit_options(result)
        commands = [f"tutorlens mastery fit {source.log_arguments(log)} {level} -o rule.json"]
    sections = [_curves(result)]
    if result.switch:
        title, *pieces = switch_blocks(result.switch, result.protocol["max_questions"])
        assert isinstance(title, Heading)
        sections.insert(0, Section("Your rule", title.text, pieces))
    return Page(
        "Mastery rules compared", source.subtitle(result.log, log), advice, commands, sections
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

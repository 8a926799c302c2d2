"""What `mastery compare` shows, and its report."""

from collections.abc import Iterator

from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.exploring import Description
from tutorlens.mastery.comparing import CompareResult, Row
from tutorlens.mastery.forecast import error_interval
from tutorlens.mastery.labels import SOURCES
from tutorlens.mastery.standard import USUAL_MARGIN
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
from tutorlens.report.views.mastery_fit import COLUMNS, cells, meanings, rate
from tutorlens.report.wording import number

REPORT = "mastery"
_RULES = {
    "default": (
        "Weighted evidence",
        "Weighs each answer by its item and its time, as the rule from mastery fit does. Here it "
        "is tuned to the labels, so it is not that rule.",
    ),
    "sprt": (
        "Sequential test",
        "Adds up evidence, with all items alike, and stops at either bound.",
    ),
    "bkt": ("Knowledge tracing", "Passes once the chance of having learned the skill is high."),
    "moving_average": ("Moving average", "Passes once an average of recent answers is high."),
    "streak": ("N in a row", "Passes after so many right answers in a row."),
    "paper": ("The paper's rule", "Stops when more answers are not worth their cost."),
}


def blocks(result: CompareResult) -> Iterator[Block]:
    yield Heading(f"Mastery rules compared, for {result.standard_for_fit}")
    yield f"{_title(result)}."
    yield headline(result)
    yield from _stated(result)
    yield Heading(f"A separate check, by {SOURCES[result.protocol['labels']]}")
    yield from _checked(result)
    yield from _kinds(result)
    yield from (f"Warning: {warning}" for warning in result.warnings)
    yield from result.notes


def _title(result: CompareResult) -> str:
    current, new = (result.switch[one]["name"] for one in ("current", "new"))
    return {
        "withheld": "This log cannot say whether to change the rule",
        "keep": f"There is no clear gain in changing from {current}",
        "switch": f"{new.capitalize()} does better than {current}",
        "trade": f"{new.capitalize()} is a trade against {current}",
    }[result.switch["verdict"]]


def headline(result: CompareResult) -> str:
    return " ".join(
        f"{one['name'].capitalize()} takes {one['questions']:.1f} questions, with "
        f"{one['false_pass']:.0%} false passes and {one['false_hold']:.0%} false holds."
        for one in (result.switch["current"], result.switch["new"])
    )


def _stated(result: CompareResult) -> Iterator[Block]:
    yield Table(
        ["Rule", *COLUMNS, "Passed", "Questions if passed / held"],
        [
            [
                one["name"].capitalize(),
                *cells(one),
                f"{one['passed']['share']:.0%}",
                " / ".join(number(one[group]["questions"], ".1f") for group in ("passed", "held")),
            ]
            for one in (result.switch["current"], result.switch["new"])
        ],
    )
    yield (
        f"{meanings(result.standard_for_fit, result.switch['practice'])} These are by true level, "
        "within the rule's cap, as `mastery fit` states them."
    )


def _checked(result: CompareResult) -> Iterator[Block]:
    protocol = result.protocol
    yield Table(
        ["Rule", "Questions", *COLUMNS[2:]],
        [
            [
                one["name"].capitalize(),
                f"{one['on_labels']['questions']:.1f}",
                *(rate(one["on_labels"], name) for name in ("false_pass", "false_hold")),
            ]
            for one in (result.switch["current"], result.switch["new"])
        ],
    )
    yield (
        f"Rules saw the first {protocol['max_questions']} real answers of {protocol['learners']:,} "
        f"learners. By their {SOURCES[protocol['labels']]}, {protocol['below']:,} were clearly "
        f"below {result.standard} and {protocol['above']:,} above. Labels are noisy and come "
        "later, so these errors differ from the stated ones."
    )


def _kinds(result: CompareResult) -> Iterator[Block]:
    streak = result.best_streak
    own = {
        "questions_at_streak_error": streak["questions"],
        "lowest_error": streak["error"],
        "questions_at_lowest_error": streak["questions"],
    }
    yield (
        f"The best streak, {streak['setting']}, has {streak['error']:.1%} error (the mean of weak "
        "learners passed and strong ones held). Each kind of rule, tuned on other learners' labels:"
    )
    yield Table(
        [
            "Kind",
            "Questions to match it",
            "Error at 3-15 questions",
            "Lowest error",
            "At questions",
        ],
        [
            [
                _RULES[row["rule"]][0],
                number(row["questions_at_streak_error"], ".1f").replace("-", "never"),
                f"{row['error_at_3_to_15_questions']:.1%}",
                f"{row['lowest_error']:.1%}",
                f"{row['questions_at_lowest_error']:.1f}",
            ]
            for row in (
                {**one, **own} if one["rule"] == "streak" else one for one in result.summary
            )
        ],
    )


def fit_options(result: CompareResult) -> str:
    standard = result.standard_for_fit
    level = f"--accuracy {standard.level:.3g}"
    if standard.time_limit is not None:
        level = f"--time-limit {standard.time_limit:g} --score {standard.level:.3g}"
    return level if standard.margin == USUAL_MARGIN else f"{level} --margin {standard.margin:g}"


def page(
    result: CompareResult, log: AnswerLog | None = None, described: Description | None = None
) -> Page:
    source = SOURCES[result.protocol["labels"]]
    sections = [
        Section("The two rules", "What a change would do", list(_stated(result))),
        Section("The check", f"A separate check, by {source}", list(_checked(result))),
        _curves(result),
    ]
    return Page(
        "Mastery rules compared",
        [_advise(result, log), *sections],
        appendix=[_settings(result)],
        settings={**result.standard.model_dump(), **result.protocol},
        reading_notes=result.notes,
    )


def _advise(result: CompareResult, log: AnswerLog | None) -> Advice:
    switch = result.switch
    advised = switch["verdict"] in ("switch", "trade")
    first = {
        "withheld": "Change nothing on this page's word: its check is biased, or rests on too few.",
        "keep": "Keep the rule that you have.",
        "switch": f"Try {switch['new']['name']} on some learners.",
        "trade": f"Try {switch['new']['name']} on some learners, if its gain is worth its cost.",
    }[switch["verdict"]]
    do, commands = [first, f"Mastery here means {result.standard_for_fit}.", headline(result)], []
    if advised and switch["fitted"]:
        purpose = "--practice" if switch["practice"] else "--no-practice"
        seed = f" --seed {result.protocol['seed']}" * bool(result.protocol["seed"])
        options = f"{fit_options(result)} {purpose}{seed}"
        commands = [f"tutorlens mastery fit {log_arguments(log)} {options} -o rule.json"]
    elif advised:
        commands = ["tutorlens serve RULE"]
    sure = ["The tables give 95% ranges. Small gaps between rules may be chance.", *result.warnings]
    cannot = [
        "Each learner's true level. The first table rests on the learner model, and the check on "
        f"{SOURCES[result.protocol['labels']]}, which are a noisy judge.",
        "How a rule would do with other learners, or whether stopping sooner harms learning.",
    ]
    recommended = "default" if advised else None
    return Advice(_title(result), do, sure, cannot, recommended, commands=commands)


def _interval(result: CompareResult, row: Row) -> tuple[float, float]:
    protocol = result.protocol
    return error_interval(
        row["false_pass"], protocol["below"], row["false_hold"], protocol["above"]
    )


def _curves(result: CompareResult) -> Section:
    # Streaks are drawn as they are, so that the best one in the text is a point on the chart.
    condition = result.best_streak["setting"].partition("in a row")[1:]
    streaks = [row for row in result.rules if row["setting"].partition("in a row")[1:] == condition]
    rows = [*(row for row in result.tuned if row["rule"] != "streak"), *streaks]
    points = [
        {"series": _RULES[row["rule"]][0], "x": row["questions"], "y": row["error"]} for row in rows
    ]
    x = plots.axis("x", "Questions asked, on average")
    y = plots.axis("y", "Wrong decisions", ".0%", scale={"zero": False})
    parts: list[Block] = [
        "Each line is one kind of rule, from hasty settings on the left to patient ones on the "
        "right. Lower and further left is better. Passing or holding everyone has 50% error.",
        Charts([Plot("Every kind of rule", plots.lines(points, x, y))]),
        *_kinds(result),
        Folded("What the kinds are", [Table(["Kind", "How it decides"], [*_RULES.values()], 2)]),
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
        "the other lines above do not, since their settings were chosen on other learners.",
        *(Folded(_RULES[rule][0], [Table(columns, rows)]) for rule, rows in tables.items()),
    ]
    return Section("Every setting", "Every setting tried", parts)

"""What `recommend` shows."""

from collections.abc import Iterator

from tutorlens.courses.forecast import Finding
from tutorlens.courses.result import Recommendation
from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.exploring import Description
from tutorlens.report import plots
from tutorlens.report.blocks import (
    Advice,
    Block,
    Charts,
    Heading,
    Page,
    Plot,
    Range,
    RangeChart,
    Section,
    Table,
    long_table,
    shared_axis,
)
from tutorlens.report.wording import counted, number, topic_title
from tutorlens.words import duration

REPORT = "recommend"
_NAMES = {
    "recommended": "Recommended",
    "today": "Today's tutor",
    "best-found": "Best found",
    "uniform": "Random order",
    "least-practised": "Least practised",
    "target:0.75": "75% success",
    "leitner": "Leitner boxes",
    "fsrs": "FSRS",
}
_HOW = (
    "Ranges are 95%, from models of learners whom the search did not use. They assume that people "
    "practise for as long under any policy."
)
_CONFIRM = "A forecast is no trial. To confirm it: tutorlens experiment plan LOG --policy POLICY"


def blocks(result: Recommendation) -> Iterator[Block]:
    yield Heading(_headline(result))
    yield " ".join(_answer(result))
    yield _policy_table(result)
    yield Table(["What the policy does"], [[one] for one in result.policy.description])
    if result.mastery:
        yield _mastery_table(result)
    yield " ".join([_HOW, *result.notes, _CONFIRM])


def page(
    result: Recommendation, log: AnswerLog | None = None, described: Description | None = None
) -> Page:
    do = "to learn more" if result.near_today else "as a trial against today's tutor"
    steps = [f"Run the recommended policy {do}.", *_answer(result)]
    advice = Advice(_headline(result), steps, [_HOW], [*result.notes, _CONFIRM])
    known = _pooled(result, "known")
    lifts = [
        _chart("Items known", "Items, against today", known, 1),
        _chart("Accuracy in practice", "Points, against today", _pooled(result, "correct"), 100),
    ]
    sections = [
        Section(
            "Policy", "What the policy does", [*result.policy.description, Charts([_curve(result)])]
        ),
        Section("Forecast", "Against today's tutor", [Charts(lifts), _policy_table(result)]),
    ]
    if result.mastery:
        sections.append(Section("Mastery", "With the mastery rule", [_mastery_table(result)]))
    topics = [
        [topic_title(result.log, one.topic), f"{one.deployed:.1f}", _lift(one, 1), one.verdict]
        for one in result.findings
        if one.topic is not None and (one.policy, one.reward) == ("recommended", "known")
    ]
    if len(topics) > 1:
        table = Table(["Topic", "Known today", "Lift (95%)", "Verdict"], topics)
        sections.append(Section("Topics", "The recommended policy by topic", [long_table(table)]))
    return Page(
        "Recommendation",
        [advice, *sections],
        settings=result.settings,
        reading_notes=result.reading_notes,
    )


def _headline(result: Recommendation) -> str:
    known = result.finding()
    if known.verdict != "higher":
        return "Nothing is shown to be better than today's tutor"
    effort = "time" if result.course["minutes"] else "questions"
    return f"Learners would know about {known.lift / known.deployed:.0%} more for the same {effort}"


def _answer(result: Recommendation) -> Iterator[str]:
    known, correct, course = result.finding(), result.finding(reward="correct"), result.course
    if course["minutes"]:
        when = (
            f"{duration(result.settings['delay'])} after {course['minutes']:,.0f} minutes of "
            f"practice in {counted(round(course['sittings']), 'sitting')}"
        )
    else:
        when = f"After {course['questions']:,.0f} questions"
    yield (
        f"{when}, a learner knows {known.deployed:.1f} of {course['items']:,.0f} items today, and "
        f"would know {known.value:.1f} under the recommended policy."
    )
    if result.near_today:
        if known.verdict != "higher" and (reason := result.finding("best-found").reason):
            yield reason
        explores = ", and explores so that the next log can say more" * (result.policy.explore > 0)
        yield f"The policy stays near today's{explores}."
    harder = ", and learners may leave a harder tutor" * (correct.lift_high < 0)
    change = f"from {correct.deployed:.0%} to {correct.value:.0%}"
    yield f"Accuracy in practice would go {change}{harder}."


def _pooled(result: Recommendation, reward: str) -> list[Finding]:
    return [one for one in result.findings if one.topic is None and one.reward == reward]


def _figures(finding: Finding, scale: float) -> list[float]:
    return [scale * one for one in (finding.lift, finding.lift_low, finding.lift_high)]


def _lift(finding: Finding, scale: float) -> str:
    return "{:+.1f} ({:+.1f} to {:+.1f})".format(*_figures(finding, scale))


def _policy_table(result: Recommendation) -> Table:
    known, correct = _pooled(result, "known"), _pooled(result, "correct")
    rows = [[_NAMES["today"], f"{known[0].deployed:.1f}", "", "", f"{correct[0].deployed:.0%}"]]
    rows += [
        [_NAMES[one.policy], f"{one.value:.1f}", _lift(one, 1), one.verdict, f"{right.value:.0%}"]
        for one, right in zip(known, correct, strict=True)
    ]
    return Table(["Policy", "Known", "Lift (95%)", "Verdict", "Accuracy"], rows)


def _mastery_table(result: Recommendation) -> Table:
    rows = [
        [
            _NAMES[one.policy],
            number(one.minutes, ",.1f"),
            f"{one.questions:,.0f}",
            f"{one.mastered:.0%}",
            f"{one.kept:.1f}",
        ]
        for one in result.mastery
    ]
    return Table(["Until the rule decides", "Minutes", "Questions", "Passed", "Items kept"], rows)


def _chart(title: str, unit: str, findings: list[Finding], scale: float) -> RangeChart:
    rows = [
        Range(
            _NAMES[one.policy],
            (ends := _figures(one, scale)),
            [f"{x:+.1f}" for x in ends],
            one.verdict,
        )
        for one in findings
    ]
    return RangeChart(title, unit, rows, shared_axis([rows]))


def _curve(result: Recommendation) -> Plot:
    timed, questions = bool(result.course["minutes"]), result.course["questions"]
    rows = [
        {
            "x": one.minutes if timed else one.share * questions,
            "y": one.known,
            "series": _NAMES[one.policy],
        }
        for one in reversed(result.curve)
    ]
    x = plots.axis("x", f"{'Minutes' if timed else 'Questions'} of practice, on average")
    later = f" {duration(result.settings['delay'])} later" if timed else ""
    y = plots.axis("y", f"Items known{later}", scale={"zero": False})
    return Plot("Knowledge over the course", plots.lines(rows, x, y))

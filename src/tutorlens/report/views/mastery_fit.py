from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from tutorlens.mastery.fitting import FitResult, flat, status_of
from tutorlens.mastery.standard import Standard
from tutorlens.report.blocks import Block, Folded, Heading, Table
from tutorlens.report.wording import counted, joined, number, topic_title

REPORT = "mastery-fit"
COLUMNS = ["Questions", "Minutes", "False passes", "False holds"]
_SHOWN, _RARE = 6, 0.05
_SOURCES = {
    "given": "Your rule, {},",
    "recognised": "Your rule, {},",
    "assumed": "The usual streak, {},",
}


def rate(row: Mapping[str, Any], name: str) -> str:
    if row[f"{name}_high"] - row[f"{name}_low"] > 0.999:
        return "-"
    return f"{row[name]:.1%} ({100 * row[f'{name}_low']:.0f}-{100 * row[f'{name}_high']:.0f})"


def cells(row: Mapping[str, Any]) -> list[str]:
    lengths = (number(row.get(name), ".1f") for name in ("questions", "minutes"))
    return [*lengths, rate(row, "false_pass"), rate(row, "false_hold")]


def meanings(standard: Standard, practice: bool) -> str:
    low, high = (f"{standard.level + sign * standard.margin:.3g}" for sign in (-1, 1))
    if practice:
        return (
            f"False passes are the share of passes below {low}. False holds are the share told "
            f"that they need help, of those who would be above {high} by the last question."
        )
    return (
        f"False passes are the share passed of learners below {low}, and false holds the share "
        f"held of those above {high}."
    )


def blocks(result: FitResult) -> Iterator[Block]:
    rule, asked = result.rule, result.rule.asked
    ours, theirs, name = flat(rule.expected), flat(rule.current), str(rule.current_name)
    purpose, other = ("practice", "--no-practice") if asked.practice else ("a test", "--practice")
    yield Heading(f"Mastery rule for {rule.standard}, in {purpose}")
    yield (
        f"{_SOURCES[result.current_source].format(name)} takes {_cost(theirs, asked.practice)}. "
        f"This rule takes {_cost(ours, asked.practice)}."
    )
    others = [
        (f"--questions {length}", flat(one))
        for length, one in result.trade_off.items()
        if abs(one.questions.value / length - 1) < 0.15
    ]
    yield Table(
        ["Rule", *COLUMNS, "Passed"],
        [
            [label, *cells(row), f"{row['passed']:.0%}"]
            for label, row in [(name, theirs), ("This rule", ours), *others]
        ],
    )
    yield (
        f"{meanings(rule.standard, asked.practice)} All are for new learners like this log's, "
        f"with 95% ranges, within {asked.max_questions} questions. The rule is for {purpose} "
        f"because {result.purpose_reason}; the other is {other}."
    )
    statuses = Counter(map(status_of, rule.topics.values()))
    if len(rule.topics) > 1:
        yield from _topics(result, statuses)
    elif statuses["rough"]:
        yield "These rates rest on thin evidence, so go by their ranges."
    if missed := statuses["out of reach"]:
        aim = (
            f"{asked.questions:g} questions"
            if asked.questions
            else f"{asked.false_pass:.0%} false passes"
        )
        where = f" in {counted(missed, 'topic')}" * (len(rule.topics) > 1)
        yield (
            f"The rule does NOT meet {aim} with {asked.false_hold:.0%} false holds{where}; the "
            "figures here and in the file are those that it reaches. More questions or a wider "
            "--margin may help, but nobody passes on under three items or under even odds."
        )
    if ours["passed"] < _RARE:
        yield (
            f"Few learners reach this standard, over all of a topic's items, within "
            f"{asked.max_questions} questions. Lower it, raise --max-questions, or split the topic."
        )
    noted = Counter(note for topic in rule.topics.values() for note in topic.notes)
    for note, count in noted.items():
        yield note if count == len(rule.topics) else f"In {counted(count, 'topic')}: {note}"
    yield from result.notes


def _cost(row: Mapping[str, Any], practice: bool) -> str:
    minutes = f" ({row['minutes']:.1f} minutes)" if row["minutes"] else ""
    if row["passed"] < 0.005:
        return f"{row['questions']:.1f} questions{minutes}, and passes almost nobody"
    wrong = "{:.0%} of its passes are wrong" if practice else "passes {:.0%} of weak learners"
    return f"{row['questions']:.1f} questions{minutes}, and {wrong.format(row['false_pass'])}"


def _topics(result: FitResult, statuses: Counter[str]) -> Iterator[Block]:
    topics = sorted(result.rule.topics.items(), key=lambda one: -one[1].learners)
    rows = [
        [topic_title(result.log, name), status_of(topic), f"{topic.learners:,}", *own[:1], *own[2:]]
        for name, topic in topics
        for own in [cells(flat(topic.expected))]
    ]
    columns = ["Topic", "Status", "Learners", *COLUMNS[:1], *COLUMNS[2:]]
    yield Table(columns, rows[:_SHOWN], labels=2)
    if rows[_SHOWN:]:
        yield Folded(
            f"The other {counted(len(rows) - _SHOWN, 'topic')}", [Table(columns, rows[_SHOWN:], 2)]
        )
    words = {
        "met": "meet the rates",
        "rough": "meet them on thin evidence",
        "out of reach": "cannot meet them",
    }
    counts = [f"{statuses[status]:,} {said}" for status, said in words.items() if statuses[status]]
    fallback = flat(result.rule.fallback.expected)
    yield (
        f"Of {len(rows):,} topics, {joined(counts)}{'; --json lists all' * (len(rows) > _SHOWN)}. "
        f"A new topic gets a fallback: {fallback['questions']:.1f} questions, "
        f"{fallback['false_pass']:.0%} false passes and {fallback['false_hold']:.0%} false holds."
    )

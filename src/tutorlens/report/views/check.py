"""What `check` shows."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from tutorlens.log.exploring import Description
from tutorlens.report.blocks import Block, Command, Heading, Table, topic_title
from tutorlens.report.wording import counted

if TYPE_CHECKING:
    from tutorlens.checking import CheckResult

_MOST_TOPICS = 10
_SPREAD = {"q1": "Lower quartile", "median": "Median", "q3": "Upper quartile"}


def blocks(result: "CheckResult") -> Iterator[Block]:
    yield from reading_blocks(result)
    yield Heading("What this log can answer")
    for question in result.questions:
        verdict = "Yes." if question.answerable else "No."
        yield f"{question.question} {verdict} {question.reason}".strip()
        if question.command:
            yield Command(question.command)
    yield from exploring_blocks(result)


def reading_blocks(result: Description) -> Iterator[Block]:
    """What was read and dropped."""
    log, origin = result.log, result.origin
    yield Heading("What was read")
    sizes = [counted(log[f"{name}s"], name) for name in ("row", "learner", "item", "topic")]
    sentence = f"{', '.join(sizes[:-1])} and {sizes[-1]}"
    sentence += f", from {len(origin.files):,} files." if len(origin.files) > 1 else "."
    if log["accuracy"] is not None:
        sentence += f" Accuracy is {log['accuracy']:.3f}."
    if log["median_response_time"] is not None:
        sentence += f" The median response time is {log['median_response_time']:.1f} s."
    if result.roles["practice"] < sum(result.roles.values()):
        roles = (f"{count:,} {role}" for role, count in result.roles.items() if count)
        sentence += f" By role: {', '.join(roles)}."
    yield sentence
    if origin.layout != "tutorlens":
        yield f"The layout is {origin.layout_title}."
    mapping = [[ours, yours] for ours, yours in origin.columns.items()]
    mapping += [
        [ours, f"none: {effect}"]
        for ours, effect in result.absent.items()
        if ours not in origin.columns
    ]
    yield Table(["Column", "Read from"], mapping, labels=2)
    if log["dropped"]:
        yield Table(["Dropped", "Rows"], [[why, f"{n:,}"] for why, n in log["dropped"].items()])
    else:
        yield "No row was dropped."
    yield from result.notes
    yield from (f"Warning: {warning}" for warning in result.warnings)


def exploring_blocks(result: Description) -> Iterator[Block]:
    """The audit paper's exploratory tables, for the largest topics."""
    topics = result.tables["topics"]["topic"]
    shown = {None, *topics.head(_MOST_TOPICS)}

    def table(name: str, title: str, style: str, columns: Mapping[str, str]) -> Iterator[Block]:
        if name in result.tables and result.tables[name].height:
            rows = [
                [
                    topic_title(result.log, row["topic"]) or "(all topics)",
                    *(_cell(row[key], style) for key in columns),
                ]
                for row in result.tables[name].iter_rows(named=True)
                if row["topic"] in shown
            ]
            yield Heading(title)
            yield Table(
                ["Topic", *columns.values()], rows[:60], labels=1 + ("direction" in columns)
            )

    counts = {name: name.capitalize() for name in ("answers", "learners", "items", "accuracy")}
    yield from table("topics", "Topics", ".3f", counts)
    if len(topics) > _MOST_TOPICS:
        yield f"These are the {_MOST_TOPICS} largest of {len(topics):,} topics; --json has all."
    yield from table(
        "item_difficulty",
        "Item difficulty (share of wrong answers)",
        ".2f",
        {"min": "Easiest", **_SPREAD, "max": "Hardest"},
    )
    yield from table(
        "response_times",
        "Response time (seconds, by percentile)",
        ".1f",
        {f"p{share}": f"{share}" for share in (*range(10, 100, 10), 95)},
    )
    yield from table(
        "answers_per_learner",
        "Answers per learner",
        ",.0f",
        {"min": "Fewest", **_SPREAD, "p95": "95th percentile", "max": "Most"},
    )
    yield from table(
        "difficulty_and_volume",
        "Difficulty against volume (above 0, harder items are asked more)",
        ",.2f",
        {"median_answers": "Median answers an item", "rank_correlation": "Rank correlation"},
    )
    yield from table(
        "directions",
        "Direction against correctness",
        ".3f",
        {"direction": "Direction", "answers": "Answers", "accuracy": "Accuracy"},
    )


def _cell(value: object, style: str) -> str:
    if isinstance(value, float):
        return format(value, style)
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else str(value)

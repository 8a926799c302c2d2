"""What `review` shows, and its `index.html`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tutorlens.report.blocks import Block, Bullets, Command, Link, Page, Plan, Section, Step
from tutorlens.report.wording import counted

if TYPE_CHECKING:
    from tutorlens.reviewing.result import Review

REPORT = "index"
_FILES = {
    "policy": ("recommend", "chooses the next question."),
    "rule": ("mastery", "decides when a learner has answered enough."),
}


def blocks(result: "Review") -> Iterator[Block]:
    yield plan_of(result)
    said = {one["part"] for one in (*result.actions, *result.unsupported)}
    others = [(one.question, f"{one.answer}.") for one in result.answers if one.part not in said]
    if entries := [*others, *_gaps(result, "Cannot tell {}.")]:
        yield Bullets(entries)
    index = result.files.get("index")
    ending = f"Open {index}" if index else "-o DIR writes each report, the policy and the rule."
    yield " ".join([*result.notes, ending])


def page(result: "Review", log: Any = None, described: Any = None) -> Page:
    sections = []
    if result.unsupported:
        gaps = Bullets(_gaps(result, "{}."))
        sections.append(Section("What to log", "What this log cannot tell", [gaps]))
    if result.answers:
        answers = [
            (_link(result, one.part, one.question) or one.question, f"{one.answer}.")
            for one in result.answers
        ]
        sections.append(Section("Reports", "Each report", [Bullets(answers), *result.notes]))
    acted_on = {one.part for one in result.actions}
    files = [
        (
            Link(path.name, path.name),
            does + " No action above calls for it." * (part not in acted_on),
        )
        for kind, (part, does) in _FILES.items()
        if (path := result.files.get(kind))
    ]
    if files:
        running = "Load one in Python, or run it over HTTP with tutorlens serve FILE."
        sections.append(Section("Files", "Files to run", [Bullets(files), running]))
    return Page(
        "Review",
        [plan_of(result), *sections],
        settings=result.settings,
        reading_notes=result.reading_notes,
    )


def plan_of(result: "Review") -> Plan:
    count = len(result.actions)
    headline = f"{counted(count, 'thing')} to do{', in order of worth' * (count > 1)}"
    warning = "First check how the log was read, since all that follows rests on it."
    return Plan(
        headline if count else "This log supports no change",
        [" ".join([warning, *result.doubts])] * bool(result.doubts),
        [
            Step(
                one.action,
                one.effect,
                one.sure,
                Command(one.command),
                _link(result, one.part, "See the evidence."),
            )
            for one in result.actions
        ],
    )


def _link(result: "Review", part: str, text: str) -> Link | None:
    return Link(text, result.files[part].name) if part in result.files else None


def _gaps(result: "Review", form: str) -> list[tuple[str, str]]:
    return [
        (form.format(one.about).capitalize(), f"{one.reason} {one.remedy}")
        for one in result.unsupported
    ]

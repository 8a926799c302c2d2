"""An audit for the terminal: the answer on one screen. The report and the JSON have the rest."""

import re
from collections.abc import Iterator, Sequence

from tutorlens.auditing.result import AuditResult, Record
from tutorlens.log.layouts import OWN
from tutorlens.report.audit.advice import (
    LEARNING,
    advise,
    mastery_commands,
    skipped_sentences,
    unknown_though_clear,
)
from tutorlens.report.audit.page import audit_page
from tutorlens.report.audit.wording import (
    lift_figures,
    lift_text,
    pooled,
    unit_of,
    with_topic_titles,
)
from tutorlens.report.blocks import Advice, Block, Command, Heading, Table
from tutorlens.report.terminal import SCREEN, height, within_a_screen
from tutorlens.report.views.experiment import arm_blocks
from tutorlens.report.wording import clipped, counted, dropped_sentence, joined, log_size, number

REPORT = "audit"
page = audit_page
_MOST_FINDINGS, _FEWEST_FINDINGS = 12, 3
_MOST_ROWS, _MOST_COLUMNS = 5, 5
_URGENT = re.compile("seems to have changed|was not used|distrust|widen the ranges")
"""Notes that bear on whether to believe the table."""
_THE_REST = "-o DIR or --json gives every finding, topic, check and note."


def blocks(result: AuditResult) -> list[Block]:
    result = with_topic_titles(result)
    advice = advise(result)
    opening: list[Block] = [_what_was_read(result), Heading(advice.headline)]
    reading = [note for note in result.reading_notes if note not in advice.do[0]]
    if not pooled(result.findings):
        opening += advice.do
        if advice.offers_mastery:
            opening.append(Command("\n".join(mastery_commands(result.origin.pasteable()))))
        return within_a_screen(opening, reading, "")
    urgent = [note for note in result.notes if _URGENT.search(note)]
    notes = [*urgent, *_no_word_on_learning(result), *skipped_sentences(result, 1), *reading]
    if len(result.topics) > 1:
        names = joined([clipped(topic["topic"], 24) for topic in result.topics], 2)
        notes.append(f"The table pools topics {names}, which can differ.")
    # The first note is said by `_assumed`. Of the others, one with an option can be acted on.
    others = (note for note in result.notes[1:] if note not in urgent)
    notes += sorted(others, key=lambda note: not re.search(r"[^(]--[a-z]", note))
    asked_for = list(_second_table(result))
    # A doubt matters more than further rows.
    room = SCREEN - 3 - height(urgent[:1])
    # A doubt about the reading stands ahead of the two sentences that are the advice.
    doubts = int(advice.do[0].startswith("First check"))
    for shown, do in _shorter_and_shorter(result, advice, doubts + 2):
        paragraphs = filter(
            None, map(" ".join, (do[:doubts], do[doubts : doubts + 2], do[doubts + 2 :]))
        )
        answer = [*opening, *paragraphs, *_findings(result, shown), *asked_for]
        answer.append(_assumed(result))
        if height(answer) <= room:
            break
    return within_a_screen(answer, notes, _THE_REST)


def _shorter_and_shorter(
    result: AuditResult, advice: Advice, least: int
) -> Iterator[tuple[list[Record], Sequence[str]]]:
    """Findings and advice. Whole rewards go first, then lesser advice, and then policies."""
    findings = pooled(result.findings)
    rewards = list(dict.fromkeys(one["reward"] for one in findings))
    rewards[1:] = sorted(rewards[1:], key=lambda name: (*LEARNING, name).index(name))
    findings.sort(key=lambda one: rewards.index(one["reward"]))
    for count in range(len(rewards), 0, -1):
        shown = [one for one in findings if one["reward"] in rewards[:count]]
        if len(shown) <= _MOST_FINDINGS or count == 1:
            yield (shown := shown[:_MOST_FINDINGS]), advice.do
    for count in range(len(advice.do) - 1, least - 1, -1):
        yield shown, advice.do[:count]
    for count in range(len(shown) - 1, _FEWEST_FINDINGS - 1, -1):
        yield shown[:count], advice.do[:least]


def _what_was_read(result: AuditResult) -> str:
    """A wrong guess at a column spoils every figure below it."""
    origin, said = result.origin, [f"Read {log_size(result.log)}.", dropped_sentence(result.log)]
    columns = {ours: yours for ours, yours in origin.columns.items() if ours != yours}
    if origin.layout != OWN.name:
        said.append(f"The layout is {origin.layout_title}.")
        columns = {ours: columns[ours] for ours in ("item", "topic") if ours in columns}
    if columns:
        renamed = (f"{ours} from {clipped(yours)!r}" for ours, yours in columns.items())
        said.append(f"Columns: {', '.join(renamed)}.")
    return " ".join(filter(None, said))


def _assumed(result: AuditResult) -> str:
    horizon = result.settings["horizon"]
    changed = "one choice" if horizon == 1 else f"up to {horizon} choices in a row"
    scope = f"Each figure is for changing {changed}, not a whole session."
    return f"{result.assumption or ''} {scope}".strip()


def _no_word_on_learning(result: AuditResult) -> Iterator[str]:
    learning = [one for one in pooled(result.findings) if one["reward"] in LEARNING]
    if learning and all(one["verdict"] == "unknown" for one in learning):
        yield f"There is no verdict on learning. {learning[0]['reason']}"


def _findings(result: AuditResult, shown: Sequence[Record]) -> Iterator[Block]:
    def reward(place: int) -> str:
        name = shown[place]["reward"]
        if place and shown[place - 1]["reward"] == name:
            return ""
        unit = unit_of(result, name).removesuffix(" a question").removesuffix(" a minute")
        return ", ".join(filter(None, [clipped(name, 20), unit]))

    rows = [
        [
            reward(place),
            clipped(one["policy"], 16),
            one["verdict"] + "*" * unknown_though_clear(one),
            lift_text(result, one),
        ]
        for place, one in enumerate(shown)
    ]
    yield Table(["Reward", "Policy", "Verdict", "Lift (range)"], rows, labels=3)
    if puzzling := [one for one in shown if unknown_though_clear(one)]:
        yield f"* {puzzling[0]['reason']}"


def _second_table(result: AuditResult) -> Iterator[Block]:
    """An experiment's arms, or else what an option asked for."""
    if arms := list(arm_blocks(result.arms, brief=True)):
        yield from arms
    elif splits := pooled(result.splits):
        first = splits[0]["reward"]
        cells = {(one["group"], one["policy"]): one for one in splits if one["reward"] == first}
        yield _grid(result, f"{first} by {result.settings['by']}", cells)
    elif result.horizons:
        yield _horizon_table(result)
    elif result.settings["sweep"] and (sweep := pooled(result.sweep)):
        yield _grid(
            result, "Target", {(f"{one['target']:.0%}", one["reward"]): one for one in sweep}
        )


def _grid(result: AuditResult, title: str, findings: dict[tuple[str, str], Record]) -> Table:
    """Findings by row and column. A lift that is unknown is not shown, lest it be acted on."""

    def cell(one: Record | None) -> str:
        if one is None:
            return "-"
        settled = one["verdict"] in ("higher", "lower")
        return lift_figures(result, one)[0] if settled else str(one["verdict"])

    names = list(dict.fromkeys(name for name, _ in findings))
    columns = list(dict.fromkeys(column for _, column in findings))[:_MOST_COLUMNS]
    rows = [
        [clipped(name, 16), *(cell(findings.get((name, column))) for column in columns)]
        for name in names[:_MOST_ROWS]
    ]
    if len(names) > _MOST_ROWS:
        rows.append([counted(len(names) - _MOST_ROWS, "other")])
    return Table([clipped(title, 24), *(clipped(one, 15) for one in columns)], rows)


def _horizon_table(result: AuditResult) -> Table:
    sizes = {
        (one["policy"], one["horizon"]): one["ess_learners"] for one in pooled(result.horizons)
    }
    last = result.settings["horizon"]
    steps = [step for step in (1, 2, 3, 5, 10) if step < last] + [last]
    rows = [
        [clipped(policy), *(number(sizes.get((policy, step)), ",.0f") for step in steps)]
        for policy in result.settings["policies"][:_MOST_ROWS]
    ]
    return Table(["Learners' worth of evidence at horizon", *map(str, steps)], rows)

"""An audit for the terminal: the answer in brief. The report and the JSON have the rest."""

from collections.abc import Iterator, Sequence

from tutorlens.auditing.result import AuditResult, Record
from tutorlens.log.answer_log import Origin
from tutorlens.log.layouts import OWN
from tutorlens.report.audit.advice import advise, mastery_commands, skipped_sentences
from tutorlens.report.audit.page import audit_page
from tutorlens.report.audit.wording import (
    lift_figures,
    lift_text,
    model_table,
    pooled,
    unit_of,
    with_topic_titles,
)
from tutorlens.report.blocks import Block, Command, Heading, Table
from tutorlens.report.views.experiment import arm_blocks
from tutorlens.report.wording import log_size, number

REPORT = "audit"
page = audit_page
_MOST_ROWS, _MOST_COLUMNS, _FEW_FINDINGS = 10, 5, 12


def blocks(result: AuditResult) -> Iterator[Block]:
    result = with_topic_titles(result)
    advice, findings = advise(result), pooled(result.findings)
    yield _what_was_read(result)
    yield from _mapping(result.origin)
    yield from (note for note in result.reading_notes if note not in advice.do[0])
    yield Heading(advice.headline)
    yield from advice.do
    if not findings:
        if advice.offers_mastery:
            yield Command("\n".join(mastery_commands(result.origin.pasteable())))
        return
    first = findings[0]["reward"]
    leading = [
        one
        for one in findings
        if len(findings) <= _FEW_FINDINGS or one["reward"] in (first, "gain")
    ]
    on_first = [one for one in findings if one["reward"] == first]
    said = " ".join(advice.do)
    yield from (one["sentence"] for one in on_first[:1] if one["sentence"] not in said)
    yield _lift_table(result, leading)
    if result.settings["method"] == "default":
        yield "Model is the share that rests on a model, not on data. It widens the range."
    grids = list(_grids(result, [one for one in findings if one not in leading], first))
    yield from grids
    if grids:
        yield "A figure is a lift whose range leaves out zero, and ? is unknown."
    if result.horizons:
        yield _horizon_table(result)
    yield from arm_blocks(result.arms)
    yield _check_table(on_first)
    if result.settings["method"] == "paper":
        for model in ("choice_model", "reward_models"):
            table = model_table(result.topics[:_MOST_ROWS], model)
            title = model.replace("_", " ").capitalize()
            yield Table([title, *table.columns[1:]], table.rows)
    yield Heading("Notes")
    yield " ".join(advice.sure)
    yield " ".join(result.notes)
    yield from skipped_sentences(result)
    yield "-o DIR writes a report with every topic, range and check, and --json prints them."


def _what_was_read(result: AuditResult) -> str:
    dropped = "; ".join(f"{count:,} {reason}" for reason, count in result.log["dropped"].items())
    return f"Read {log_size(result.log)}." + (f" Rows left out: {dropped}." if dropped else "")


def _mapping(origin: Origin) -> Iterator[str]:
    """A wrong guess at a column spoils every figure below it."""
    renamed = [f"{ours} from {yours!r}" for ours, yours in origin.columns.items() if ours != yours]
    if renamed:
        layout = "" if origin.layout == OWN.name else f"The layout is {origin.layout_title}. "
        yield f"{layout}Columns: {', '.join(renamed)}. --column changes these."


def _with_unit(result: AuditResult, reward: str) -> str:
    return ", ".join(filter(None, [reward, unit_of(result, reward).removesuffix(" a question")]))


def _lift_table(result: AuditResult, findings: Sequence[Record]) -> Table:
    assessed = result.settings["method"] == "default"
    rows = [
        [
            "" if place and findings[place - 1]["reward"] == one["reward"] else reward,
            one["policy"],
            one["verdict"],
            lift_text(result, one),
            *[f"{one['unsupported_share']:.0%}"] * assessed,
        ]
        for place, one in enumerate(findings)
        for reward in [_with_unit(result, one["reward"])]
    ]
    columns = ["Reward", "Policy", "Verdict", "Lift (range)", *["Model"] * assessed]
    return Table(columns, rows, labels=3)


def _check_table(findings: Sequence[Record]) -> Table:
    rows = [
        [
            one["policy"],
            number(one["mean_weight"], ".2f"),
            number(one["ess_learners"], ",.0f"),
            number(one["hidden_influence"], ".2f"),
        ]
        for one in findings
    ]
    return Table(["Checks", "Mean weight", "Effective learners", "Hidden odds to overturn"], rows)


def _grids(result: AuditResult, others: Sequence[Record], first: str) -> Iterator[Table]:
    cells = {(_with_unit(result, one["reward"]), one["policy"]): one for one in others}
    yield from _grid(result, "Other rewards", cells)
    topics = result.findings if len(result.topics) > 1 else ()
    for key, by, records in (
        ("topic", "topic", topics),
        ("group", result.settings["by"], pooled(result.splits)),
    ):
        own = [one for one in records if one["reward"] == first and one[key] is not None]
        cells = {(one[key], one["policy"]): one for one in own}
        yield from _grid(result, f"{first} by {by}", cells)
    cells = {(f"{one['target']:.0%}", one["reward"]): one for one in pooled(result.sweep)}
    yield from _grid(result, "Target", cells, width=6)


def _grid(
    result: AuditResult,
    title: str,
    findings: dict[tuple[str, str], Record],
    width: int = _MOST_COLUMNS,
) -> Iterator[Table]:
    """Findings by row and column. A lift that is unknown is not shown, lest it be acted on."""

    def cell(one: Record | None) -> str:
        if one is None:
            return "-"
        word = {"unknown": "?", "same": "same"}.get(one["verdict"])
        return word or lift_figures(result, one)[0]

    names = list(dict.fromkeys(name for name, _ in findings))
    columns = list(dict.fromkeys(column for _, column in findings))
    for start in range(0, len(columns), width):
        some = columns[start : start + width]
        rows = [
            [name, *(cell(findings.get((name, column))) for column in some)]
            for name in names[:_MOST_ROWS]
        ]
        if len(names) > _MOST_ROWS:
            rows.append([f"and {len(names) - _MOST_ROWS:,} more"])
        yield Table([title, *some], rows)


def _horizon_table(result: AuditResult) -> Table:
    sizes = {
        (one["policy"], one["horizon"]): one["ess_learners"] for one in pooled(result.horizons)
    }
    last = result.settings["horizon"]
    steps = [step for step in (1, 2, 3, 5, 10) if step < last] + [last]
    rows = [
        [policy, *(number(sizes.get((policy, step)), ",.0f") for step in steps)]
        for policy in result.settings["policies"]
    ]
    return Table(["Effective learners at horizon", *map(str, steps)], rows)

"""The audit's report, in the order of a reader's questions."""

from collections.abc import Sequence
from dataclasses import replace

from tutorlens.auditing.result import AuditResult
from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.exploring import Description, describe
from tutorlens.report.advice import advise, mastery_commands
from tutorlens.report.html import lifts, source
from tutorlens.report.html.checks import checks
from tutorlens.report.html.drawing import as_document
from tutorlens.report.html.estimators import estimators
from tutorlens.report.html.exploring import exploring
from tutorlens.report.html.folder import Files
from tutorlens.report.html.pieces import Page, Section
from tutorlens.report.html.tables import table_files
from tutorlens.report.wording import pooled, with_topic_titles


def audit_files(
    result: AuditResult, log: AnswerLog | None, *, about: str = "", first: Sequence[Section] = ()
) -> Files:
    result = _without_learner_ids(result, log)
    tables, result = result.to_dict(), with_topic_titles(result)
    checked = None if log is None else describe(log)
    page = answer_page(result, log, checked)
    sections = [*first, *page.sections]
    if result.topics:
        sections += [checks(result), *estimators(result)]
    if checked:
        sections.append(exploring(checked))
    sections.append(
        source.provenance(result.log, result.reading_notes, result.settings, log, checked)
    )
    explored = {f"log_{name}": table for name, table in checked.tables.items()} if checked else {}
    document = as_document(replace(page, title=page.title + about, sections=sections))
    return {**table_files(tables, explored), ".html": document.encode()}


def answer_page(
    result: AuditResult, log: AnswerLog | None = None, checked: Description | None = None
) -> Page:
    """The advice and the findings, without the checks."""
    advice, sections, commands = advise(result), [], []
    if checked and checked.warnings:
        advice = replace(advice, sure=[*checked.warnings, *advice.sure])
    if advice.offers_mastery:
        commands = mastery_commands(source.log_arguments(log))
    if pooled(result.findings):
        sections = [
            lifts.overall(result),
            *lifts.by_topic(result),
            *lifts.by_split(result),
            *lifts.trade_off(result),
            *lifts.horizons(result),
            *lifts.arms(result),
        ]
    title = "Tutor audit" + (", by the paper's method" * (result.settings["method"] == "paper"))
    return Page(title, source.subtitle(result.log, log), advice, commands, sections)


def _without_learner_ids(result: AuditResult, log: AnswerLog | None) -> AuditResult:
    """A split by learner, under whatever column name, shows numbers in place of the ids."""
    groups = dict.fromkeys(split["group"] for split in result.splits)
    learners = set() if log is None or not groups else set(log.names("learner"))
    if result.settings["by"] != "learner" and 2 * len(learners & groups.keys()) <= len(learners):
        return result
    names = {group: f"Learner #{place}" for place, group in enumerate(groups, start=1)}
    splits = tuple({**split, "group": names[split["group"]]} for split in result.splits)
    return replace(result, splits=splits)

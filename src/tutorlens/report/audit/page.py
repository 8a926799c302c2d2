"""The audit's report, in the order of a reader's questions."""

from dataclasses import replace

from tutorlens.auditing.result import AuditResult
from tutorlens.log.answer_log import AnswerLog
from tutorlens.log.exploring import Description
from tutorlens.report.about_log import log_arguments
from tutorlens.report.audit import lifts
from tutorlens.report.audit.advice import advise, mastery_commands
from tutorlens.report.audit.checks import checks
from tutorlens.report.audit.estimators import estimators
from tutorlens.report.audit.wording import pooled, reward_title, with_topic_titles
from tutorlens.report.blocks import Page


def audit_page(result: AuditResult, log: AnswerLog | None, described: Description | None) -> Page:
    result = _without_learner_ids(result, log)
    tables, result = result.to_dict(), with_topic_titles(result)
    advice, sections = advise(result), []
    if described:
        advice = replace(advice, sure=[*described.warnings, *advice.sure])
    if advice.offers_mastery:
        advice = replace(advice, commands=mastery_commands(log_arguments(log)))
    if pooled(result.findings):
        sections = [
            lifts.overall(result),
            *lifts.by_topic(result),
            *lifts.by_split(result),
            *lifts.trade_off(result),
            *lifts.horizons(result),
            *lifts.arms(result),
        ]
    return Page(
        "Tutor audit" + (", by the paper's method" * (result.settings["method"] == "paper")),
        [advice, *sections],
        appendix=[checks(result), *estimators(result)] if result.topics else (),
        settings={
            **result.settings,
            "rewards": [reward_title(result, one) for one in result.rewards],
        },
        reading_notes=result.reading_notes,
        tables=tables,
        explores=True,
    )


def _without_learner_ids(result: AuditResult, log: AnswerLog | None) -> AuditResult:
    """A split by learner, under whatever column name, shows numbers in place of the ids."""
    groups = dict.fromkeys(split["group"] for split in result.splits)
    learners = set() if log is None or not groups else set(log.names("learner"))
    if result.settings["by"] != "learner" and 2 * len(learners & groups.keys()) <= len(learners):
        return result
    names = {group: f"Learner #{place}" for place, group in enumerate(groups, start=1)}
    splits = tuple(replace(split, group=names[split.group]) for split in result.splits)
    return replace(result, splits=splits)

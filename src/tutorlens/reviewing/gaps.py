"""What a log cannot support, each with what to log."""

from collections.abc import Iterator, Sequence

from tutorlens.auditing.stages import FIXED_ORDER
from tutorlens.auditing.verdicts import FEWEST_TO_AUDIT
from tutorlens.items.evidence import FEWEST_LEARNERS
from tutorlens.mastery.comparing import CompareResult
from tutorlens.mastery.fitting import FitResult
from tutorlens.report.audit.advice import LEARNING
from tutorlens.report.audit.wording import pooled
from tutorlens.report.wording import counted
from tutorlens.reviewing.result import Action, Gap
from tutorlens.reviewing.running import Run

_SUBJECTS = {
    "audit": "Which choices teach more",
    "recommend": "What to choose instead",
    "mastery": "Whether to change the mastery rule",
    "content": "Whether every question is sound",
    "experiment": "Whether a change worked",
}
_MORE_LEARNERS = "Log more learners."
_PROBES = "Choose one question in ten at random, and log probe and propensity."

Lack = tuple[str, str]
"""The reason and the remedy."""


def gaps_of(run: Run, actions: Sequence[Action]) -> Iterator[Gap]:
    lacks = {
        "audit": _audit,
        "recommend": _recommend,
        "mastery": _mastery,
        "content": _content,
        "experiment": _experiment,
    }
    for part, subject in _SUBJECTS.items():
        if part == "mastery" and any(one.part == part for one in actions):
            continue  # the action says what it rests on
        if lack := _refused(run, part) if part in run.refusals else lacks[part](run):
            yield Gap(part, subject, *lack)
    if run.parts.content and not run.log.has("response_time"):
        yield Gap("content", "Which questions are slow", "None is timed.", "Log response_time.")


def _refused(run: Run, part: str) -> Lack:
    reason, _, remedy = " ".join(run.refusals[part].split()).partition(". ")
    few = len(run.log.names("learner")) < FEWEST_TO_AUDIT
    usual = _MORE_LEARNERS if few else "Log practice on several items, both right and wrong."
    return reason.rstrip(".") + ".", remedy or usual


def _too_few(run: Run) -> Lack | None:
    learners = len(run.log.names("learner"))
    reason = f"A verdict needs {FEWEST_TO_AUDIT} learners, and the log has {learners}."
    return (reason, _MORE_LEARNERS) if learners < FEWEST_TO_AUDIT else None


def _audit(run: Run) -> Lack | None:
    assert run.parts.audit is not None
    result = run.parts.audit
    learning = [one for one in pooled(result.findings) if one["reward"] in LEARNING]
    if any(one["verdict"] != "unknown" for one in learning):
        return None
    if not result.findings and result.skipped:
        reason = result.skipped[0]["reason"]
        if any(one["reason"] == FIXED_ORDER for one in result.skipped):
            return "The order is fixed.", "Vary it between learners."
        said = f"No topic could be audited: {reason.rstrip('.')}."
        return _too_few(run) or (said, "Log more practice.")
    if few := _too_few(run):
        return few
    if learning:
        return "Every verdict on learning is unknown.", _PROBES
    if not run.log.has("time"):
        return "The log has no clock.", "Log time, and ask some items again a day later."
    return "Nothing measures lasting learning.", "Ask some items again a day or more later."


def _recommend(run: Run) -> Lack | None:
    result = run.parts.recommend
    if result is None:
        return (
            "The log has no clock and few repeats, so no policy was sought.",
            "Log time, and repeat items.",
        )
    if result.finding().verdict != "unknown":
        return None
    if few := _too_few(run):
        return few
    reason = result.finding("best-found" if result.near_today else "recommended").reason
    reason = (reason or "No gain is shown.").partition(". ")[0].rstrip(".") + "."
    if "--delay" in (result.finding().reason or ""):
        return reason, "Log later returns, or set a shorter --delay."
    return reason, "Run the policy, which stays near today's and explores, and log its propensity."


def _mastery(run: Run) -> Lack | None:
    result = run.parts.mastery
    if isinstance(result, FitResult):
        return "Too few later answers can check one.", "Let a random few run on, or log a test."
    assert isinstance(result, CompareResult)
    if result.switch["verdict"] == "trade" and not result.switch["new"]["met"]:
        reason = f"For {result.standard}, the fitted rule misses its error rates."
        return reason, "Try another --accuracy."
    if result.switch["verdict"] != "withheld":
        return None
    side = min(("below", "above"), key=lambda one: result.protocol[one])
    learners = counted(result.protocol[side], "learner")
    reason = f"Its check has {learners} clearly {side} {result.standard}."
    return reason, "Log more, or set --accuracy."


def _content(run: Run) -> Lack | None:
    assert run.parts.content is not None
    checked = run.parts.content.items["checked"]
    if checked.all():
        return None
    reason = f"{(~checked).sum():,} of {len(checked):,} are unchecked."
    return reason, f"Log answers to each from {FEWEST_LEARNERS} or more learners."


def _experiment(run: Run) -> Lack | None:
    result = run.parts.experiment
    if result is None:
        return "The log has no arms.", "Assign learners at random, and log arm and a later test."
    if result.decision.action == "keep going":
        return "It is not settled yet.", f"{result.decision.headline}."
    if result.decision.action == "cannot tell":
        return f"{result.decision.headline}.", "Give every arm the same test, with role test."
    return None

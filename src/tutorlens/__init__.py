"""Audit an adaptive tutor's choices and decide mastery, from its answer log."""

from tutorlens.exports import lazy_exports

_MODULES = {
    "AnswerLog": ".log.answer_log",
    "AuditResult": ".auditing.result",
    "InputError": ".errors",
    "audit": ".auditing.pipeline",
    "check": ".checking",
    "demo": ".demonstration",
    "mastery": ".mastery",
    "read_log": ".log.reading",
    "simulate": ".simulation.simulator",
    "write_report": ".report.html.writing",
}
__all__ = list(_MODULES)
__getattr__ = lazy_exports(__name__, _MODULES)

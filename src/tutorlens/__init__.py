"""Audit an adaptive tutor's choices and decide mastery, from its answer log."""

from typing import TYPE_CHECKING

from tutorlens.exports import lazy_exports

if TYPE_CHECKING:
    from tutorlens import experiment as experiment
    from tutorlens import mastery as mastery
    from tutorlens import model as model
    from tutorlens.auditing.pipeline import audit as audit
    from tutorlens.auditing.result import AuditResult as AuditResult
    from tutorlens.checking import check as check
    from tutorlens.courses.recommending import recommend as recommend
    from tutorlens.demonstration import demo as demo
    from tutorlens.errors import InputError as InputError
    from tutorlens.items.pipeline import content as content
    from tutorlens.log.answer_log import AnswerLog as AnswerLog
    from tutorlens.log.reading import read_log as read_log
    from tutorlens.model.learner_model import load_model as load_model
    from tutorlens.policies.selector import load_policy as load_policy
    from tutorlens.report.writing import write_report as write_report
    from tutorlens.reviewing.pipeline import review as review
    from tutorlens.simulation.simulator import simulate as simulate
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "AnswerLog": ".log.answer_log",
            "AuditResult": ".auditing.result",
            "InputError": ".errors",
            "audit": ".auditing.pipeline",
            "check": ".checking",
            "content": ".items.pipeline",
            "demo": ".demonstration",
            "experiment": ".experiment",
            "load_model": ".model.learner_model",
            "load_policy": ".policies.selector",
            "mastery": ".mastery",
            "model": ".model",
            "read_log": ".log.reading",
            "recommend": ".courses.recommending",
            "review": ".reviewing.pipeline",
            "simulate": ".simulation.simulator",
            "write_report": ".report.writing",
        },
    )

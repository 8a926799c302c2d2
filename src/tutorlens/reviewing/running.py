"""Run the commands that a log supports, side by side."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from tutorlens.auditing.pipeline import audit
from tutorlens.courses.recommending import recommend
from tutorlens.errors import InputError
from tutorlens.experiment.analysing import analyse
from tutorlens.items.pipeline import content
from tutorlens.log.answer_log import AnswerLog
from tutorlens.mastery.baselines import find_cut
from tutorlens.mastery.comparing import CompareResult, compare
from tutorlens.mastery.fitting import FitResult, fit
from tutorlens.mastery.runs import practice_runs
from tutorlens.model.design import FEW_REPEATS
from tutorlens.model.fitting import fit_forms
from tutorlens.model.learner_model import LearnerModel
from tutorlens.model.sequences import Sequences
from tutorlens.progress import Progress
from tutorlens.reviewing.result import Parts
from tutorlens.workers.tasks import Pending
from tutorlens.workers.threads import local_workers

_TOPICS_WITHOUT_LEARNING = 12
"""Audited where no reward measures learning, so that no action could come of the others."""
_MOST_ROWS_SIDE_BY_SIDE = 500_000
"""Beyond this each part keeps the cores busy alone, and two at once would only add their memory."""
_ACTIVITIES = {
    "model": "Fitting the learner model (the first run also compiles, which takes some seconds)",
    "recommend": "Searching for a better policy",
    "audit": "Auditing the tutor's choices",
    "mastery": "Fitting a mastery rule",
    "content": "Checking the questions",
    "experiment": "Comparing the arms",
}


@dataclass(frozen=True)
class Run:
    log: AnswerLog
    settings: dict[str, Any]
    parts: Parts
    refusals: dict[str, str]
    """By part, the command's own message."""
    top: int | None
    """How many topics the audit was held to."""


def run_parts(
    log: AnswerLog,
    *,
    accuracy: float,
    delay: float,
    seed: int,
    progress: Progress,
    choices: bool = False,
) -> Run:
    """The audit and `recommend` fit their own halves of the learners, since neither may judge by
    learners whom its model has seen. The others share one model."""
    sequences = Sequences.of(log)
    blind = not (log.has("time") or log.has("probe"))
    many = len(log.names("topic")) > _TOPICS_WITHOUT_LEARNING
    top = _TOPICS_WITHOUT_LEARNING if blind and many else None
    with local_workers() as workers:
        pending: dict[str, Pending] = {}

        def start(task: Callable[..., Any], *arguments: Any, **options: Any) -> Pending:
            earlier = list(pending.values())[-1:] * (len(sequences) > _MOST_ROWS_SIDE_BY_SIDE)
            job = partial(_or_refusal, partial(task, seed=seed, **options))
            return workers.submit(lambda *given: job(*given[len(earlier) :]), *earlier, *arguments)

        pending["model"] = start(_shared_model, log, sequences)
        if _can_schedule(sequences):
            pending["recommend"] = start(recommend, log, delay=delay)
        pending["audit"] = start(audit, log, top=top, choices=choices)
        pending["mastery"] = start(_mastery, log, sequences, pending["model"], accuracy=accuracy)
        pending["content"] = start(_content, log, pending["model"])
        if log.has("arm"):
            pending["experiment"] = start(analyse, log)
        found = {}
        for done, (name, one) in enumerate(pending.items()):
            progress(_ACTIVITIES[name], 0.9 * done / len(pending))
            found[name] = one.result()
    del found["model"]
    refusals = {name: one.message for name, one in found.items() if isinstance(one, InputError)}
    parts = Parts(**{name: one for name, one in found.items() if name not in refusals})
    return Run(log, {"accuracy": accuracy, "delay": delay, "seed": seed}, parts, refusals, top)


def _or_refusal(task: Callable[..., Any], *arguments: Any) -> Any:
    """One command's refusal stops only those that need its result."""
    for refusal in (one for one in arguments if isinstance(one, InputError)):
        return refusal
    try:
        return task(*arguments)
    except InputError as refusal:
        return refusal


def _can_schedule(rows: Sequences) -> bool:
    """A policy chooses when an item comes back, which takes a clock or repeats to learn."""
    asked = rows.answered & rows.practice
    return rows.timed or (asked & ~rows.first_attempt).sum() > FEW_REPEATS * asked.sum()


def _shared_model(log: AnswerLog, sequences: Sequences, *, seed: int) -> LearnerModel:
    return fit_forms(sequences, log.learner_hashes(seed), seed=seed, corrected=False).stored()


def _mastery(
    log: AnswerLog, sequences: Sequences, model: LearnerModel, *, accuracy: float, seed: int
) -> CompareResult | FitResult:
    """`compare` adds a verdict to the rule, but has none where a rule cut the runs short, and
    refuses a log that leaves it no answers to judge by."""
    if not find_cut(practice_runs(log, sequences))[0]:
        compared = _or_refusal(partial(compare, log, accuracy=accuracy, model=model, seed=seed))
        if isinstance(compared, CompareResult):
            return compared
    return fit(log, accuracy=accuracy, model=model, seed=seed)


def _content(log: AnswerLog, model: LearnerModel, *, seed: int) -> Any:
    return content(log, model=model, seed=seed)

"""A tour of both halves on a simulated log, where each estimate can be held against its truth."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from tutorlens.auditing.pipeline import audit
from tutorlens.auditing.result import AuditResult, Record
from tutorlens.log.answer_log import AnswerLog
from tutorlens.mastery.comparing import CompareResult, compare
from tutorlens.mastery.fitting import FitResult, fit
from tutorlens.progress import Progress, silent
from tutorlens.report.audit.lifts import truths
from tutorlens.report.folder import require_folder, save
from tutorlens.report.writing import report_files
from tutorlens.results import Result
from tutorlens.simulation.simulator import Simulation, simulate

_ROWS, _ITEMS = 40_000, 30
_ABOUT = ", on simulated data"


@dataclass(frozen=True, repr=False, eq=False)
class Demo(Result):
    audit: AuditResult
    paper_audit: AuditResult
    truths: tuple[Record, ...]
    """Findings of each `method`, with the `true_lift` and whether their range `covered` it."""
    fit: FitResult
    comparison: CompareResult
    files: tuple[Path, ...] = ()
    """The audit's report, the comparison's report and the mastery rule."""

    view = "demo"

    def of_method(self, method: str) -> list[Record]:
        return [one for one in self.truths if one["method"] == method]

    def to_polars(self) -> pl.DataFrame:
        return pl.DataFrame(list(self.truths), infer_schema_length=None)

    def to_dict(self) -> dict[str, Any]:
        return {
            "log": dict(self.audit.log),
            "truths": list(self.truths),
            "findings": list(self.audit.findings),
            "mastery_fit": self.fit.to_dict(),
            "mastery_compare": self.comparison.to_dict(),
            "files": [str(path) for path in self.files],
        }


def demo(
    folder: str | os.PathLike[str] | None = "tutorlens-demo",
    *,
    seed: int = 0,
    progress: Progress = silent,
) -> Demo:
    """Simulate a tutor, audit it by both methods, fit a mastery rule and compare it with others.

    Both reports and the rule go in `folder`, unless it is None.
    """
    if folder is not None:
        require_folder(folder)
    progress("Simulating a tutor (the first run also compiles, which takes some seconds)", 0)
    simulation = simulate(tutor="softmax", rows=_ROWS, items=_ITEMS, seed=seed)
    log = simulation.log
    progress("Auditing it", 0.2)
    ours = audit(log, choices=True, seed=seed)
    progress("Auditing it by the paper's method", 0.5)
    paper = audit(log, method="paper", rewards="correct", choices=True, seed=seed)
    progress("Working out the truth", 0.6)
    scored = (
        *_scored(simulation, ours, ["correct", "gain"]),
        *_scored(simulation, paper, ["correct"]),
    )
    progress("Fitting and comparing mastery rules", 0.7)
    comparison = compare(log, median=True, seed=seed)
    fitted = fit(log, accuracy=comparison.standard.level, seed=seed)
    result = Demo(
        replace(ours, choices=None), replace(paper, choices=None), scored, fitted, comparison
    )
    progress("Writing the reports", 0.9)
    return result if folder is None else replace(result, files=_write(result, log, folder))


def _scored(simulation: Simulation, result: AuditResult, rewards: list[str]) -> Iterator[Record]:
    truth = simulation.truth(choices=result.choices, rewards=rewards)
    lifts = truth.filter(pl.col("topic").is_null()).select("policy", "reward", "lift")
    for policy, reward, lift in lifts.iter_rows():
        one = result.finding(policy, reward)
        covered = one["lift_low"] <= lift <= one["lift_high"]
        yield {"method": result.settings["method"], **one, "true_lift": lift, "covered": covered}


def _write(result: Demo, log: AnswerLog, folder: str | os.PathLike[str]) -> tuple[Path, ...]:
    beside = truths({"default": result.audit, "paper": result.paper_audit}, result.truths)
    stems = save(
        folder,
        {
            "audit": report_files(result.audit, log, about=_ABOUT, first=[beside]),
            "mastery": report_files(result.comparison, log, about=_ABOUT),
            "rule": {".json": result.fit.rule.model_dump_json().encode()},
        },
    )
    endings = {"audit": ".html", "mastery": ".html", "rule": ".json"}
    return tuple(stems[kind].with_suffix(ending) for kind, ending in endings.items())

"""`review`: read once, run the parts, restate their verdicts, and write one folder."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tutorlens.auditing.settings import seconds_in
from tutorlens.errors import InputError
from tutorlens.experiment.units import read_with_groups
from tutorlens.mastery.standard import USUAL_ACCURACY, USUAL_MARGIN, standard_of
from tutorlens.progress import Progress, silent
from tutorlens.report.about_log import log_arguments
from tutorlens.report.blocks import Advice, Section
from tutorlens.report.display import page_of, view_of
from tutorlens.report.folder import Files, require_folder, save, stem_for
from tutorlens.report.writing import report_files
from tutorlens.results import Result
from tutorlens.reviewing.actions import Commands, actions_of
from tutorlens.reviewing.gaps import gaps_of
from tutorlens.reviewing.result import QUESTIONS, Answer, Review
from tutorlens.reviewing.running import Run, run_parts

USUAL_DELAY = "7d"
_LONGEST_DELAY = 10 * 365 * 86_400


def review(
    log: Any,
    folder: str | os.PathLike[str] | None = None,
    *,
    accuracy: float = USUAL_ACCURACY,
    delay: float | str = USUAL_DELAY,
    reading: Mapping[str, Any] | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Review:
    """Run all that a log supports, and say what to do about it.

    Args:
        log: What `read_log` returned, or anything that it reads.
        folder: Write `index.html` there, beside each part's report, the policy and the rule.
        accuracy: What mastery means, as in `mastery.fit`.
        delay: When the items known are counted, as in `recommend`.
        reading: Keywords of `read_log`, for a log that has not been read yet.
    """
    # From a part, these would pass for something that the log lacks.
    standard_of(accuracy, None, None, USUAL_MARGIN)
    if not 0 <= seconds_in(delay) <= _LONGEST_DELAY:
        raise InputError(f"--delay is {delay!r}. Give a time from 0 to ten years.")
    if folder is not None:
        require_folder(folder)
    progress("Reading the log", 0.0)
    log = read_with_groups(log, reading, None)
    run = run_parts(log, accuracy=accuracy, delay=seconds_in(delay), seed=seed, progress=progress)
    if folder is None:
        return review_of(run)
    progress("Writing the reports", 0.9)
    return written(run, folder)


def review_of(run: Run, files: Mapping[str, Path] | None = None, source: str = "") -> Review:
    """`source` stands for the log in commands."""
    log, files = run.log, files or {}
    commands = Commands(source or log.origin.pasteable(), files, run.settings["seed"])
    actions = actions_of(run.parts, commands)
    return Review(
        actions=actions,
        answers=tuple(
            Answer(name, QUESTIONS[name], _headline(part))
            for name, part in run.parts.found().items()
        ),
        unsupported=tuple(gaps_of(run, actions)),
        doubts=tuple(note for note in log.notes if "add --" in note),
        notes=tuple(_left_out(run)),
        parts=run.parts,
        settings=run.settings,
        log=log.summary(),
        reading_notes=log.notes,
        files=files,
    )


def written(
    run: Run,
    folder: str | os.PathLike[str],
    *,
    about: str = "",
    first: Mapping[str, Sequence[Section]] | None = None,
) -> Review:
    """`about` ends each title, and `first` has sections to open a part's page, or the `index`."""
    parts, first = run.parts, first or {}
    kinds, reports = {}, dict[str, Files]()
    for name, part in parts.found().items():
        kinds[name] = kind = view_of(part).REPORT
        reports[kind] = report_files(part, run.log, about=about, first=first.get(name, ()))
    shipped = {
        "policy": parts.recommend.policy if parts.recommend else None,
        "rule": parts.mastery.rule if parts.mastery else None,
    }
    for kind, one in shipped.items():
        if one is not None:
            kinds[kind], reports[kind] = kind, {".json": f"{one.model_dump_json()}\n".encode()}
    names = {
        name: stem_for(folder, kind, reports[kind]) + (".json" if name in shipped else ".html")
        for name, kind in kinds.items()
    }
    # The page may be forwarded, so it names no folder above its own.
    near = Path(Path(folder).name if Path(folder).is_absolute() else folder)
    page = review_of(run, {name: near / one for name, one in names.items()}, log_arguments(run.log))
    reports["index"] = report_files(page, run.log, about=about, first=first.get("index", ()))
    index = save(folder, reports)["index"].with_suffix(".html")
    files = {"index": index} | {name: Path(folder, one) for name, one in names.items()}
    return review_of(run, files)


def _headline(part: Result) -> str:
    page = page_of(part)
    if isinstance(page.blocks[0], Advice):
        return page.blocks[0].headline
    title = page.title.removeprefix("Content: ")
    return title[:1].upper() + title[1:]


def _left_out(run: Run) -> Iterator[str]:
    if run.top and run.parts.audit and run.parts.audit.findings:
        yield f"With no measure of learning, only the {run.top} largest topics were audited."

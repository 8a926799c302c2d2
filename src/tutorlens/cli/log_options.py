"""The LOG argument and the reading options, for every command that reads a log."""

import functools
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tutorlens.errors import InputError

if TYPE_CHECKING:
    from tutorlens.log.answer_log import AnswerLog


@dataclass(frozen=True)
class LogSource:
    """A log as the command line names it. `options` are keywords of `read_log`."""

    paths: tuple[Path, ...]
    options: dict[str, Any]

    def read(self, keep: Iterable[str] = ()) -> "AnswerLog":
        from tutorlens.log.reading import read_log

        return read_log(self.paths, **self.reading(keep))

    def reading(self, keep: Iterable[str] = ()) -> dict[str, Any]:
        return self.options | {"keep": tuple(keep)}


def _choice(values: str, purpose: str) -> Any:
    return typer.Option(metavar=values, help=purpose)


def _condition(purpose: str) -> Any:
    return _choice("COLUMN=VALUE", f"{purpose} Repeatable.")


def _source(
    log: Annotated[
        list[Path], typer.Argument(metavar="LOG...", help="The log: files, or a folder of them.")
    ],
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="OURS=YOURS", help="Name a column: learner=user_id. Repeatable."),
    ] = None,
    format: Annotated[
        str | None, _choice("NAME", "A known layout, if the header does not show it.")
    ] = None,
    response_unit: Annotated[str | None, _choice("s|ms", "The unit of response times.")] = None,
    where: Annotated[list[str] | None, _condition("Read only such rows.")] = None,
    topic: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Read only this topic. Repeatable.")
    ] = None,
    test: Annotated[list[str] | None, _condition("Such rows are a test, not practice.")] = None,
    study: Annotated[list[str] | None, _condition("Such rows were shown, not asked.")] = None,
    pass_score: Annotated[
        float | None, _choice("SCORE", "The least score that counts as right.")
    ] = None,
    right: Annotated[
        list[str] | None, _choice("VALUE", "A value that is right; others are wrong. Repeatable.")
    ] = None,
    dates: Annotated[
        str | None, _choice("ORDER", "For 01/02/03: day-first, month-first or year-first.")
    ] = None,
    time_unit: Annotated[
        str | None, _choice("s|ms|us|ns|min|days", "The unit of times that are bare numbers.")
    ] = None,
    decimal: Annotated[str | None, _choice("point|comma", "The decimal mark.")] = None,
    encoding: Annotated[str | None, _choice("NAME", "For text that is not UTF-8: cp1252.")] = None,
    sheet: Annotated[str | None, _choice("NAME", "The sheet to read in a workbook.")] = None,
) -> LogSource:
    options = {name: value for name, value in locals().items() if name not in ("log", "column")}
    options["columns"] = {ours: yours[-1] for ours, yours in pairs("--column", column).items()}
    for name in ("where", "test", "study"):
        options[name] = pairs(f"--{name}", options[name])
    return LogSource(tuple(log), options)


def pairs(option: str, texts: list[str] | None) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        if not (name and equals):
            example = "learner=user_id" if option == "--column" else "phase=posttest"
            raise InputError(f"{option} {text} needs a name and a value: {option} {example}")
        found.setdefault(name.strip(), []).append(value)
    return found


def reads_log(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `source: LogSource` parameter by LOG and the reading options.

    LOG takes the place of `source` among the arguments. Put this below `@app.command()`.
    """
    log, *options = inspect.signature(_source).parameters.values()
    own = inspect.signature(command, eval_str=True).parameters.values()
    parameters = [log if one.name == "source" else one for one in own] + options

    @functools.wraps(command)
    def run(**given: Any) -> None:
        source = _source(**{one.name: given.pop(one.name) for one in (log, *options)})
        command(source=source, **given)

    run.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [one.replace(kind=one.KEYWORD_ONLY) for one in parameters]
    )
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return run

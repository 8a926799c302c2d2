"""Every file is read and written through here: an output is whole, and never replaces an input."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from tutorlens.errors import InputError

PathLike = str | os.PathLike[str]

# Kept for the whole process, because in Python the call that saves never sees the one that read.
# They are paths and not inodes, which a deleted file hands on to a new one.
_inputs: set[tuple[str, str]] = set()
_planned_outputs: list[PathLike] = []


def protect(path: PathLike, kind: str) -> None:
    """Note that a file is an input. `kind` says what it holds, such as `log` or `rule`."""
    for output in _planned_outputs:
        if _same_file(output, path):
            raise _would_replace(output, path, kind)
    _inputs.add((os.path.realpath(path), kind))


def open_input(path: PathLike, kind: str) -> IO[bytes]:
    protect(path, kind)
    return Path(path).open("rb")


def require_replaceable(path: PathLike, *, renews: str | None = None) -> None:
    """Refuse an input under any name, unless it was read as the kind that the output `renews`."""
    real = Path(os.path.realpath(path))
    if not os.path.lexists(real):
        return
    if not real.is_file():
        what = "a folder" if real.is_dir() else "not an ordinary file"
        raise InputError(f"Cannot write {path}: it is {what}. Give a file's name.")
    for known, kind in _inputs.copy():
        if kind != renews and _same_file(real, known):
            raise _would_replace(path, known, kind)


@contextmanager
def planned_output(path: PathLike) -> Iterator[None]:
    """Within this block, reading `path` is refused at once, and not after the work is done."""
    _planned_outputs.append(path)
    try:
        yield
    finally:
        _planned_outputs.remove(path)


@contextmanager
def whole_file(path: PathLike, *, renews: str | None = None) -> Iterator[Path]:
    """Give a draft path to write, and move it to `path` once the block has finished.

    `renews` lets a program load a rule, say, and later save a new rule in its place.
    """
    target = Path(path)
    try:
        require_replaceable(target, renews=renews)
        draft = target.with_name(f".{os.getpid()}.draft.{target.name}")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            # The block may itself have read the file.
            require_replaceable(target, renews=renews)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}.") from error


def _same_file(one: PathLike, other: PathLike) -> bool:
    try:
        # `realpath` also sees through `new/..`, where writing would first make the folder `new`.
        return Path(os.path.realpath(one)).samefile(other)
    except OSError:
        return False


def _would_replace(output: PathLike, known: PathLike, kind: str) -> InputError:
    return InputError(
        f"Writing {output} would overwrite an input, the {kind} {known}. Give another file."
    )

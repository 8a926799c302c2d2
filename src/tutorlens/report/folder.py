"""Put a report's files in a folder: all or none, and never over a file that is someone else's.

A hidden record lists what each kind of report wrote, with checksums. Only a file that still matches
it is ours to replace or remove, so a table that someone has since edited is safe too.
"""

import json
import os
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from hashlib import file_digest, sha256
from itertools import count
from pathlib import Path

from tutorlens.errors import InputError
from tutorlens.files import require_replaceable

Files = Mapping[str, bytes]
"""By the end of the name, which follows the report's kind: `.html`, `-findings.csv`."""
STEM = "\0stem\0"
"""In a page, the start of its files' names, which the folder decides. No log's text can pass for
it, since a page keeps no control character."""


def require_folder(folder: str | os.PathLike[str]) -> None:
    """Refuse before the work, not after it."""
    path = Path(folder)
    nearest = next(one for one in (path, *path.absolute().parents) if os.path.lexists(one))
    if not nearest.is_dir():
        raise InputError(f"Cannot write a report in {path}: {nearest} is a file. Name a folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write a report in {path}: it is read-only. Name another folder.")


def save(folder: str | os.PathLike[str], reports: Mapping[str, Files]) -> dict[str, Path]:
    """Gives each kind's path without its ending: `audit`, or `audit-2` where that was taken."""
    path = Path(folder)
    require_folder(path)
    try:
        stems, earlier, new = {}, set[str](), dict[str, bytes]()
        for kind, files in reports.items():
            record = path / f".tutorlens-{kind}.json"
            ours = _ours(record)
            stems[kind] = _free_stem(path, kind, files, ours)
            named = {stems[kind] + ending: content for ending, content in files.items()}
            if (page := f"{stems[kind]}.html") in named:
                named[page] = named[page].replace(STEM.encode(), stems[kind].encode())
            digests = {name: sha256(content).hexdigest() for name, content in named.items()}
            new |= named | {record.name: json.dumps({"tutorlens": digests}).encode()}
            for name in ours:
                require_replaceable(path / name, renews=kind)
            earlier |= ours
        _exchange(path, earlier, new)
    except OSError as error:
        raise InputError(f"Cannot write a report in {path}: {error.strerror or error}.") from error
    return {kind: path / stem for kind, stem in stems.items()}


def stem_for(folder: str | os.PathLike[str], kind: str, files: Files) -> str:
    """The name that `save` will give these files, for a page that links to them."""
    return _free_stem(Path(folder), kind, files, _ours(Path(folder, f".tutorlens-{kind}.json")))


def _ours(record: Path) -> set[str]:
    if not os.path.lexists(record):
        return set()
    try:
        digests = dict(json.loads(record.read_bytes())["tutorlens"])
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{record} is not the list of a report's files. Remove it, or name another folder."
        ) from None
    ours = {record.name}
    for path in record.parent.iterdir():
        if path.name in digests and path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                if file_digest(file, "sha256").hexdigest() == digests[path.name]:
                    ours.add(path.name)
    return ours


def _free_stem(folder: Path, kind: str, files: Files, ours: set[str]) -> str:
    def free(name: str) -> bool:
        return name in ours or not os.path.lexists(folder / name)

    stems = (kind if number == 1 else f"{kind}-{number}" for number in count(1))
    return next(stem for stem in stems if all(free(stem + ending) for ending in files))


def _exchange(folder: Path, earlier: set[str], new: Mapping[str, bytes]) -> None:
    """Write everything aside, then only rename. Any failure undoes each step taken."""
    with ExitStack() as undo_folders:
        for made in reversed([one for one in (folder, *folder.parents) if not one.exists()]):
            undo_folders.callback(_remove_if_empty, made)
        folder.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(prefix=".draft-", dir=folder) as aside,
            ExitStack() as undo,
        ):
            for name, content in new.items():
                Path(aside, name).write_bytes(content)
            moves = [(folder / name, Path(aside, f"earlier-{name}")) for name in earlier]
            moves += [(Path(aside, name), folder / name) for name in new]
            for source, target in moves:
                undo.callback(_move_back, source, target)
                source.replace(target)
            undo.pop_all()
        undo_folders.pop_all()


def _move_back(source: Path, target: Path) -> None:
    if not source.exists() and target.exists():
        target.replace(source)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()

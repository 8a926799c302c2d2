"""Three lines a learner, and no header: a count or an id, the items, and 1 or 0 for each."""

import re
from collections.abc import Sequence
from typing import IO

import polars as pl

from tutorlens.errors import InputError
from tutorlens.log.containers.table import Table, frame_table

_COUNT = r"\d+(,\d+)?"
_ANSWERS = r"[01](,[01])*"


def is_three_lines(lines: Sequence[str]) -> bool:
    first = [text for line in lines if (text := _tidy(line))][:3]
    return len(first) == 3 and _is_learner(first) and first[1].count(",") == first[2].count(",")


def three_lines_table(name: str, file: IO[bytes]) -> Table:
    file.seek(0)
    every = enumerate(file.read().decode("utf-8-sig", "replace").splitlines(), 1)
    places, lines = zip(*((at, text) for at, line in every if (text := _tidy(line))), strict=True)
    for start in range(0, len(lines), 3):
        if not _is_learner(lines[start : start + 3]):
            raise InputError(
                f"{name} has three lines a learner, but those from line {places[start]} are not a "
                "count, the items, and 1 or 0 for each. Mend or remove them."
            )
    cells = {"line of items": lines[1::3], "line of answers": lines[2::3]}
    return frame_table(name, pl.DataFrame(cells))


def _is_learner(lines: Sequence[str]) -> bool:
    return len(lines) == 3 and all(map(re.fullmatch, (_COUNT, _ANSWERS), lines[::2]))


def _tidy(line: str) -> str:
    """A spreadsheet pads the short lines, and may use another separator."""
    return re.sub(r"[;\t]", ",", re.sub(r'[ "\r\n]', "", line)).rstrip(",")

"""Excel and OpenDocument workbooks."""

from typing import IO

import fastexcel

from tutorlens.errors import InputError
from tutorlens.log.cells import listed, quoted
from tutorlens.log.containers.table import (
    HEADER_WITHIN,
    Table,
    frame_table,
    header_ranking,
    tidy_header,
)
from tutorlens.log.mapping import NotALog
from tutorlens.log.options import ReadOptions, option


def spreadsheet_table(name: str, file: IO[bytes], options: ReadOptions) -> Table:
    """The sheet, and the row in it, that has the most known column names."""
    rank = header_ranking(options)
    found = {}
    try:
        book = fastexcel.read_excel(file.read())
        if options.sheet is not None and options.sheet not in book.sheet_names:
            raise InputError(
                f"{name} has no sheet {quoted(options.sheet)}. It has {listed(book.sheet_names)}."
            )
        for sheet in book.sheet_names if options.sheet is None else [options.sheet]:
            cells = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string")
            frame = cells.to_polars()
            top = [[cell or "" for cell in row] for row in frame.head(HEADER_WITHIN + 1).rows()]
            if top:
                header = max(top, key=rank)
                found[sheet] = (rank(header), header, top.index(header) + 1, frame)
    except fastexcel.FastExcelError as error:
        raise NotALog(
            f"{name} is not a workbook that can be read ({str(error).splitlines()[0]}). "
            "If it is a zip archive, unpack it; otherwise save it again as .xlsx or .csv."
        ) from None
    if not found:
        raise NotALog(f"{name} is empty. Export the log again.")
    best, header, skipped, frame = max(found.values(), key=lambda sheet: sheet[0])
    rivals = [sheet for sheet, (score, *_) in found.items() if score[0] >= 3 or score == best]
    if len(rivals) > 1 and best[0] >= 3:
        raise InputError(
            f"{name} has several sheets that look like logs: {listed(rivals)}. "
            f"Choose one: {option('--sheet', rivals[0])}"
        )
    frame.columns = tidy_header(header, name)
    return frame_table(name, frame.slice(skipped), skipped + 1)

"""The largest input that is read. Each limit is well above real use."""

from tutorlens.errors import InputError

ROWS = 100_000_000
ITEMS_IN_TOPIC = 500_000
COLUMNS = 5_000
CELL_BYTES = 10_000
"""In the columns that are read. Long text in other columns is passed over."""
JSON_DEPTH = 64
UNPACKED_BYTES = 32 * 2**30
"""For a file that is first copied: gzipped, piped or in another encoding."""
PACKING_RATIO = 500
"""Logs shrink 5 to 30 times in gzip. This applies once 256 MB have been unpacked."""


def check_rows(rows: int, name: str) -> None:
    if rows > ROWS:
        raise InputError(
            f"{name} takes the log past the limit of {ROWS:,} rows on one machine. "
            "Split it by learner or by period."
        )


def check_columns(columns: int, name: str) -> None:
    if columns > COLUMNS:
        raise InputError(
            f"{name} has {columns:,} columns, past the limit of {COLUMNS:,}. "
            "A log has one answer a row."
        )

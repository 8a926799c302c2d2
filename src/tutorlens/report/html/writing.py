"""`write_report`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from tutorlens.errors import InputError
from tutorlens.log.reading import read_log
from tutorlens.report.html.folder import save
from tutorlens.results import Result

if TYPE_CHECKING:
    from tutorlens.auditing.result import AuditResult
    from tutorlens.mastery.comparison.result import CompareResult


def write_report(result: Result, folder: str | os.PathLike[str], *, log: Any = None) -> Path:
    """Write one HTML file that opens offline, with its tables as CSV and JSON. Gives its path.

    It is `audit.html` or `mastery.html`. An earlier report of that kind is replaced. No other file
    is: where one has a name that the report needs, the report becomes `audit-2.html`.

    Args:
        result: What `audit` or `mastery.compare` returned.
        folder: It is made if need be.
        log: The log that gave the result. It adds the exploratory tables and figures, the column
            mapping and the checksum.
    """
    log = None if log is None else read_log(log)
    # Each half of the package is slow to import, so only the one in use is.
    if getattr(result, "view", None) == "audit":
        from tutorlens.report.html.audit_page import audit_files

        kind, files = "audit", audit_files(cast("AuditResult", result), log)
    elif getattr(result, "view", None) == "mastery_compare":
        from tutorlens.report.html.mastery_page import mastery_files

        kind, files = "mastery", mastery_files(cast("CompareResult", result), log)
    else:
        raise InputError(
            f"There is no report for a {type(result).__name__}. Give what audit or "
            "mastery.compare returned."
        )
    return save(folder, {kind: files})[kind].with_suffix(".html")

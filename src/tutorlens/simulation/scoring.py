"""The result that `tutorlens simulate` prints."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from tutorlens.results import Result
from tutorlens.simulation.simulator import Simulation


@dataclass(frozen=True, repr=False, eq=False)
class TrueValues(Result):
    simulation: Simulation
    findings: pl.DataFrame
    """From `Simulation.truth`."""
    horizon: int
    truth_file: Path
    log_file: Path | None
    """Where the log has just been written, if it has."""
    view = "true_values"

    def to_polars(self) -> pl.DataFrame:
        return self.findings

    def to_dict(self) -> dict[str, Any]:
        return self.simulation.to_dict() | {
            "log_file": self.log_file and str(self.log_file),
            "truth_file": str(self.truth_file),
            "horizon": self.horizon,
            "findings": self.findings.to_dicts(),
        }

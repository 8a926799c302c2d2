"""Learners and tutors with known truth."""

from typing import TYPE_CHECKING

from tutorlens.exports import lazy_exports

if TYPE_CHECKING:
    from tutorlens.simulation.live import Cohort as Cohort
    from tutorlens.simulation.simulator import Simulation as Simulation
    from tutorlens.simulation.simulator import load_simulation as load_simulation
    from tutorlens.simulation.simulator import simulate as simulate
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "Cohort": ".live",
            "Simulation": ".simulator",
            "load_simulation": ".simulator",
            "simulate": ".simulator",
        },
    )

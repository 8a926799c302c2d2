"""Plan an A/B test, assign its arms, and read its result."""

from typing import TYPE_CHECKING

from tutorlens.exports import lazy_exports

if TYPE_CHECKING:
    from tutorlens.experiment.analysing import analyse as analyse
    from tutorlens.experiment.analysing import analyze as analyze
    from tutorlens.experiment.assigning import assign as assign
    from tutorlens.experiment.planning import plan as plan
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "analyse": ".analysing",
            "analyze": ".analysing",
            "assign": ".assigning",
            "plan": ".planning",
        },
    )

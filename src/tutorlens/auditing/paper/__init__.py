"""The off-policy audit of Hameed et al. (2026), as published: `--method paper`."""

from typing import TYPE_CHECKING

from tutorlens.exports import lazy_exports

if TYPE_CHECKING:
    from tutorlens.auditing.paper.method import REWARDS as REWARDS
    from tutorlens.auditing.paper.method import PaperMethod as PaperMethod
    from tutorlens.auditing.paper.models import PaperModels as PaperModels
    from tutorlens.auditing.paper.targets import POLICIES as POLICIES
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "POLICIES": ".targets",
            "PaperMethod": ".method",
            "PaperModels": ".models",
            "REWARDS": ".method",
        },
    )

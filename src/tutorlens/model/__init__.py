"""The one model of a learner: fit it, keep it, score a log with it, or step it live."""

from typing import TYPE_CHECKING

from tutorlens.exports import lazy_exports

if TYPE_CHECKING:
    from tutorlens.model.learner_model import LearnerModel as LearnerModel
    from tutorlens.model.learner_model import LearnerState as LearnerState
    from tutorlens.model.learner_model import load_model as load_model
    from tutorlens.model.modelling import fit as fit
    from tutorlens.model.predicting import predict as predict
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "LearnerModel": ".learner_model",
            "LearnerState": ".learner_model",
            "fit": ".modelling",
            "load_model": ".learner_model",
            "predict": ".predicting",
        },
    )

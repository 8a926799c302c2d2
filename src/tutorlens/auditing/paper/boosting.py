"""The paper's reward models (its section 4.3): LightGBM on the state and the item."""

from threading import Event
from types import ModuleType

from tutorlens.auditing.paper.states import FEATURES, Floats
from tutorlens.errors import InputError

TREES = 400
LEAF_ROWS = 200
_SETTINGS = {
    "learning_rate": 0.05,
    "num_leaves": 31,
    "min_data_in_leaf": LEAF_ROWS,
    "verbosity": -1,
    # The models fit side by side instead, which is faster and gives the same trees everywhere.
    "num_threads": 1,
    "force_row_wise": True,
    "deterministic": True,
}


def load_lightgbm() -> ModuleType:
    try:
        import lightgbm
    except OSError as error:
        raise InputError(
            f"LightGBM could not be loaded ({error}). It needs the OpenMP runtime: run "
            "`apt-get install libgomp1` on Debian or Ubuntu, or `brew install libomp` on macOS."
        ) from error
    return lightgbm


def fit_trees(inputs: Floats, reward: Floats, objective: str, abandoned: Event) -> str:
    """The model as text. `inputs` holds the state's features and then the item."""
    lightgbm = load_lightgbm()
    settings = {**_SETTINGS, "objective": objective}
    rows = lightgbm.Dataset(inputs, reward, categorical_feature=[len(FEATURES)], params=settings)
    booster = lightgbm.Booster(settings, rows)
    for _ in range(TREES):
        if abandoned.is_set() or booster.update():
            break
    return booster.model_to_string()

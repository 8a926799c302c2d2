"""The paper's reward models (its section 4.3): LightGBM on the state and the item."""

from types import ModuleType

import numpy as np

from tutorlens.auditing.paper.states import FEATURES, Floats, Places, States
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


def fit_trees(states: States, item: Places, reward: Floats, objective: str) -> str:
    """The model as text, fitted where `reward` is not NaN. The item is its last feature."""
    lightgbm = load_lightgbm()
    settings = {**_SETTINGS, "objective": objective}

    def dataset(rows: Places, bins_of: object = None) -> object:
        inputs = np.column_stack([states.features[states.of_row[rows]], item[rows]])
        return lightgbm.Dataset(
            inputs, reward[rows], bins_of, categorical_feature=[len(FEATURES)], params=settings
        )

    # Like rows side by side fit a sixth faster. Bins come from a sample of rows, so they are
    # taken in the log's order, and the trees are those of a plain fit.
    rows = np.flatnonzero(~np.isnan(reward))
    alike = np.argsort(item[rows] * len(states.features) + states.of_row[rows], kind="stable")
    booster = lightgbm.Booster(settings, dataset(rows[alike], bins_of=dataset(rows)))
    for _ in range(TREES):
        if booster.update():  # no split is left to make
            break
    return booster.model_to_string()

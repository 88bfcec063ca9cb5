"""The settings that an ensemble tries: a portfolio first, then what Optuna draws."""

from dataclasses import asdict, dataclass

import optuna

from shardline.models.ensemble.rows import Extras
from shardline.models.search.objective import Params

EXTRAS = ("combinations", "repeats", "crosses")

_TREES = {
    "learner": "trees",
    "combinations": False,
    "repeats": False,
    "crosses": False,
    "learning_rate": 0.06,
    "num_leaves": 31,
    "min_data_in_leaf": 20,
    "feature_fraction": 0.5,
    "bagging_fraction": 0.9,
    "lambda_l2": 1.0,
    "extra_trees": False,
    "max_bin": 255,
}
_PERCEPTRONS = {
    "learner": "perceptrons",
    "combinations": False,
    "repeats": False,
    "crosses": False,
    "width": 128,
    "depth": 3,
    "steps": 1200,
    "rate": 0.006,
    "dropout": 0.15,
    "weight_decay": 0.1,
    "bins": 16,
    "bin_scale": 0.6,
}
# In the order of what each tends to add to those before it, since a short budget reaches only the first few.
_PORTFOLIO: tuple[Params, ...] = (
    _TREES | {"combinations": True},
    _TREES | {"repeats": True, "crosses": True, "num_leaves": 16, "feature_fraction": 0.4},
    _PERCEPTRONS | {"combinations": True, "crosses": True, "width": 192, "depth": 2, "dropout": 0.1, "bins": 0},
    _TREES | {"objective": "tweedie", "num_leaves": 40, "min_data_in_leaf": 8, "feature_fraction": 0.75},
    _PERCEPTRONS,
    _TREES | {"combinations": True, "crosses": True, "extra_trees": True, "num_leaves": 48, "min_data_in_leaf": 5},
    _TREES | {"combinations": True, "repeats": True, "num_leaves": 8, "min_data_in_leaf": 5, "max_bin": 1023},
    _TREES | {"num_leaves": 128, "min_data_in_leaf": 10, "feature_fraction": 0.8, "max_bin": 1023},
)


@dataclass(frozen=True)
class Space:
    """The settings that suit some rows."""

    available: Extras
    takes_perceptrons: bool
    other_objective: str | None
    """One of LightGBM's that suits the label as well as the task's own does."""
    pace: float
    """What the trees' learning rates are multiplied by, so that they finish within the budget."""

    def portfolio(self) -> list[Params]:
        suited = [params for params in _PORTFOLIO if self.takes_perceptrons or params["learner"] == "trees"]
        return [self._adapted(params) for params in suited]

    def suggest(self, trial: optuna.Trial) -> Params:
        learners = ["trees", "perceptrons"] if self.takes_perceptrons else ["trees"]
        params: Params = {"learner": trial.suggest_categorical("learner", learners)}
        for name, is_available in asdict(self.available).items():
            if is_available:
                params[name] = trial.suggest_categorical(name, [True, False])
        if params["learner"] == "perceptrons":
            return params | _suggest_perceptrons(trial)
        if self.other_objective and trial.suggest_categorical("has_objective", [False, True]):
            params["objective"] = self.other_objective
        return params | _suggest_trees(trial, self.pace)

    def _adapted(self, params: Params) -> Params:
        absent = [name for name, is_available in asdict(self.available).items() if not is_available]
        if params.get("objective") != self.other_objective:
            absent.append("objective")
        adapted = {name: value for name, value in params.items() if name not in absent}
        if "learning_rate" in adapted:
            adapted["learning_rate"] = round(adapted["learning_rate"] * self.pace, 4)
        return adapted


def as_suggested(params: Params) -> Params:
    """The values that `Space.suggest` would have drawn for these settings."""
    if params["learner"] == "trees":
        return params | {"has_objective": "objective" in params}
    return params


def _suggest_trees(trial: optuna.Trial, pace: float) -> Params:
    return {
        "learning_rate": trial.suggest_float("learning_rate", 0.025 * pace, 0.09 * pace, log=True),
        "num_leaves": trial.suggest_int("num_leaves", 4, 128, log=True),
        "min_data_in_leaf": trial.suggest_int("min_data_in_leaf", 2, 100, log=True),
        "feature_fraction": trial.suggest_float("feature_fraction", 0.15, 0.9),
        "bagging_fraction": trial.suggest_float("bagging_fraction", 0.6, 1),
        "lambda_l2": trial.suggest_float("lambda_l2", 0.01, 30, log=True),
        "extra_trees": trial.suggest_categorical("extra_trees", [False, True]),
        "max_bin": trial.suggest_categorical("max_bin", [63, 255, 1023]),
    }


def _suggest_perceptrons(trial: optuna.Trial) -> Params:
    return {
        "width": trial.suggest_categorical("width", [128, 192, 256]),
        "depth": trial.suggest_int("depth", 2, 4),
        "steps": trial.suggest_int("steps", 600, 4000, log=True),
        "rate": trial.suggest_float("rate", 0.003, 0.012, log=True),
        "dropout": trial.suggest_float("dropout", 0, 0.35),
        "weight_decay": trial.suggest_float("weight_decay", 0.02, 0.5, log=True),
        "bins": trial.suggest_categorical("bins", [0, 8, 16, 32]),
        "bin_scale": trial.suggest_float("bin_scale", 0.1, 1.2, log=True),
    }

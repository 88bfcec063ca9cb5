"""LightGBM's parameters, from our defaults and `train.options`."""

from collections.abc import Mapping
from typing import Any

# LightGBM has no public list of its parameters. This one is used within the bound on its version.
from lightgbm.basic import _ConfigAliases

from shardline.errors import SettingError, unknown
from shardline.models.gbdt import objectives
from shardline.models.gbdt.defaults import ROUNDS, rows_per_leaf
from shardline.models.gbdt.targets import targets_of
from shardline.spec.train import TrainSettings
from shardline.tasks.label import Label

OPTIONS_KEY = ("train", "options")

# LightGBM's own, with half its rate and the usual subsampling, and with as many rounds as help.
_DEFAULTS = {
    "learning_rate": 0.05,
    "num_iterations": ROUNDS,
    "early_stopping_round": 100,
    "feature_fraction": 0.8,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    # Together, these give the same trees for any number of threads.
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}
_ROUNDS_WITHOUT_VALIDATION = 200
_LEAST_VALUES = {"num_iterations": 1, "early_stopping_round": 0}
_REFUSED = {
    **dict.fromkeys(("linear_tree", "zero_as_missing", "sigmoid", "reg_sqrt"), "the exports cannot express it"),
    **dict.fromkeys(("categorical_feature", "ignore_column", "num_class"), "`features` and `label` decide that"),
    **dict.fromkeys(("num_machines", "machines", "tree_learner"), "gbdt trains on one machine"),
    "metric": "training stops by the objective's own loss",
    "weight_column": "use `label.weight`",
}


def parameters(
    settings: TrainSettings, label: Label, rows: int, validated: bool, defaults: Mapping[str, Any] = {}
) -> dict[str, Any]:
    """All under their main names, since LightGBM takes an alias in second place.

    They are those of the label's first booster. `Target.parameters` holds what differs for the others.
    `defaults` take the place of the usual ones, and give way to `train.options`.
    """
    params = _DEFAULTS | targets_of(label, settings.options)[0].parameters | {"seed": settings.seed}
    params["min_data_in_leaf"] = rows_per_leaf(rows)
    if not validated:
        params["num_iterations"] = _ROUNDS_WITHOUT_VALIDATION
    params |= defaults
    params |= _checked_options(settings.options, label)

    if params.get("data_sample_strategy") == "goss":
        params["bagging_freq"] = 0
    if params.get("force_row_wise"):
        params["force_col_wise"] = False
    return params


def _checked_options(options: dict[str, Any], label: Label) -> dict[str, Any]:
    """LightGBM itself only warns of a parameter that it does not know."""
    main_names = _main_names()
    checked = {}
    for written, value in options.items():
        key = (*OPTIONS_KEY, written)
        if written not in main_names:
            raise SettingError(key, unknown("LightGBM parameter", written, main_names))
        name = main_names[written]
        checked[name] = objectives.canonical(value) if name == "objective" else value
        problem = _problem(name, checked[name], label)
        if problem:
            raise SettingError(key, problem)
    return checked


def _main_names() -> dict[str, str]:
    """Each parameter's, by every name that it has."""
    names: dict[str, str] = {}
    for name, aliases in _ConfigAliases._get_all_param_aliases().items():
        names |= dict.fromkeys(aliases, name)
    return names


def _problem(name: str, value: Any, label: Label) -> str | None:
    if name in _REFUSED:
        return f"cannot be set: {_REFUSED[name]}"
    if name == "boosting" and value != "gbdt":
        return "must be gbdt; for GOSS, use `data_sample_strategy: goss`"
    if name == "objective" and value not in objectives.allowed(label):
        return unknown(f"{label.task} objective", value, objectives.allowed(label))
    if name in _LEAST_VALUES and (not isinstance(value, int) or value < _LEAST_VALUES[name]):
        return f"must be a whole number, {_LEAST_VALUES[name]} or more"
    if name == "learning_rate" and not isinstance(value, int | float):
        return "must be a number"
    return None

"""Gradient-boosted trees, by LightGBM."""

import math
import time
from typing import Any

import lightgbm
import numpy as np
from lightgbm.basic import LightGBMError, _ConfigAliases
from numpy.typing import NDArray

from shardline import progress
from shardline.compute.machine import cores
from shardline.errors import SettingError, unknown
from shardline.features.schema import Label
from shardline.shards.loading import Shards
from shardline.spec.train import TrainSettings
from shardline.store.artifact import Artifact
from shardline.training.assignment import Assignment
from shardline.training.checkpoint import Position
from shardline.training.matrix import Table
from shardline.training.schedule import Schedule
from shardline.training.trained import TREES, Fit, Stored

LOG_LINK = ("poisson", "gamma", "tweedie")
"""The objectives whose trees add up to the logarithm of the prediction."""

_KEY = ("train", "options")
# LightGBM's own, with half its rate and the usual subsampling, and with as many rounds as help.
_DEFAULTS = {
    "learning_rate": 0.05,
    "num_iterations": 2000,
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
_CELLS_PER_THREAD = 1_000_000
_OBJECTIVES = {
    "binary": ("binary",),
    "multiclass": ("multiclass",),
    "regression": ("regression", "regression_l1", "huber", "fair", "quantile", "mape", *LOG_LINK),
}
# Those whose predictions move by a constant if the labels do.
_SHIFTABLE = ("regression", "regression_l1", "huber", "fair", "quantile")
_SPELLINGS = {"l2": "regression", "mse": "regression", "l1": "regression_l1", "mae": "regression_l1"}
_REFUSED = {
    **dict.fromkeys(("linear_tree", "zero_as_missing", "sigmoid", "reg_sqrt"), "the exports cannot express it"),
    **dict.fromkeys(("categorical_feature", "ignore_column", "num_class"), "`features` and `label` decide that"),
    **dict.fromkeys(("num_machines", "machines", "tree_learner"), "gbdt trains on one machine"),
    "metric": "training stops by the objective's own loss",
    "weight_column": "use `label.weight`",
}


def fit(assignment: Assignment) -> Fit:
    shards, matrix = Shards(assignment.shards), assignment.recipe.matrix
    label, start = shards.schema.label, assignment.start and load(Artifact.open(assignment.start))
    assert matrix
    params = parameters(assignment.settings, label, shards.rows["train"], shards.rows["validation"] > 0)
    rounds, patience = params.pop("num_iterations"), params.pop("early_stopping_round")
    progress.update("reading the shards")
    tables = [matrix.read(shards, split, assignment.weighting) for split in ("train", "validation")]
    tables = [table for table in tables if len(table.labels)]
    params.setdefault("num_threads", min(cores(), math.ceil(tables[0].values.size / _CELLS_PER_THREAD)))

    # LightGBM rounds labels to float32. So it learns their distance from an offset, which its first tree then adds.
    offset = label.mean if label.double and params["objective"] in _SHIFTABLE else 0.0
    if start:
        _shift(start, -offset)

    position = Position(schedule=Schedule(learning_rate=params["learning_rate"]))
    schedule, unit = position.schedule, label.std**2 if params["objective"] == "regression" else 1

    def after_round(state: Any) -> None:
        losses = [result[2] / unit for result in state.evaluation_result_list]
        if not all(map(math.isfinite, losses)):
            raise SettingError(_KEY, f"the loss became {losses[0]} in round {schedule.epoch}; try a lower rate")
        schedule.note(losses[0], losses[1] if losses[1:] else None)
        position.times.append(time.time())
        progress.update(f"round {len(schedule.epochs)}, best loss {schedule.best_loss:.4f}")
        if 0 < patience <= len(schedule.epochs) - schedule.best_epoch:
            raise lightgbm.EarlyStopException(state.iteration, state.evaluation_result_list)

    def dataset(table: Table) -> lightgbm.Dataset:
        columns = {"feature_name": matrix.names, "categorical_feature": matrix.categorical}
        labels = table.labels - offset
        return lightgbm.Dataset(table.values, labels, weight=table.weights, **columns)  # type: ignore[arg-type]

    sets, earlier = list(map(dataset, tables)), start.current_iteration() if start else 0
    try:
        booster = lightgbm.train(params, sets[0], rounds, sets, init_model=start or None, callbacks=[after_round])
    except LightGBMError as error:
        raise SettingError(_KEY, f"LightGBM says: {str(error).strip()}") from None
    if not patience:
        last = schedule.epochs[-1]
        schedule.best_epoch, schedule.best_loss = last.epoch, last.validation_loss or last.loss
    _shift(booster, offset)
    text = booster.model_to_string(earlier + schedule.best_epoch)
    booster = lightgbm.Booster(model_str=text)
    position.parameters = sum(int(line[11:]) for line in text.splitlines() if line.startswith("num_leaves="))
    loss = tables[-1].loss(label, scores(booster, tables[-1].values, label, params["num_threads"]))
    return Fit(assignment.recipe, position, {TREES: text.encode()}, loss)


def _shift(booster: lightgbm.Booster, amount: float) -> None:
    """Add a constant to every prediction of a regression."""
    if not amount:
        return
    (first_tree,) = booster.dump_model(num_iteration=1)["tree_info"]
    for leaf in range(first_tree["num_leaves"]):
        booster.set_leaf_output(0, leaf, booster.get_leaf_output(0, leaf) + amount)


def parameters(settings: TrainSettings, label: Label, rows: int, validated: bool) -> dict[str, Any]:
    """LightGBM only warns of a parameter that it does not know, and takes an alias in second place."""
    names = {alias: name for name, aliases in _ConfigAliases._get_all_param_aliases().items() for alias in aliases}
    params: dict[str, Any] = _DEFAULTS | {"objective": label.task, "seed": settings.seed}
    params["min_data_in_leaf"] = min(20, max(1, rows // 10))  # Or a tiny table would get no split at all.
    if label.task == "multiclass":
        params["num_class"] = len(label.classes)
    if not validated:
        params["num_iterations"] = _ROUNDS_WITHOUT_VALIDATION
    for written, value in settings.options.items():
        key, name = (*_KEY, written), names.get(written)
        if name is None:
            raise SettingError(key, unknown("LightGBM parameter", written, names))
        if name in _REFUSED:
            raise SettingError(key, f"cannot be set: {_REFUSED[name]}")
        if name == "boosting" and value != "gbdt":
            raise SettingError(key, "must be gbdt; for GOSS, use `data_sample_strategy: goss`")
        if name == "objective" and (value := _SPELLINGS.get(str(value), value)) not in _OBJECTIVES[label.task]:
            raise SettingError(key, unknown(f"{label.task} objective", value, _OBJECTIVES[label.task]))
        least = {"num_iterations": 1, "early_stopping_round": 0}.get(name)
        if least is not None and (not isinstance(value, int) or value < least):
            raise SettingError(key, f"must be a whole number, {least} or more")
        if name == "learning_rate" and not isinstance(value, int | float):
            raise SettingError(key, "must be a number")
        params[name] = value
    if params.get("data_sample_strategy") == "goss":
        params["bagging_freq"] = 0
    if params.get("force_row_wise"):
        params["force_col_wise"] = False
    return params


def objective(settings: TrainSettings) -> str | None:
    """The one that the options name, if any."""
    named = [str(value) for name, value in settings.options.items() if name in _ConfigAliases.get("objective")]
    return _SPELLINGS.get(named[-1], named[-1]) if named else None


def load(train: Stored) -> lightgbm.Booster:
    return lightgbm.Booster(model_str=train.read(TREES).decode())


def scores(booster: lightgbm.Booster, values: NDArray[np.float32], label: Label, threads: int = 1) -> NDArray[Any]:
    """Probabilities, or the label in standard deviations as [rows, 1]."""
    found = np.asarray(booster.predict(values, num_threads=threads))
    if label.task == "regression":
        return ((found - label.mean) / label.std)[:, None]
    return np.stack([1 - found, found], axis=1) if label.task == "binary" else found

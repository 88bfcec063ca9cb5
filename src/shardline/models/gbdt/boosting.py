"""Growing the trees, and scoring with them in LightGBM."""

import math
import time
from typing import Any

import lightgbm
import numpy as np
from lightgbm.basic import LightGBMError

from shardline import progress
from shardline.compute.machine import cores
from shardline.errors import SettingError
from shardline.models.fit import Fit
from shardline.models.gbdt import objectives
from shardline.models.gbdt.parameters import OPTIONS_KEY, parameters
from shardline.models.matrix.layout import Matrix, Table
from shardline.models.offers import Stored
from shardline.shards.loading import Shards
from shardline.store.artifact import Artifact
from shardline.tasks.base import task_of
from shardline.tasks.label import Label
from shardline.tensors.backends.arrow import Array
from shardline.training.assignment import Assignment
from shardline.training.checkpoint import Position
from shardline.training.schedule import Schedule

TREES = "network/trees.txt"
_CELLS_PER_THREAD = 1_000_000


def fit(assignment: Assignment) -> Fit:
    shards = Shards(assignment.shards)
    label = shards.schema.label
    matrix = Matrix.in_recipe(assignment.recipe)
    validated = shards.rows["validation"] > 0
    params = parameters(assignment.settings, label, shards.rows["train"], validated)
    rounds = params.pop("num_iterations")
    patience = params.pop("early_stopping_round")

    progress.update("reading the shards")
    splits = ("train", "validation") if validated else ("train",)
    tables = [matrix.read(shards, split, assignment.weighting) for split in splits]
    params.setdefault("num_threads", min(cores(), math.ceil(tables[0].values.size / _CELLS_PER_THREAD)))

    # LightGBM rounds labels to float32. So it learns their distance from an offset, which its first tree then adds.
    offset = label.mean if label.double and params["objective"] in objectives.SHIFTABLE else 0.0
    datasets = [_dataset(table, matrix, offset) for table in tables]
    start = None
    earlier_rounds = 0
    if assignment.start:
        start = load(Artifact.open(assignment.start))
        earlier_rounds = start.current_iteration()
        _shift(start, -offset)

    loss_unit = label.std**2 if params["objective"] == "regression" else 1
    history = _History(params["learning_rate"], patience, loss_unit)
    try:
        booster = lightgbm.train(params, datasets[0], rounds, datasets, init_model=start, callbacks=[history])
    except LightGBMError as error:
        raise SettingError(OPTIONS_KEY, f"LightGBM says: {str(error).strip()}") from None
    _shift(booster, offset)

    position = history.final_position()
    text = booster.model_to_string(earlier_rounds + position.schedule.best_epoch)
    position.parameters = _count_leaves(text)
    kept = lightgbm.Booster(model_str=text)
    loss = tables[-1].loss(scores(kept, tables[-1].values, label, params["num_threads"]))
    return Fit(assignment.recipe, position, {TREES: text.encode()}, loss)


def load(stored: Stored) -> lightgbm.Booster:
    return lightgbm.Booster(model_str=stored.read(TREES).decode())


def scores(booster: lightgbm.Booster, values: Array, label: Label, threads: int = 1) -> Array:
    predictions = np.asarray(booster.predict(values, num_threads=threads))
    if objectives.default(label) == "binary":  # LightGBM gives the positive class's probability alone.
        predictions = np.stack([1 - predictions, predictions], axis=1)
    return task_of(label).to_scores(predictions)


class _History:
    """LightGBM calls it after each round. It notes the losses, and stops training when they no longer fall."""

    def __init__(self, learning_rate: float, patience: int, loss_unit: float) -> None:
        self._position = Position(schedule=Schedule(learning_rate=learning_rate))
        self._patience = patience
        self._loss_unit = loss_unit

    def __call__(self, state: Any) -> None:
        schedule = self._position.schedule
        losses = [loss / self._loss_unit for _, _, loss, *_ in state.evaluation_result_list]
        if not all(map(math.isfinite, losses)):
            raise SettingError(OPTIONS_KEY, f"the loss became {losses[0]} in round {schedule.epoch}; try a lower rate")
        schedule.note(losses[0], losses[1] if len(losses) > 1 else None)
        self._position.times.append(time.time())
        progress.update(f"round {len(schedule.epochs)}, best loss {schedule.best_loss:.4f}")
        if 0 < self._patience <= schedule.epochs_without_gain:
            raise lightgbm.EarlyStopException(state.iteration, state.evaluation_result_list)

    def final_position(self) -> Position:
        """Without early stopping, the last round counts as the best."""
        if not self._patience:
            schedule = self._position.schedule
            last = schedule.epochs[-1]
            schedule.best_epoch = last.epoch
            schedule.best_loss = last.loss if last.validation_loss is None else last.validation_loss
        return self._position


def _dataset(table: Table, matrix: Matrix, offset: float) -> lightgbm.Dataset:
    return lightgbm.Dataset(
        table.values,
        table.labels - offset,
        weight=table.weights,
        feature_name=matrix.names,
        categorical_feature=matrix.categorical,
    )


def _shift(booster: lightgbm.Booster, amount: float) -> None:
    """Add a constant to every prediction of a regression."""
    if not amount:
        return
    (first_tree,) = booster.dump_model(num_iteration=1)["tree_info"]
    for leaf in range(first_tree["num_leaves"]):
        booster.set_leaf_output(0, leaf, booster.get_leaf_output(0, leaf) + amount)


def _count_leaves(model_text: str) -> int:
    prefix = "num_leaves="
    return sum(int(line.removeprefix(prefix)) for line in model_text.splitlines() if line.startswith(prefix))

"""Explaining predictions: what each raw column adds to a row's prediction, through the model's raw-row export."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.errors import SettingError, unknown
from shardline.export.model import Model
from shardline.scoring import background
from shardline.scoring.made_up_rows import ROWS, has_only_stand_ins
from shardline.scoring.shapley import Mixtures
from shardline.spec.predict import ExplainSettings
from shardline.tables.column_names import listed
from shardline.tasks.base import Task, task_of
from shardline.tensors.backends.arrow import Array
from shardline.tensors.inputs import cells_per_row

MOST_WORK = 250_000
"""The limit on a model's columns, times the values in one of its rows, times `effort`. A row's cost grows with that."""

_KEY = ("predict", "explain")
_COLUMNS_IN_SUMMARY = 5
# Kernels treat the rows that do not fill a vector register in another way, which can change a last bit.
_ROWS_PER_REGISTER = 16


@dataclass(frozen=True)
class Explanations:
    """For some rows. A row's base value and contributions add up to its prediction."""

    explained: list[str] | None
    """The name of the prediction that is explained for each row. None for a task that has only one."""
    base_values: Array
    contributions: dict[str, Array]
    """By raw column."""

    def columns(self) -> dict[str, pa.Array]:
        columns = {}
        if self.explained is not None:
            columns["explained"] = pa.array(self.explained, pa.string())
        columns["base_value"] = pa.array(self.base_values)
        for name, values in self.contributions.items():
            columns[f"contribution_{name}"] = pa.array(values)
        return columns

    def absolute_sums(self) -> dict[str, float]:
        return {name: float(np.nansum(np.abs(values))) for name, values in self.contributions.items()}


@dataclass(frozen=True)
class Explainer:
    """All that explaining takes. It travels to the workers."""

    model: Model
    settings: ExplainSettings
    background: dict[str, Array]
    """Raw rows, by the names of the model's inputs."""

    @classmethod
    def of(cls, model: Model, settings: ExplainSettings) -> "Explainer":
        """Refuses what cannot be explained, before any row is read."""
        _check_work(model, settings.effort)
        _check_output(task_of(model.description.label), settings.output)
        if settings.background == "train":
            return cls(model, settings, background.train_rows_of(model, ROWS * settings.effort))
        return cls(model, settings, background.summary_of(model))

    def identity(self) -> Any:
        """What decides the result, beside the model and the rows."""
        return self.settings.model_dump()

    def explain(self, tensors: Mapping[str, Array], predictions: Array) -> Explanations:
        """Each row is scored in calls of its own, so that no other row has a part in its result."""
        columns = self.model.description.input_columns
        names = self._task.prediction_names
        if not len(predictions):
            return Explanations([] if names else None, np.empty(0), dict.fromkeys(columns, np.empty(0)))

        predictions = _as_matrix(predictions)
        places = self._places_to_explain(predictions)
        mixtures = self._mixtures()
        contributions = np.empty((len(places), len(columns)))
        for row, place in enumerate(places):
            values = {name: tensor[row : row + 1] for name, tensor in tensors.items()}
            evaluate = partial(self._score_mixtures, values, place)
            contributions[row] = mixtures.contributions(self._differences(values), evaluate)

        outputs = self.model.score_tensors(self.background, self._background_rows)
        base_values = _as_matrix(self._predictions(outputs)).mean(axis=0)[places]
        _add_up_to(predictions[np.arange(len(places)), places], base_values, contributions)
        explained = [names[place] for place in places] if names else None
        return Explanations(explained, base_values, dict(zip(columns, contributions.T, strict=True)))

    def notices(self, mean_sizes: Mapping[str, float]) -> list[str]:
        """`mean_sizes` has each column's mean absolute contribution, the largest first."""
        largest = list(mean_sizes.items())[:_COLUMNS_IN_SUMMARY]
        shown = ", ".join(f"{name} {_three_digits(size)}" for name, size in largest)
        mixtures = self._mixtures()
        method = "exact" if mixtures.is_exact else "sampled"
        notices = [
            f"the largest contributions, as mean absolute values: {shown}",
            f"contributions are {method}, from up to {len(mixtures):,} predictions a row",
        ]
        inputs = self.model.description.inputs
        unlisted = [input.column for input in inputs if has_only_stand_ins(self.background[input.name])]
        if unlisted:
            notices.append(
                f"the model lists no common value of {listed(unlisted)}, so a row's was compared with unknown ones; "
                "`explain.background: train` compares with real rows"
            )
        return notices

    @property
    def _task(self) -> Task:
        return task_of(self.model.description.label)

    @property
    def _background_rows(self) -> int:
        return len(next(iter(self.background.values())))

    def _mixtures(self) -> Mixtures:
        """With real rows, `effort` has gone into more of those."""
        orders = 1 if self.settings.background == "train" else self.settings.effort
        return Mixtures.of(len(self.background), self._background_rows, orders)

    def _places_to_explain(self, predictions: Array) -> Array:
        name = self.settings.output or self._task.explained_name
        if name is None:
            highest: Array = predictions.argmax(axis=1)
            return highest
        return np.full(len(predictions), self._task.prediction_names.index(name))

    def _differences(self, row: Mapping[str, Array]) -> Array:
        """As [background rows, columns]: where the row has another value."""
        differences = []
        for name, own in row.items():
            others = self.background[name]
            differs = others != own
            if own.dtype != object:
                differs &= ~(np.isnan(others) & np.isnan(own))
            differences.append(differs.reshape(len(others), -1).any(axis=1))
        return np.stack(differences, axis=1)

    def _score_mixtures(self, row: Mapping[str, Array], place: int, background_rows: Array, own: Array) -> Array:
        """One of the predictions, for each mixture of the row and a background row."""
        choices = {name: np.concatenate([self.background[name], values]) for name, values in row.items()}
        own_place = self._background_rows
        answers = []
        for call in _equal_calls(len(own), self.model.rows_per_call):
            chosen = np.where(own[call].T, own_place, background_rows[call])
            mixed = {name: choices[name][places] for name, places in zip(choices, chosen, strict=True)}
            predictions = self._predictions(self.model.score_tensors(mixed, len(call)))
            answers.append(predictions.reshape(len(call), -1)[:, place].astype(float))
        return np.concatenate(answers)[: len(own)]

    def _predictions(self, outputs: Iterable[Mapping[str, Array]]) -> Array:
        name = self._task.predictions_name
        return np.concatenate([part[name] for part in outputs])


def _check_work(model: Model, effort: int) -> None:
    inputs = model.description.inputs
    cells = cells_per_row(inputs)
    most_effort = MOST_WORK // (len(inputs) * cells)
    if not most_effort:
        raise SettingError(
            _KEY,
            f"the model is too wide to explain: its {len(inputs):,} columns times the {cells:,} values of a row pass "
            f"the limit of {MOST_WORK:,}; train it on fewer columns, with `features.exclude`",
        )
    if effort > most_effort:
        raise SettingError((*_KEY, "effort"), f"can be at most {most_effort:,} for a model as wide as this one")


def _check_output(task: Task, output: str | None) -> None:
    if output is None or output in task.prediction_names:
        return
    if task.prediction_names:
        raise SettingError((*_KEY, "output"), unknown("output", output, task.prediction_names))
    raise SettingError((*_KEY, "output"), f"a {task.name} model has only one output; leave the key out")


def _as_matrix(predictions: Array) -> Array:
    return predictions.reshape(len(predictions), -1).astype(float)


def _equal_calls(rows: int, most_per_call: int) -> Array:
    """The places of the rows as [calls, rows of a call], with the first ones repeated to fill the last call.

    A runtime may add up in another order for another number of rows, and an ignored column would then not get 0.
    """
    registers = math.ceil(rows / _ROWS_PER_REGISTER)
    calls = math.ceil(registers / max(1, most_per_call // _ROWS_PER_REGISTER))
    return np.resize(np.arange(rows), (calls, math.ceil(registers / calls) * _ROWS_PER_REGISTER))


def _add_up_to(predictions: Array, base_values: Array, contributions: Array) -> None:
    """Share out, in place, the last bits by which a row's prediction in its batch differs from that in its own calls.

    Each contribution takes a part by its size, so that 0 stays 0. Where all are 0, the base value takes it.
    """
    remainders = predictions - base_values - contributions.sum(axis=1)
    sizes = np.abs(contributions)
    totals = sizes.sum(axis=1)
    has_any = totals > 0
    contributions[has_any] += sizes[has_any] * (remainders[has_any] / totals[has_any])[:, None]
    base_values[~has_any] = predictions[~has_any]


def _three_digits(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"

"""How much each raw column matters to a model.

scikit-learn's `permutation_importance` takes an estimator and a matrix or a data frame, not a table of lists and texts.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from shardline import progress
from shardline.evaluation.scoring import Sample, joined_predictions
from shardline.export.model import Model, raw_tensors
from shardline.tasks import groups
from shardline.tasks.metrics import Metric
from shardline.tasks.truth import Truth
from shardline.tensors.backends.arrow import Array
from shardline.tensors.inputs import cells_per_row

# Every column is scored once for each that is shuffled, so the rows must fall with the square of the columns.
_MOST_CELLS = 20_000_000
_MOST_ROWS = 10_000
_FEWEST_ROWS = 100
_MOST_REPEATS = 5


def permutation_importance(model: Model, metric: Metric, sample: Sample) -> dict[str, float] | None:
    """By how much the metric worsens when each column is shuffled, the largest first.

    None if the model takes too many values for that, or the rows do not define the metric.
    """
    inputs = model.description.inputs
    affordable = min(_MOST_ROWS, _MOST_CELLS // len(inputs) // cells_per_row(inputs))
    if affordable < _FEWEST_ROWS:
        return None
    random = np.random.default_rng(0)
    rows, truth = _drawn(sample.truth, min(affordable, _MOST_REPEATS * len(sample.truth)), random)
    intact = metric(truth, sample.predicted[rows])
    if intact is None:
        return None

    table = sample.table.take(rows)
    tensors = raw_tensors(table, inputs)
    worsening = {}
    for done, input in enumerate(inputs):
        progress.update("shuffling columns", done, len(inputs))
        shuffled = tensors[input.name][_shuffled_places(table, input.column, truth, random)]
        outputs = model.score_tensors(tensors | {input.name: shuffled}, len(table))
        value = metric(truth, joined_predictions(model, outputs))
        if value is not None:
            worsening[input.column] = metric.sign * (intact - value)
    return dict(sorted(worsening.items(), key=lambda item: -item[1]))


def _drawn(truth: Truth, count: int, random: np.random.Generator) -> tuple[Array, Truth]:
    """The places of about `count` random rows, in whole groups if there are groups, and their truth.

    A small sample is repeated, so that each of its rows is shuffled in several ways.
    """
    if truth.groups is None or not len(truth):
        rows = np.resize(random.permutation(len(truth)), count)
        return rows, truth[rows]
    group_of_row, group_count = truth.units()
    by_group = np.argsort(group_of_row, kind="stable")
    rows_of_group = np.split(by_group, groups.bounds(group_of_row[by_group])[1:-1])
    drawn = np.resize(random.permutation(group_count), max(1, count * group_count // len(truth)))
    parts = [rows_of_group[group] for group in drawn]
    rows = np.concatenate(parts)
    # Each repeat of a group is a group of its own.
    return rows, replace(truth[rows], groups=np.repeat(np.arange(len(parts)), [len(part) for part in parts]))


def _shuffled_places(table: pa.Table, column: str, truth: Truth, random: np.random.Generator) -> Array:
    """The row from which each takes its value. A column with one value in each group keeps one in each."""
    if truth.groups is None:
        return random.permutation(len(table))
    first_rows = groups.bounds(truth.groups)[:-1]
    values = groups.of_rows(table, [column])
    if (values != values[first_rows][truth.groups]).any():
        return random.permutation(len(table))
    places: Array = random.permutation(first_rows)[truth.groups]
    return places

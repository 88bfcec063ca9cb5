"""A batch's predictions: how they are written, sampled and profiled."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.compute.dataset import Dataset
from shardline.evaluation.scoring import prediction_shape
from shardline.scoring.predictions import joined
from shardline.scoring.tables import PREDICTIONS
from shardline.tasks import groups
from shardline.tasks.base import Task
from shardline.tensors.backends.arrow import Array
from shardline.validation.profile import Column
from shardline.validation.summaries import PartialSummary

PREDICTED = "_shardline_predicted"
"""The column of the scored rows that holds each row's predictions, as a flat list."""

_SAMPLE_ROWS = 100_000
_SAMPLE_CELLS = 5_000_000


def scored_table(
    kept: Mapping[str, arrays.Column], slices: Sequence[Mapping[str, Array]], task: Task, explanations: None
) -> pa.Table:
    """A layout for `ChunkScorer`: the predictions as the metrics take them, and not as people read them."""
    values = pa.array(joined(slices, task.predictions_name).ravel(), pa.float64())
    lists = pa.FixedSizeListArray.from_arrays(values, math.prod(prediction_shape(task)))
    return pa.table({**kept, PREDICTED: lists})


def predicted_in(table: pa.Table, task: Task) -> Array:
    values: Array = arrays.whole(table[PREDICTED]).flatten().to_numpy()
    return values.reshape(len(table), *prediction_shape(task))


@dataclass(frozen=True)
class BatchSample:
    """The predictions for rows that were drawn at random from a batch."""

    task: Task
    predicted: Array
    groups: int | None
    """How many groups those rows are of, if the task has groups and the rows name them."""

    @classmethod
    def of(cls, scored: Dataset, rows: int, task: Task) -> "BatchSample":
        share = min(_SAMPLE_ROWS, _SAMPLE_CELLS // math.prod(prediction_shape(task))) / rows
        grouped_by = task.grouped_by if set(task.grouped_by) <= set(scored.schema.names) else ()
        random = np.random.default_rng(0)
        parts = []
        for table in scored.tables(PREDICTIONS, [PREDICTED, *grouped_by]):
            parts.append(table.filter(random.random(len(table)) < share).cast(scored.columns(table.column_names)))
        drawn = pa.concat_tables(parts)
        group_count = len(np.unique(groups.of_rows(drawn, grouped_by))) if grouped_by else None
        return cls(task, predicted_in(drawn, task), group_count)

    def columns(self, names: Sequence[str]) -> dict[str, Column]:
        """The profiles of these predictions, which are named as in `by_name`."""
        predictions = by_name(self.predicted, self.task)
        return {name: column_of(predictions[name]) for name in names}


def by_name(predicted: Array, task: Task) -> dict[str, Array]:
    """Each of a row's predictions, under a name like `probability of yes`."""
    if predicted.ndim == 1:
        return {task.predictions_name: predicted}
    matrix = predicted.reshape(len(predicted), math.prod(predicted.shape[1:]))
    kind = "probability of" if task.label.classes else task.predictions_name
    names = task.prediction_names or tuple(map(str, range(matrix.shape[1])))
    # Of two classes, one probability says all.
    is_implied = len(task.label.classes) == 2 and not task.takes_sets
    return {f"{kind} {name}": matrix[:, place] for place, name in enumerate(names) if place or not is_implied}


def column_of(values: Array) -> Column:
    summary = PartialSummary.of(pa.chunked_array([values.astype(np.float64)])).summary(most_texts=0)
    return Column(type="double", kind="number", whole=summary, splits={})

"""Reading what a model is measured against from raw rows."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.export.description import Description
from shardline.tasks import groups
from shardline.tasks.base import Task, task_of
from shardline.tasks.truth import Truth
from shardline.tensors import expr, inputs
from shardline.tensors.backends.arrow import Array


@dataclass(frozen=True)
class TruthColumns:
    """The raw columns that hold a model's labels, with their weights and groups."""

    task: Task
    weight: str | None

    @classmethod
    def of(cls, model: Description, schema: pa.Schema) -> "TruthColumns":
        """Rows that lack the model's weight column all count the same."""
        weight = model.weight_column
        return cls(task_of(model.label), weight if weight in schema.names else None)

    @property
    def names(self) -> list[str]:
        return [name for name in (self.task.label.column, self.weight, *self.task.grouped_by) if name]

    def read(self, table: pa.Table) -> Truth:
        """Of every row, also of those that are `unusable`."""
        labels = self.task.encode(arrays.whole(table[self.task.label.column]))
        weights = inputs.as_numbers(table[self.weight]) if self.weight else None
        grouped_by = self.task.grouped_by
        if not grouped_by:
            return Truth(labels, weights)
        # A row that is in no group cannot be measured, and counts as unlabelled.
        labels = np.where(groups.is_missing(table, grouped_by), np.nan, labels)
        return Truth(labels, weights, groups.of_rows(table, grouped_by))

    def unusable(self, truth: Truth) -> dict[str, Array]:
        """By cause, which rows cannot be measured. No row has two causes."""
        is_unlabelled = _any_in_row(np.isnan(truth.labels))
        is_unknown = _any_in_row(self.task.is_unknown(truth.labels)) & ~is_unlabelled
        causes = {"unlabelled": is_unlabelled, "unknown_class": is_unknown}
        if truth.weights is None:
            return causes
        is_labelled = ~is_unlabelled & ~is_unknown
        has_weight = (truth.weights >= 0) & (truth.weights < expr.LARGEST)
        causes["invalid_weight"] = is_labelled & ~has_weight
        causes["zero_weight"] = is_labelled & (truth.weights == 0)
        return causes

    def is_usable(self, truth: Truth) -> Array:
        usable: Array = ~np.logical_or.reduce(list(self.unusable(truth).values()))
        return usable


def _any_in_row(cells: Array) -> Array:
    return np.asarray(cells.any(axis=tuple(range(1, cells.ndim))))

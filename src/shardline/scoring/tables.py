"""Turning a table of raw rows into a table of predictions."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from shardline.compute import arrays
from shardline.export.model import Model
from shardline.scoring import census, predictions, record, runtime
from shardline.scoring.census import Census
from shardline.tasks.base import Task, task_of
from shardline.tensors.backends.arrow import Array, Text

PREDICTIONS = "predictions"
"""The folder of the artifact that holds them."""

_REVISION = 2
"""Raise it when the same model and rows would give another file."""


@dataclass(frozen=True)
class TableScorer:
    """All that scoring a table takes. It travels to the workers."""

    model: Model
    kept: Mapping[str, str]
    """The column to pass through under each name."""
    literal: Collection[str]
    """The columns whose categories are taken as the batch spells them."""
    layout: Callable[..., pa.Table] = predictions.table
    """Makes the table that is written, from the arguments of `predictions.table`."""

    @property
    def task(self) -> Task:
        return task_of(self.model.description.label)

    def identity(self) -> Any:
        """All that decides the predictions, apart from the rows."""
        return [_REVISION, self.model.description.model_dump_json(), list(self.kept.items()), sorted(self.literal)]

    def schema_for(self, raw: pa.Schema) -> pa.Schema:
        """That of the predictions for rows of this schema."""
        kept = {name: pa.nulls(0, raw.field(column).type) for name, column in self.kept.items()}
        return self.layout(kept, [], self.task, None).schema

    def start(self, table: pa.Table) -> "PendingPredictions":
        """Count the rows' values, and set the model to work on them."""
        tensors, censuses = self.tensors(table)
        outputs = runtime.start_scoring(self.model, tensors, len(table))
        return PendingPredictions(self, self.kept_columns(table), outputs, censuses)

    def tensors(self, table: pa.Table) -> tuple[dict[str, Array | Text], dict[str, Census]]:
        """The model's inputs by name, and their counts by column."""
        categories = record.categories_of(self.model) or {}
        tensors = {}
        censuses = {}
        for input in self.model.description.inputs:
            respell = input.column not in self.literal
            tensor, counts = census.take(table, input, categories.get(input.column), respell)
            tensors[input.name] = tensor
            censuses[input.column] = counts
        return tensors, censuses

    def kept_columns(self, table: pa.Table) -> dict[str, pa.Array]:
        return {name: arrays.decoded(table[column]) for name, column in self.kept.items()}


@dataclass(frozen=True)
class PendingPredictions:
    """Rows that the model is working on."""

    scorer: TableScorer
    kept: Mapping[str, pa.Array]
    outputs: Iterator[dict[str, Array]]
    censuses: dict[str, Census]
    """By input column."""

    def table(self) -> pa.Table:
        """Wait for the predictions. It can be called once."""
        return self.scorer.layout(self.kept, list(self.outputs), self.scorer.task, None)

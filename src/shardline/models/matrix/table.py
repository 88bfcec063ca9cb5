"""The rows that a family is fitted on: their matrix, labels and weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from shardline.lazy import np
from shardline.tasks.base import task_of
from shardline.tasks.label import Label
from shardline.tasks.truth import Truth

if TYPE_CHECKING:
    from shardline.tensors.backends.arrow import Array


@dataclass(frozen=True)
class Table:
    """A whole split in memory."""

    values: Array
    """float32, as [rows, columns]."""
    labels: Array
    """As the shards hold them: the place of each row's class, or its value."""
    weights: Array | None
    """Each row's, with a mean of 1. None if the rows are not weighted."""
    label: Label
    groups: Array | None = None
    """Each row's, as an int64 hash. None if the shards carry none."""
    times: Array | None = None
    """Each row's, as int64 microseconds since 1970. None if the shards carry none."""
    keys: Array | None = None
    """Each row's hash of `split.key`, where that keeps several groups together."""

    @property
    def kept_together(self) -> Array | None:
        """A number that the rows share which must lie in one fold. None if there are neither keys nor groups."""
        return self.groups if self.keys is None else self.keys

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Array | slice) -> Table:
        return replace(self, **{name: values[rows] for name, values in self._by_row().items()})

    @classmethod
    def concatenate(cls, tables: Sequence[Table]) -> Table:
        """The rows of splits of the same shards."""
        arrays = [table._by_row() for table in tables]
        joined: dict[str, Any] = {name: np.concatenate([by_row[name] for by_row in arrays]) for name in arrays[0]}
        return replace(tables[0], **joined)

    def targets(self) -> Array:
        """The scores of a model that makes no error: 1 for each row's class, or its standardised value."""
        return task_of(self.label).exact_scores(self.labels)

    def loss(self, scores: Array) -> float:
        """The task's own, as a weighted mean over the rows, or over the groups if the label has groups."""
        losses, weights = task_of(self.label).weighted_losses(Truth(self.labels, self.weights, self.groups), scores)
        return float(np.average(losses, weights=weights))

    def _by_row(self) -> dict[str, Any]:
        """The fields that hold something for each row."""
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

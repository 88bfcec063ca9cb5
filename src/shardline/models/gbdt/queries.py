"""A table's groups as the queries that LightGBM ranks."""

from dataclasses import dataclass

import numpy as np

from shardline.models.matrix.table import Table
from shardline.tasks import groups
from shardline.tasks.base import task_of
from shardline.tasks.truth import Truth
from shardline.tensors.backends.arrow import Array

MOST_ROWS = 10_000
"""LightGBM takes no larger query."""


@dataclass(frozen=True)
class Queries:
    rows: Array | slice
    """Those of the table that LightGBM is given, query by query."""
    sizes: Array | None
    """What `lightgbm.Dataset` takes as `group`. None if the label has no groups."""
    cut_groups: int = 0
    """How many groups were too large, and became several queries."""

    @classmethod
    def of(cls, table: Table) -> "Queries":
        """The table's groups must each lie together, as they do in the shards.

        Groups that the task cannot measure are left out. They give no gradient, and LightGBM would count them as
        perfectly ranked. A group's rows are shuffled, so the pieces of one that is cut are random.
        """
        task = task_of(table.label)
        if not task.grouped_by:
            return cls(slice(None), None)
        assert table.groups is not None
        group_sizes = np.diff(groups.bounds(table.groups))
        pieces = np.ceil(group_sizes / MOST_ROWS).astype(int)
        group_of_row = np.repeat(np.arange(len(group_sizes)), group_sizes)
        place_in_group = np.arange(len(table)) - (np.cumsum(group_sizes) - group_sizes)[group_of_row]
        piece_of_row = place_in_group * pieces[group_of_row] // group_sizes[group_of_row]
        query_of_row = (np.cumsum(pieces) - pieces)[group_of_row] + piece_of_row

        is_kept = task.is_measurable(Truth(table.labels, groups=query_of_row))
        rows = slice(None) if is_kept.all() else np.flatnonzero(is_kept)  # A slice spares a copy of the matrix.
        return cls(rows, np.diff(groups.bounds(query_of_row[rows])), int((pieces > 1).sum()))

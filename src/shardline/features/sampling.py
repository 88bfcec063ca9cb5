"""Drawing train rows at random, by their place in the split, so that every partitioning draws the same ones."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.features.plan import Plan
from shardline.ops.base import DRAW_FEED, LABEL_FEED

_MOST_ROWS = 10_000
_FEWEST_ROWS = 200
_MOST_CELLS = 2_000_000
# A rare class is drawn more often, or nothing could be said of what gives it away.
_ROWS_OF_RARE_CLASS = 200
_MOST_CLASSES_FAVOURED = 10


@dataclass(frozen=True)
class Sampler:
    share: float
    """Each row's chance of being drawn."""
    shares_by_class: tuple[float, ...]
    """The chance for the rows of each class. Empty if the label has no classes, or too many to favour any."""

    @classmethod
    def of(cls, plan: Plan, train_rows: int) -> "Sampler":
        cells_per_row = 1 + sum(prod(input.shape) for input in plan.inputs)
        rows = min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_CELLS // cells_per_row))
        share = rows / train_rows
        if len(plan.label.counts) > _MOST_CLASSES_FAVOURED:
            return cls(share, ())
        fewest_per_class = min(_ROWS_OF_RARE_CLASS, rows / _MOST_CLASSES_FAVOURED)
        shares_by_class = [max(share, fewest_per_class / max(1, count)) for count in plan.label.counts]
        return cls(share, tuple(shares_by_class))

    def draw(self, plan: Plan, table: pa.Table, first_row: int) -> pa.Table:
        """Draw from `table`, which holds the labelled rows from `first_row` of the train split on."""
        feeds = plan.feeds(table, first_row)
        shares: Any = self.share
        if len(set(self.shares_by_class)) > 1:
            shares = np.take(self.shares_by_class, np.asarray(feeds(LABEL_FEED), int))
        is_drawn = np.asarray(feeds(DRAW_FEED)) < shares
        return table.take(np.flatnonzero(is_drawn))

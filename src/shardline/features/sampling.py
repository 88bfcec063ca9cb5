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
    shares_by_class: tuple[float, ...]
    """Empty if all rows have the same chance."""

    @classmethod
    def of(cls, plan: Plan, train_rows: int) -> "Sampler":
        cells = 1 + sum(prod(input.shape) for input in plan.inputs)
        rows = min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_CELLS // cells))
        share = rows / train_rows
        counts = plan.label.counts if len(plan.label.counts) <= _MOST_CLASSES_FAVOURED else ()
        rare_rows = min(_ROWS_OF_RARE_CLASS, rows / _MOST_CLASSES_FAVOURED)
        return cls(share, tuple(max(share, rare_rows / max(1, count)) for count in counts))

    def draw(self, plan: Plan, table: pa.Table, first_row: int) -> pa.Table:
        """`table` holds labelled rows, from `first_row` of the train split on."""
        feeds = plan.feeds(table, first_row)
        shares: Any = self.share
        if len(set(self.shares_by_class)) > 1:
            shares = np.take(self.shares_by_class, np.asarray(feeds(LABEL_FEED), int))
        return table.take(np.flatnonzero(np.asarray(feeds(DRAW_FEED)) < shares))

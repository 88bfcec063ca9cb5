"""An op that keeps the order of numbers and leaves none of them crowded, whatever their distribution.

It is linear between knots: quantiles, and the two ends of each gap that would crowd the values beside it.
"""

import itertools

import numpy as np
import pyarrow as pa

from shardline.ops.base import Op, State, Value
from shardline.ops.scaling import TINY, interpolated
from shardline.spec import ops
from shardline.tensors.backends.arrow import Array
from shardline.tensors.statistics import Bins, Sketch, Statistic

_QUANTILES = 128
# A gap is this many times as wide as three quarters of the steps between two quantiles.
_GAP = 100
_MOST_GAP_ENDS = 16
# A piece is uneven if it is this many times wider or narrower than the typical one.
_UNEVEN = 64
_MOST_UNEVEN_PIECES = 8


class Spread(Op[ops.Spread]):
    def statistic(self, x: Value) -> Statistic:
        return Sketch([x.expr])

    def fit(self, summary: pa.Table) -> State:
        if not len(summary):
            return {"values": [0.0], "places": [0.0], "count": 0}
        values, rows, distinct = _points(Bins.of(summary))
        if len(values) == 1:
            return {"values": values.tolist(), "places": [0.0], "constant": True}
        # By rows alone, one common value could take all the quantiles. By distinct values alone, it would get no room.
        ranks = (_middle_ranks(rows) + _middle_ranks(distinct)) / 2
        knots = _knots(values, ranks, rows)
        places = np.append(0, np.cumsum(_rises(np.diff(values[knots]), np.diff(ranks[knots]))))

        mapped = np.interp(ranks, ranks[knots], places)
        mean = np.average(mapped, weights=rows)
        std = np.sqrt(np.average((mapped - mean) ** 2, weights=rows))
        return {"values": values[knots].tolist(), "places": ((places - mean) / std).tolist()}

    def apply(self, state: State, x: Value) -> Value:
        return x.number(interpolated(x.unbounded or x.expr, state["values"], state["places"]))


def _points(bins: Bins) -> tuple[Array, Array, Array]:
    """The ends of all bins, ascending, with the rows and the distinct values that each stands for."""
    ends = np.stack([bins.low, bins.high], axis=1).ravel()
    starts = np.flatnonzero(np.diff(ends, prepend=-np.inf) > TINY)
    distinct = np.where(bins.low < bins.high, bins.count, 1)
    rows_at_ends = np.add.reduceat(np.repeat(bins.count / 2, 2), starts)
    distinct_at_ends = np.add.reduceat(np.repeat(distinct / 2, 2), starts)
    return ends[starts], rows_at_ends, distinct_at_ends


def _middle_ranks(counts: Array) -> Array:
    ranks: Array = (np.cumsum(counts) - counts / 2) / counts.sum()
    return ranks


def _knots(values: Array, ranks: Array, rows: Array) -> Array:
    """Places in `values`, ascending."""
    quantiles = np.unique(np.searchsorted(ranks, np.linspace(ranks[0], ranks[-1], _QUANTILES + 1)))
    # The sketch may hold a whole cluster in one bin, of which both ends are needed.
    heavy = np.flatnonzero(rows > rows.sum() / (4 * _QUANTILES))
    knots = [quantiles, heavy]
    steps = np.diff(values)
    for start, stop in itertools.pairwise(quantiles.tolist()):
        is_gap = steps[start:stop] > _GAP * np.quantile(steps[start:stop], 0.75, method="lower")
        knots.append(start + 1 + np.flatnonzero(np.diff(is_gap))[:_MOST_GAP_ENDS])
    return np.unique(np.concatenate(knots))


def _rises(widths: Array, shares: Array) -> Array:
    """How far each piece rises, given its width and its share of the ranks.

    That is its width, with the gaps closed, so that a linear model stays right on the ordinary values. If many pieces
    are uneven, as in a heavy tail, it is its share.
    """
    shares = np.maximum(shares, 1 / _QUANTILES)
    slopes = np.sort(widths / shares)
    typical = slopes[(len(slopes) - 1) // 2]
    with np.errstate(over="ignore"):
        proportional = widths / typical
    rises: Array = np.clip(proportional, shares / _UNEVEN, shares * _UNEVEN)
    uneven = rises != proportional
    if uneven.sum() > _MOST_UNEVEN_PIECES:
        return shares
    return np.where(uneven, np.minimum(rises, rises[~uneven].sum() / 4), rises)

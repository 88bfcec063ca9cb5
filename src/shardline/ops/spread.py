"""`spread`: scaling that keeps the order of numbers and leaves none of them crowded, whatever their distribution.

It is linear between knots: quantiles, and the two ends of each gap that would crowd the values beside it.
"""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

from shardline.lazy import np, pa
from shardline.ops.base import Arguments, Op, State, Value
from shardline.ops.shared.scaling import TINY
from shardline.tensors import expr
from shardline.tensors.statistics import Bins, Sketch, Statistic

if TYPE_CHECKING:
    from shardline.tensors.backends.arrow import Array

_QUANTILES = 128
# A point is heavy if it stands for more than this share of the rows between two quantiles.
_HEAVY = 1 / 4
# A gap is this many times as wide as three quarters of the steps between two quantiles.
_GAP = 100
_MOST_GAP_ENDS = 16
# A piece is uneven if it is this many times wider or narrower than the typical one.
_UNEVEN = 64
_MOST_UNEVEN_PIECES = 8
# An uneven piece rises by at most this share of what all the even ones do.
_MOST_UNEVEN_RISE = 1 / 4


class Spread(Op):
    """Standardise in a way that keeps the order and crowds no values: gaps are closed, and a heavy tail becomes ranks.
    A value beyond those of the train split, even an infinite one, counts as the nearest of them."""

    name = "spread"
    evens_out = True

    def statistic(self, args: Arguments) -> Statistic:
        return Sketch([args.value.expr])

    def fit(self, summary: pa.Table) -> State:
        if not len(summary):
            return {"values": [0.0], "places": [0.0], "count": 0}
        values, rows, distinct = _points(Bins.of(summary))
        if len(values) == 1:
            return {"values": values.tolist(), "places": [0.0], "constant": True}
        # By rows alone, one common value could take all the quantiles. By distinct values alone, it would get no room.
        ranks = (_middle_ranks(rows) + _middle_ranks(distinct)) / 2
        knots = _knots(values, ranks, rows)
        rises = _rises(widths=np.diff(values[knots]), shares=np.diff(ranks[knots]))
        places = np.append(0, np.cumsum(rises))

        mapped = np.interp(ranks, ranks[knots], places)
        mean = np.average(mapped, weights=rows)
        std = np.sqrt(np.average((mapped - mean) ** 2, weights=rows))
        return {"values": values[knots].tolist(), "places": ((places - mean) / std).tolist()}

    def apply(self, state: State, args: Arguments) -> Value:
        x = args.value
        return x.numbers(expr.interpolate(x.unbounded or x.expr, state["values"], state["places"]))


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
    """The ascending indices of the values that become knots."""
    quantiles = np.unique(np.searchsorted(ranks, np.linspace(ranks[0], ranks[-1], _QUANTILES + 1)))
    # The sketch may hold a whole cluster in one bin, of which both ends are needed.
    heavy = np.flatnonzero(rows > rows.sum() * _HEAVY / _QUANTILES)
    knots = [quantiles, heavy]
    steps = np.diff(values)
    for start, stop in itertools.pairwise(quantiles.tolist()):
        usual_step = np.quantile(steps[start:stop], 0.75, method="lower")
        is_gap = steps[start:stop] > _GAP * usual_step
        gap_ends = start + 1 + np.flatnonzero(np.diff(is_gap))
        knots.append(gap_ends[:_MOST_GAP_ENDS])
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
    highest_uneven_rise = rises[~uneven].sum() * _MOST_UNEVEN_RISE
    return np.where(uneven, np.minimum(rises, highest_uneven_rise), rises)

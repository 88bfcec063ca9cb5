"""Telling a few wild values, such as the placeholder 9999999999, from the rest of a column."""

import itertools

import numpy as np

from shardline.tensors.backends.arrow import Array

MOST_AT_EACH_END = 8
"""How many distinct values can be wild at either end."""
_MOST_WILD_SHARE = 0.05


def tame_range(distinct: Array, counts: Array, ratio: float) -> tuple[float, float]:
    """The lowest and the highest value that is not wild, given ascending values and how many rows have each.

    Wild values are in at most 5% of the rows, and lie beyond a gap `ratio` times as wide as the range of the rest.
    A long tail has no such gap.
    """
    last = len(distinct) - 1
    most_wild = min(MOST_AT_EACH_END, last // 2)
    rows_before = np.append(0, np.cumsum(counts))
    fewest_tame_rows = (1 - _MOST_WILD_SHARE) * rows_before[-1]
    gap_before = np.concatenate([[np.inf], np.diff(distinct), [np.inf]])

    # No gap is worth a look unless it is that much wider than the narrowest rest.
    narrowest_gap = ratio * (distinct[last - most_wild] - distinct[most_wild])
    lows = [index for index in range(most_wild + 1) if gap_before[index] > narrowest_gap]
    highs = [index for index in range(last - most_wild, last + 1) if gap_before[index + 1] > narrowest_gap]

    ranges = [(float(distinct[0]), float(distinct[last]))]
    for low, high in itertools.product(lows, highs):
        width = distinct[high] - distinct[low]
        is_set_apart = min(gap_before[low], gap_before[high + 1]) > ratio * width > 0
        rows = rows_before[high + 1] - rows_before[low]
        if is_set_apart and rows >= fewest_tame_rows:
            ranges.append((float(distinct[low]), float(distinct[high])))
    return min(ranges, key=lambda ends: ends[1] - ends[0])


def without_wild(values: Array, ratio: float) -> Array:
    """The values within their `tame_range`. They are finite, and there is at least one."""
    distinct, counts = np.unique(values, return_counts=True)
    low, high = tame_range(distinct.astype(np.float64), counts, ratio)
    return values[(values >= low) & (values <= high)]

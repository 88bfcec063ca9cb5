"""Sums and their like over many windows of one array.

A window is put together from runs of 1, 2, 4, ... values that are counted from its own start, so its result depends on
its values alone, to the last bit. A difference of running totals would be quicker, but it takes rounding errors, and
infinities, from rows that the window must not see.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardline.joins.timeline import Integers, stable_order

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Windows:
    """Ranges of places in an array. Neither their starts nor their ends ever fall."""

    starts: Integers
    ends: Integers

    @cached_property
    def counts(self) -> Integers:
        return self.ends - self.starts

    @cached_property
    def run_widths(self) -> int:
        """Has the bit of each width of which some window has a run."""
        return int(np.bitwise_or.reduce(self.counts))

    def widths(self) -> Iterator[int]:
        """1, 2, 4, ... up to the longest window's count."""
        return (2**power for power in range(self.run_widths.bit_length()))

    def runs(self, width: int) -> tuple[Integers, Integers]:
        """The windows that have a run of this width, and how many of their values the shorter runs hold."""
        (windows,) = ((self.counts & width) != 0).nonzero()
        return windows, self.counts[windows] & (width - 1)

    def packed(self) -> tuple[Integers | slice, "Windows"]:
        """The places that lie in any window, and the same windows on an array of only those."""
        if len(self.starts) == 1:
            return slice(int(self.starts[0]), int(self.ends[0])), Windows(np.zeros(1, np.int64), self.counts)
        previous_ends = np.concatenate(([0], self.ends[:-1]))
        added = self.ends - np.maximum(self.starts, previous_ends)
        ends = added.cumsum()
        places = np.arange(ends[-1]) + (self.ends - ends).repeat(added)
        return places, Windows(ends - self.counts, ends)


def sums(values: Floats, windows: Windows) -> Floats:
    totals = np.zeros(len(windows.counts))
    run_sums = values
    for width in windows.widths():
        if windows.run_widths & width:
            chosen, done = windows.runs(width)
            totals[chosen] += run_sums[windows.starts[chosen] + done]
        run_sums = run_sums[:-width] + run_sums[width:]
    return totals


def squared_deviations(values: Floats, windows: Windows) -> Floats:
    """The sum of each window's squared distances from its mean. Runs are merged by Chan, Golub and LeVeque's rule."""
    means = np.zeros(len(windows.counts))
    totals = np.zeros(len(windows.counts))
    run_means = values
    run_totals = np.zeros(len(values))
    for width in windows.widths():
        chosen, done = windows.runs(width)
        places = windows.starts[chosen] + done
        gaps = run_means[places] - means[chosen]
        shifts = gaps * (width / (done + width))
        means[chosen] += shifts
        totals[chosen] += run_totals[places] + done * gaps * shifts

        gaps = run_means[width:] - run_means[:-width]
        run_means = run_means[:-width] + gaps / 2
        run_totals = run_totals[:-width] + run_totals[width:] + gaps * gaps * (width / 2)
    return totals


def extremes(values: NDArray[Any], windows: Windows, choose: np.ufunc) -> NDArray[Any]:
    """Each window's least or greatest value, from the two longest runs at its ends. An empty window gets any."""
    results = np.zeros(len(windows.counts), values.dtype)
    run_extremes = values
    for width in windows.widths():
        chosen = np.flatnonzero((windows.counts >= width) & (windows.counts < 2 * width))
        results[chosen] = choose(run_extremes[windows.starts[chosen]], run_extremes[windows.ends[chosen] - width])
        run_extremes = choose(run_extremes[:-width], run_extremes[width:])
    return results


def distinct_counts(codes: Integers, windows: Windows) -> Integers:
    """How many different codes each window has.

    A value counts in the windows that hold it and not the equal value before it. As windows only move forward, those
    are neighbours, so each value adds 1 to a range of them.
    """
    places = np.arange(len(codes))
    after_previous = _previous_places(codes) + 1
    starting_before = _counts_below(windows.starts, len(codes))
    ending_before = _counts_below(windows.ends, len(codes))
    firsts = np.maximum(starting_before[after_previous], ending_before[places + 1])
    ends = np.maximum(starting_before[places + 1], firsts)

    size = len(windows.counts) + 1
    changes = np.bincount(firsts, minlength=size) - np.bincount(ends, minlength=size)
    return np.cumsum(changes[:-1])


def _previous_places(codes: Integers) -> Integers:
    """For each code, the last place before it that has the same, or -1."""
    order = stable_order(codes)
    previous = np.full(len(codes), -1)
    repeats = np.flatnonzero(codes[order[1:]] == codes[order[:-1]])
    previous[order[repeats + 1]] = order[repeats]
    return previous


def _counts_below(places: Integers, last: int) -> Integers:
    """For each number from 0 to `last`, how many of the places are less."""
    return np.append(0, np.cumsum(np.bincount(places, minlength=last)))

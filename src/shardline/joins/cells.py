"""Dividing both tables into cells, each of which one worker can join without the others.

Most keys go to a cell by their hash. A hot key, which would overfill one, gets cells of its own, each for a stretch of
`at`. Such a cell also gets the rows of theirs from before its stretch that its windows reach back to.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import pyarrow as pa

from shardline.compute.dataset import width
from shardline.compute.farmhash import U64
from shardline.joins import keys
from shardline.joins.join import FURTHEST, TIME, Join
from shardline.joins.timeline import Integers, stable_order

MOST_ROWS = 2_000_000
"""The rows of both tables that a cell should not exceed, if they are narrow."""
MOST_VALUES = 16_000_000
# Small cells are joined faster, within the processor's cache. But every task sends a piece to every cell, so there are
# only a few more than memory asks for.
_SMALL_CELLS_PER_FULL_ONE = 8
_MOST_SMALL_CELLS = 64
_SAMPLED_PER_CELL = 512
_HOT_SHARE_OF_CELL = 0.25


class Sample(TypedDict):
    """The hashes and times of rows that were drawn at random, as plain data."""

    hashes: list[int]
    times: list[int]


def most_rows(join: Join) -> int:
    """How many rows a worker may hold for this join."""
    values_per_row = len(join.key_types) + 1 + sum(width(field.type) for field in [*join.values, *join.added])
    return max(1, min(MOST_ROWS, MOST_VALUES // values_per_row))


def rows_per_cell(join: Join, rows: int) -> int:
    """For a join of this many rows in both tables together."""
    full = most_rows(join)
    return min(full, max(1, full // _SMALL_CELLS_PER_FULL_ONE, rows // _MOST_SMALL_CELLS))


def sampled_share(cell_rows: int) -> float:
    return min(1, _SAMPLED_PER_CELL / cell_rows)


def draw(join: Join, rows: pa.Table, share: float, seed: int) -> Sample:
    places = np.random.default_rng(seed).choice(len(rows), round(share * len(rows)), replace=False)
    drawn = rows.take(places)
    return {"hashes": keys.hashes(join.keys_of(drawn)).tolist(), "times": drawn[TIME].to_pylist()}


@dataclass(frozen=True)
class Cells:
    """Which cell gets which rows. The cells of the hashed keys come first, and then those of each hot key."""

    join: Join
    hashed: int
    """How many cells the keys that are not hot share."""
    hot_hashes: U64
    """Ascending."""
    edges: Sequence[Integers]
    """For each hot key, the times between which lie its cells' stretches."""

    @classmethod
    def plan(cls, join: Join, ours: Sequence[Sample], theirs: Sequence[Sample], cell_rows: int) -> "Cells":
        capacity = cell_rows * sampled_share(cell_rows)
        our_hashes, our_times = _gathered(ours)
        their_hashes, their_times = _gathered(theirs)
        hashes, counts = np.unique(np.append(our_hashes, their_hashes), return_counts=True)
        is_hot = counts > capacity * _HOT_SHARE_OF_CELL
        edges = [
            _edges(join, our_times[our_hashes == hot_hash], their_times[their_hashes == hot_hash], capacity)
            for hot_hash in hashes[is_hot]
        ]
        return cls(join, max(1, math.ceil(counts[~is_hot].sum() / capacity)), hashes[is_hot], edges)

    @property
    def count(self) -> int:
        return self.hashed + sum(len(edges) - 1 for edges in self.edges)

    def divide(self, rows: pa.Table, are_ours: bool) -> Iterator[tuple[int, pa.Table]]:
        """The rows for each cell. Ours go to exactly one. Theirs keep their order where key and time are equal."""
        first_cells = self.hashed + np.cumsum([0, *(len(edges) - 1 for edges in self.edges)])
        for bucket, its_rows in grouped(rows, self._buckets(rows)):
            if bucket < self.hashed:
                yield bucket, its_rows
                continue
            hot = bucket - self.hashed
            by_time = its_rows.take(stable_order(its_rows[TIME].to_numpy()))
            if not are_ours and self.join.settings.kind == "as-of":
                by_time = _last_of_each_time(by_time)
            find_stretches = _our_stretches if are_ours else self._their_stretches
            starts, ends = find_stretches(by_time[TIME].to_numpy(), self.edges[hot])
            for stretch in np.flatnonzero(ends > starts):
                yield int(first_cells[hot] + stretch), by_time[starts[stretch] : ends[stretch]]

    def _buckets(self, rows: pa.Table) -> Integers:
        """Each row's hashed cell, or after those the index of its hot key."""
        hashes = keys.hashes(self.join.keys_of(rows))
        buckets = (hashes % np.uint64(self.hashed)).astype(np.int64)
        if not len(self.hot_hashes):
            return buckets
        nearest = np.searchsorted(self.hot_hashes[:-1], hashes)
        return np.where(self.hot_hashes[nearest] == hashes, self.hashed + nearest, buckets)

    def _their_stretches(self, times: Integers, edges: Integers) -> tuple[Integers, Integers]:
        join = self.join
        if join.settings.kind == "lookup":
            return np.zeros(len(edges) - 1, np.int64), np.full(len(edges) - 1, len(times))
        starts = np.searchsorted(times, edges[:-1] - join.reach)
        ends = np.searchsorted(times, edges[1:] - join.delay)
        if join.settings.kind == "as-of":
            # Of the rows that a whole stretch can see, only the last can be the latest.
            starts = np.maximum(starts, np.searchsorted(times, edges[:-1] - join.delay) - 1)
        return starts, ends


def grouped(rows: pa.Table, groups: Integers) -> Iterator[tuple[int, pa.Table]]:
    """The rows of each group that has any, in their order."""
    counts = np.bincount(groups)
    # NumPy sorts integers of up to 16 bits in linear time.
    in_order = rows.take(np.argsort(groups.astype(np.min_scalar_type(len(counts))), kind="stable"))
    starts = np.cumsum(counts) - counts
    for group in np.flatnonzero(counts):
        yield int(group), in_order.slice(starts[group], counts[group])


def _last_of_each_time(rows: pa.Table) -> pa.Table:
    """Of tied rows, only the last can be the latest. No edge can part them, so they would overfill a cell."""
    times = rows[TIME].to_numpy()
    return rows.filter(np.append(times[1:] != times[:-1], True))


def _our_stretches(times: Integers, edges: Integers) -> tuple[Integers, Integers]:
    places = np.searchsorted(times, edges)
    return places[:-1], places[1:]


def _gathered(samples: Sequence[Sample]) -> tuple[U64, Integers]:
    hashes = [value for sample in samples for value in sample["hashes"]]
    times = [value for sample in samples for value in sample["times"]]
    return np.array(hashes, np.uint64), np.array(times, np.int64)


def _edges(join: Join, our_times: Integers, their_times: Integers, capacity: float) -> Integers:
    """Cut one key's sampled rows into stretches of equal size."""
    if join.settings.kind == "window":
        # A stretch that is shorter than the windows would mostly get copies of the rows before it.
        capacity = max(capacity, _most_in_a_window(their_times, join.reach))
    times = np.sort(np.append(our_times, their_times + join.delay))
    stretches = math.ceil(len(times) / capacity)
    cuts = times[np.arange(1, stretches) * len(times) // stretches]
    return np.unique([-FURTHEST, *np.minimum(cuts, FURTHEST), FURTHEST + 1])


def _most_in_a_window(times: Integers, length: int) -> int:
    in_order = np.sort(times)
    return int((np.arange(len(times)) - np.searchsorted(in_order, in_order - length)).max(initial=0))

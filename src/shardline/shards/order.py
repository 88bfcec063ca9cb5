"""Which rows each worker gets at each step. Arithmetic alone: nothing here reads a file.

The shards are laid end to end and cut into lanes. A global batch takes the next few rows of every lane, and is
then cut into one part per worker. So the global batches are the same for any number of workers, and yet each
worker reads only the lanes that its part falls in.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shardline.errors import InputError

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Share:
    """Which of an epoch's rows a worker takes, and in which order."""

    seed: int | None = None
    """None for the order of the shards."""
    epoch: int = 0
    worker: int = 0
    workers: int = 1

    def __post_init__(self) -> None:
        if not 0 <= self.worker < self.workers:
            raise InputError(f"worker must be from 0 to workers - 1, but they are {self.worker} and {self.workers}")


def batch_bounds(rows: int, batch_size: int) -> Integers:
    """Where each global batch starts, and the last one ends.

    A last batch under half the size is evened out with the one before, so none is too small to divide.
    """
    bounds = np.append(np.arange(0, rows, batch_size), rows)
    if len(bounds) > 2 and 2 * (rows - bounds[-2]) < batch_size:
        bounds[-2] = (bounds[-3] + rows + 1) // 2
    return bounds


class Part:
    """One worker's rows in some consecutive steps, as places in the shards laid end to end."""

    def __init__(self, bounds: Integers, rows: int, lanes: int, worker: int, workers: int) -> None:
        """`bounds` is a stretch of `batch_bounds`."""
        lane = np.arange(lanes)
        lane_ends = np.cumsum((rows - lane + lanes - 1) // lanes)
        lane_starts = np.append(0, lane_ends[:-1])

        # Rows are dealt from the lanes in turn. These arrays have a row per step and a column per lane.
        dealt = (bounds[:, None] - lane + lanes - 1) // lanes
        counts, sizes = np.diff(dealt, axis=0), np.diff(bounds)[:, None]
        before = np.cumsum(counts, axis=1) - counts
        low = np.clip(sizes * worker // workers - before, 0, counts)
        high = np.clip(sizes * (worker + 1) // workers - before, 0, counts)

        # Every other lane runs backwards, so a shard that spans two lanes is needed by both at the same time.
        self._firsts = np.where(lane % 2, lane_ends - dealt[:-1] - high, lane_starts + dealt[:-1] + low)
        self._counts = high - low

    @property
    def bounds(self) -> Integers:
        """Where each step starts in `places`, and the last one ends."""
        return np.append(0, np.cumsum(self._counts.sum(axis=1)))

    def places(self) -> Integers:
        firsts, counts = self._firsts.ravel(), self._counts.ravel()
        return np.repeat(firsts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())

    def shards(self, ends: Integers) -> list[int]:
        """The shards that hold the rows, given the place at which each shard ends."""
        firsts, counts = self._firsts[self._counts > 0], self._counts[self._counts > 0]
        spans = zip(*np.searchsorted(ends, [firsts, firsts + counts - 1], "right").tolist(), strict=True)
        return sorted({shard for first, last in set(spans) for shard in range(first, last + 1)})

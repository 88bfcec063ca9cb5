"""Which rows each worker gets at each step. Arithmetic alone: nothing here reads a file.

The shards are laid end to end and cut into lanes. A global batch takes the next few rows of every lane, and is
then cut into one part per worker. So the global batches are the same for any number of workers, and yet each
worker reads only the lanes that its part falls in.

Where shards hold whole groups, a group takes the place of a row in all of this.
"""

import math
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
    batches = len(bounds) - 1
    if batches > 1 and rows - bounds[-2] < batch_size / 2:
        bounds[-2] = (bounds[-3] + rows + 1) // 2
    return bounds


@dataclass(frozen=True)
class Extent:
    """How large a split is. Its units, of which batches are made, are its whole groups, or else its rows."""

    rows: int
    groups: int | None = None

    @property
    def units(self) -> int:
        return self.rows if self.groups is None else self.groups

    @property
    def rows_per_unit(self) -> float:
        return self.rows / self.units if self.units else 1

    def units_per_step(self, batch_size: int) -> int:
        """As many as have `batch_size` rows on average, but at least one."""
        return max(1, round(batch_size / self.rows_per_unit))

    def steps(self, batch_size: int) -> int:
        return math.ceil(self.units / self.units_per_step(batch_size))

    def bounds(self, batch_size: int) -> Integers:
        """The `batch_bounds`, in units."""
        return batch_bounds(self.units, self.units_per_step(batch_size))


def places_in_runs(starts: Integers, lengths: Integers) -> Integers:
    """The consecutive places of each run, one run after another."""
    rows_before_run = np.cumsum(lengths) - lengths
    return np.repeat(starts - rows_before_run, lengths) + np.arange(lengths.sum())


class Selection:
    """One worker's rows in some consecutive steps, as places in the shards laid end to end."""

    def __init__(self, bounds: Integers, rows: int, lanes: int, worker: int, workers: int) -> None:
        """`bounds` is the stretch of `batch_bounds` for those steps, and `rows` counts the whole split."""
        lane = np.arange(lanes)

        def dealt_by(total: Integers | int) -> Integers:
            """How many rows each lane has given when `total` have been dealt from the lanes in turn."""
            return (total - lane + lanes - 1) // lanes

        lane_ends = np.cumsum(dealt_by(rows))
        lane_starts = np.append(0, lane_ends[:-1])

        # These arrays have a row per step and a column per lane. Within a batch, each lane's rows lie together.
        dealt = dealt_by(bounds[:, None])
        dealt_before = dealt[:-1]
        lane_rows = np.diff(dealt, axis=0)
        start_in_batch = np.cumsum(lane_rows, axis=1) - lane_rows
        batch_sizes = np.diff(bounds)[:, None]
        # The worker takes from `low` up to `high` of the rows that a lane gives in a step.
        low = np.clip(batch_sizes * worker // workers - start_in_batch, 0, lane_rows)
        high = np.clip(batch_sizes * (worker + 1) // workers - start_in_batch, 0, lane_rows)

        # Every other lane runs backwards, so a shard that spans two lanes is needed by both at the same time.
        runs_backwards = lane % 2 == 1
        self._run_starts = np.where(runs_backwards, lane_ends - dealt_before - high, lane_starts + dealt_before + low)
        self._run_lengths = high - low

    @property
    def bounds(self) -> Integers:
        """The position at which each step starts, and the last one ends."""
        return np.append(0, np.cumsum(self._run_lengths.sum(axis=1)))

    def sorted_places(self) -> tuple[Integers, Integers]:
        """The rows' places from lowest to highest, and the position that each of them has in the steps."""
        starts = self._run_starts.ravel()
        lengths = self._run_lengths.ravel()
        positions = np.cumsum(lengths) - lengths
        order = np.argsort(starts)
        return places_in_runs(starts[order], lengths[order]), places_in_runs(positions[order], lengths[order])

    def shards(self, shard_ends: Integers) -> list[int]:
        """The shards that hold the rows, given the place at which each shard ends."""
        has_rows = self._run_lengths > 0
        first_rows = self._run_starts[has_rows]
        last_rows = first_rows + self._run_lengths[has_rows] - 1
        first_shards = np.searchsorted(shard_ends, first_rows, "right").tolist()
        last_shards = np.searchsorted(shard_ends, last_rows, "right").tolist()
        spans = set(zip(first_shards, last_shards, strict=True))
        return sorted({shard for first, last in spans for shard in range(first, last + 1)})

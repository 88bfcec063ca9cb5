"""Rows in the order of their keys and times, in which the rows of any window lie side by side."""

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]

_LARGEST = np.iinfo(np.int64).max


class Timeline:
    """Sorts rows by key, then by time, and then as they were given. A place is an index into that order."""

    def __init__(self, codes: NDArray[np.int32], times: Integers) -> None:
        scale = _Scale(codes, times)
        positions = scale.positions(codes, times)
        self.order = stable_order(positions)
        """The row at each place."""
        self._scale = scale
        self._positions = positions[self.order]

    def places(self, codes: NDArray[np.int32], times: Integers) -> Integers:
        """For each key and time, the place before which lie the key's earlier rows, and from which lie its others."""
        return self._positions.searchsorted(self._scale.positions(codes, times))


def order_by_key_and_time(codes: NDArray[np.int32], times: Integers) -> Integers:
    """Like `Timeline.order`, but faster, since tied rows come in any order."""
    if len(codes) == 1:
        return np.zeros(1, np.int64)
    return np.argsort(_Scale(codes, times).positions(codes, times))


def stable_order(values: Integers) -> Integers:
    """The indices that sort the values, with ties as they were given.

    NumPy's unstable sorts use vector instructions, so two of them take half as long as a stable one.
    """
    order = np.argsort(values)
    in_order = values[order]
    is_new = in_order[1:] != in_order[:-1]
    if is_new.all():
        return order
    offsets = np.append(0, np.cumsum(is_new)) * len(values)
    return np.sort(offsets + order) - offsets


class _Scale:
    """Packs a key's code and a time into one integer, which compares with those of some rows as the pair would."""

    def __init__(self, codes: NDArray[np.int32], times: Integers) -> None:
        self._first = int(times.min())
        self._ticks_per_key = int(times.max()) - self._first + 2
        self._distinct_times: Integers | None = None
        if self._ticks_per_key * (int(codes.max()) + 1) > _LARGEST:
            # Microseconds would overflow, so a tick is a time's rank.
            self._distinct_times = np.unique(times)
            self._ticks_per_key = len(self._distinct_times) + 1

    def positions(self, codes: NDArray[np.int32], times: Integers) -> Integers:
        if self._distinct_times is None:
            ticks = np.minimum(np.maximum(times - self._first, 0), self._ticks_per_key - 1)
        else:
            ticks = np.searchsorted(self._distinct_times, times)
        return codes.astype(np.int64) * self._ticks_per_key + ticks

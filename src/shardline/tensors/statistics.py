"""What ops need to know about the whole train split, as summaries that can be merged in any grouping.

A summary is an Arrow table. To merge several, concatenate them and call `merge`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from shardline.lazy import np, pa, pc
from shardline.tensors.expr import Expr

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from shardline.tensors.backends.arrow import Array

_MOMENTS = ["count", "mean", "std", "min", "max"]
# The reciprocal of a much smaller power of two overflows.
_LOWEST_EXPONENT = -1000


@dataclass(frozen=True)
class Statistic(ABC):
    """Something to gather from the values of some expressions."""

    of: Sequence[Expr]

    @abstractmethod
    def summarise(self, *tensors: Any) -> pa.Table:
        """The summary of one batch of rows, given a NumPy array or a `Text` for each expression in `of`."""

    @abstractmethod
    def merge(self, summaries: pa.Table) -> pa.Table:
        """One summary from several that were concatenated."""

    def cut(self, summary: pa.Table, shares: int) -> Iterator[tuple[int, pa.Table]]:
        """Cut a summary that grows with the data into numbered shares, which different workers can merge."""
        yield 0, summary

    def finish(self, merged: pa.Table) -> pa.Table:
        """Drop what the op will not need. It is called on each merged share, then on those results concatenated."""
        return merged


class Moments(Statistic):
    """The `count`, `mean`, population `std`, `min` and `max` of the finite values: one row, or none without values."""

    def summarise(self, *tensors: Any) -> pa.Table:
        values = _finite_values(*tensors)
        if not len(values):
            return _moments_table([])
        low = values.min()
        high = values.max()
        scale = _power_of_two_near(low, high)
        scaled = values / scale
        mean = scaled.mean()
        scaled -= mean
        std = np.sqrt(np.square(scaled, out=scaled).mean())
        return _moments_table([(len(values), mean * scale, std * scale, low, high)])

    def merge(self, summaries: pa.Table) -> pa.Table:
        if not len(summaries):
            return summaries
        counts, means, stds, lows, highs = (column.to_numpy() for column in summaries.columns)
        count = counts.sum()
        low = lows.min()
        high = highs.max()
        if low == high:
            return _moments_table([(count, low, 0, low, high)])
        scale = _power_of_two_near(low, high)
        weights = counts / count
        mean = (weights * (means / scale)).sum()
        variance = (weights * ((stds / scale) ** 2 + (means / scale - mean) ** 2)).sum()
        return _moments_table([(count, mean * scale, np.sqrt(variance) * scale, low, high)])


def _finite_values(tensor: Array) -> Array:
    values = tensor.ravel()
    finite = np.isfinite(values)
    return values if finite.all() else values[finite]


def _power_of_two_near(low: float, high: float) -> float:
    """A power of two near the larger magnitude. Dividing by it is exact, and keeps squares finite."""
    _, exponent = np.frexp(max(abs(low), abs(high)))
    return float(np.ldexp(1.0, max(_LOWEST_EXPONENT, exponent - 1)))


def _moments_table(rows: list[tuple[Any, ...]]) -> pa.Table:
    columns = np.array(rows, np.float64).reshape(-1, len(_MOMENTS)).T
    return pa.table(list(columns), _MOMENTS)


class Sketch(Statistic):
    """The finite values as ascending bins, each with its lowest and highest value and its count. `Bins` reads it.

    Up to `BINS` distinct values, each has a bin of its own. Beyond that, values share a bin if they differ only
    in their last `shift` bits, for the smallest shift that leaves no more than `BINS`. That shift depends on the
    set of values alone, so every partitioning gives the same sketch, to the bit.
    """

    BINS = 2**15

    def summarise(self, *tensors: Any) -> pa.Table:
        values = _finite_values(*tensors) + 0.0  # Adding 0 turns -0 into 0.
        distinct, counts = np.unique(values, return_counts=True)
        return self._join_bins(distinct, distinct, counts, shift=0)

    def merge(self, summaries: pa.Table) -> pa.Table:
        low, high, count, shift = (column.to_numpy() for column in summaries.columns)
        order = np.argsort(low, kind="stable")
        return self._join_bins(low[order], high[order], count[order], int(shift.max(initial=0)))

    def _join_bins(self, low: Array, high: Array, count: Array, shift: int) -> pa.Table:
        """Join neighbours among ascending bins, with at least the given shift."""
        if len(low):
            bits = low.view(np.uint64)
            # Neighbours share a bin from the shift that removes their highest differing bit.
            gaps = bits[1:] ^ bits[:-1]
            if len(gaps) >= self.BINS:
                widest_gap_to_close = int(np.partition(gaps, -self.BINS)[-self.BINS])
                shift = max(shift, widest_gap_to_close.bit_length())
            starts = np.append(0, np.flatnonzero(gaps >> np.uint64(shift)) + 1)
            low = low[starts]
            high = np.maximum.reduceat(high, starts)
            count = np.add.reduceat(count, starts)
        return pa.table({"low": low, "high": high, "count": count, "shift": np.full(len(low), shift, np.int8)})


@dataclass(frozen=True)
class Bins:
    """A finished `Sketch`. Its methods need at least one bin."""

    low: Array
    high: Array
    count: Array

    @classmethod
    def of(cls, sketch: pa.Table) -> Bins:
        return cls(sketch["low"].to_numpy(), sketch["high"].to_numpy(), sketch["count"].to_numpy())

    def holding(self, shares: ArrayLike) -> Array:
        """The first bin by whose end each share of the values has been counted."""
        reached = np.cumsum(self.count)
        # A product that was rounded up must not pass the end of its bin.
        return np.searchsorted(reached, np.asarray(shares) * reached[-1] * (1 - 1e-15))

    def quantiles(self, shares: ArrayLike) -> Array:
        """NumPy's default quantiles, taking a bin's values as evenly spaced."""
        reached = np.cumsum(self.count)

        def value_at(rank: Array) -> Array:
            index = np.searchsorted(reached, rank, side="right")
            rank_in_bin = rank - reached[index] + self.count[index]
            along = rank_in_bin / np.maximum(self.count[index] - 1, 1)
            return self.low[index] + (self.high[index] - self.low[index]) * along

        rank = np.asarray(shares) * (reached[-1] - 1)
        below = value_at(np.floor(rank))
        above = value_at(np.ceil(rank))
        return below + (above - below) * (rank % 1)


@dataclass(frozen=True)
class Counts(Statistic):
    """For each distinct text or int64 `value` of `of[0]`: its `count`, and `sum_0`, ... of the further expressions.

    When finished, the values come by falling count. The `missing` value is always kept. All that the limits drop
    are summed in a last row, whose value is null and whose `distinct` says how many they were.
    """

    missing: str | int = ""
    min_count: int = 1
    top_k: int | None = None

    def summarise(self, *tensors: Any) -> pa.Table:
        keys, *addends = tensors
        if isinstance(keys, np.ndarray):
            codes, distinct = _encode(pa.array(keys.ravel()))
        else:
            codes = keys.codes.ravel().astype(np.intp)
            distinct = keys.dictionary
        counts = np.bincount(codes, minlength=len(distinct))
        columns = {"value": distinct, "count": counts}
        for index, addend in enumerate(addends):
            columns[f"sum_{index}"] = np.bincount(codes, addend, len(distinct)).astype(float)
        return pa.table(columns).filter(counts > 0)

    def merge(self, summaries: pa.Table) -> pa.Table:
        from shardline.compute import arrays

        codes, distinct = _encode(arrays.whole(summaries["value"]))
        columns = [column.to_numpy() for column in summaries.columns[1:]]
        sums = [np.bincount(codes, column, len(distinct)).astype(column.dtype) for column in columns]
        return pa.table([distinct, *sums], summaries.column_names)

    def cut(self, summary: pa.Table, shares: int) -> Iterator[tuple[int, pa.Table]]:
        from shardline.compute import arrays, farmhash

        if shares == 1 or not len(summary):
            yield 0, summary
            return
        values = arrays.whole(summary["value"])
        if pa.types.is_string(values.type):
            hashes = farmhash.fingerprint(values)
        else:
            hashes = farmhash.scramble(values.to_numpy().view(np.uint64))
        share_of_row = (hashes % shares).astype(np.intp)
        for share in np.flatnonzero(np.bincount(share_of_row)):
            yield int(share), summary.filter(share_of_row == share)

    def finish(self, merged: pa.Table) -> pa.Table:
        if "distinct" not in merged.column_names:
            merged = merged.append_column("distinct", [np.ones(len(merged), np.int64)])
        kept = self._rows_to_keep(merged)
        is_dropped = np.ones(len(merged), bool)
        is_dropped[kept] = False
        dropped_sums = [[column.to_numpy()[is_dropped].sum()] for column in merged.columns[1:]]
        last_row = pa.table([[None], *dropped_sums], schema=merged.schema)
        return pa.concat_tables([merged.take(kept), last_row])

    def _rows_to_keep(self, merged: pa.Table) -> Array:
        """The rows of the values within the limits, by falling count, then that of the missing value."""
        from shardline.compute import arrays

        is_missing = arrays.mask(pc.equal(merged["value"], self.missing))
        is_value = arrays.is_valid(merged["value"]) & ~is_missing
        is_frequent = is_value & (merged["count"].to_numpy() >= self.min_count)
        candidates = merged.filter(is_frequent)
        order = [("count", "descending"), ("value", "ascending")]
        if self.top_k is not None and self.top_k < len(candidates):
            best = pc.select_k_unstable(candidates, self.top_k, order)
        else:
            best = pc.sort_indices(candidates, order)
        return np.append(np.flatnonzero(is_frequent)[best.to_numpy()], np.flatnonzero(is_missing))


def _encode(values: pa.Array) -> tuple[Array, pa.Array]:
    """Each value's place among the distinct values, and those."""
    encoded = values.dictionary_encode()
    return encoded.indices.to_numpy().astype(np.intp), encoded.dictionary

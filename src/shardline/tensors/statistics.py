"""What ops need to know about the whole train split, as summaries that can be merged in any grouping.

A summary is an Arrow table. Merging is concatenating the tables and calling `merge`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute import arrays
from shardline.compute.farmhash import fingerprint, scramble
from shardline.tensors.backends.arrow import Array, Text
from shardline.tensors.expr import Expr


@dataclass(frozen=True)
class Statistic(ABC):
    of: Sequence[Expr]

    @abstractmethod
    def summarise(self, *values: Any, **_: Any) -> pa.Table:
        """The summary of one batch of the values of `of`."""

    @abstractmethod
    def merge(self, summaries: pa.Table) -> pa.Table: ...

    def spread(self, summary: pa.Table, workers: int) -> Iterator[tuple[int, pa.Table]]:
        """Cut a summary that grows with the data into shares that can be merged apart."""
        yield 0, summary

    def finish(self, merged: pa.Table) -> pa.Table:
        """Drop what the op will not need from whole shares, or from several finished ones together."""
        return merged


def _present(values: Array) -> Array:
    values = values.ravel()
    return values if (finite := np.isfinite(values)).all() else values[finite]


def _scale(low: float, high: float) -> float:
    """A power of two near the largest magnitude. Dividing by it is exact, and keeps squares finite."""
    return float(np.ldexp(1.0, max(-1000, np.frexp(max(abs(low), abs(high)))[1] - 1)))


class Moments(Statistic):
    """The count, mean, population standard deviation, min and max of the finite values, in at most one row."""

    def summarise(self, values: Array) -> pa.Table:
        values = _present(values)
        if not len(values):
            return self._table([])
        low, high = values.min(), values.max()
        scaled = values / (scale := _scale(low, high))
        mean = scaled.mean()
        scaled -= mean
        std = np.sqrt(np.square(scaled, out=scaled).mean())
        return self._table([(len(values), mean * scale, std * scale, low, high)])

    def merge(self, summaries: pa.Table) -> pa.Table:
        if not len(summaries):
            return summaries
        count, mean, std, low, high = (column.to_numpy() for column in summaries.columns)
        low, high = low.min(), high.max()
        if low == high:
            return self._table([(count.sum(), low, 0, low, high)])
        scale, share = _scale(low, high), count / count.sum()
        centre = (share * (mean / scale)).sum()
        spread = np.sqrt((share * ((std / scale) ** 2 + (mean / scale - centre) ** 2)).sum())
        return self._table([(count.sum(), centre * scale, spread * scale, low, high)])

    @staticmethod
    def _table(rows: list[tuple[Any, ...]]) -> pa.Table:
        return pa.table(list(np.array(rows, np.float64).reshape(-1, 5).T), ["count", "mean", "std", "min", "max"])


class Sketch(Statistic):
    """The finite values as ascending bins, each with its lowest and highest value and its count.

    Up to `BINS` distinct values, each has a bin of its own. Beyond that, values share a bin if they differ only
    in their last `shift` bits, for the smallest shift that leaves no more than `BINS`. That shift depends on the
    set of values alone, so every partitioning gives the same sketch, to the bit.
    """

    BINS = 2**15

    def summarise(self, values: Array) -> pa.Table:
        distinct, counts = np.unique(_present(values) + 0.0, return_counts=True)  # Adding 0 turns -0 into 0.
        return self._bins(distinct, distinct, counts, 0)

    def merge(self, summaries: pa.Table) -> pa.Table:
        low, high, count, shift = (column.to_numpy() for column in summaries.columns)
        order = np.argsort(low, kind="stable")
        return self._bins(low[order], high[order], count[order], int(shift.max(initial=0)))

    def _bins(self, low: Array, high: Array, count: Array, shift: int) -> pa.Table:
        if len(low):
            bits = low.view(np.uint64)
            # Neighbours share a bin from the shift that removes their highest differing bit.
            gaps = bits[1:] ^ bits[:-1]
            if len(gaps) >= self.BINS:
                shift = max(shift, int(np.partition(gaps, -self.BINS)[-self.BINS]).bit_length())
            starts = np.append(0, np.flatnonzero(gaps >> np.uint64(shift)) + 1)
            low, high, count = low[starts], np.maximum.reduceat(high, starts), np.add.reduceat(count, starts)
        return pa.table({"low": low, "high": high, "count": count, "shift": np.full(len(low), shift, np.int8)})


@dataclass(frozen=True)
class Bins:
    """A finished sketch."""

    low: Array
    high: Array
    count: Array

    @classmethod
    def of(cls, sketch: pa.Table) -> "Bins":
        return cls(*(sketch[name].to_numpy() for name in ("low", "high", "count")))

    def holding(self, shares: Any) -> Array:
        """The first bin by whose end each share of the values has been counted."""
        reached = np.cumsum(self.count)
        return np.searchsorted(reached, np.asarray(shares) * reached[-1] * (1 - 1e-15))

    def quantiles(self, shares: Any) -> Array:
        """NumPy's default quantiles, taking a bin's values as evenly spaced."""
        reached = np.cumsum(self.count)

        def ranked(rank: Array) -> Array:
            at = np.searchsorted(reached, rank, side="right")
            along = (rank - reached[at] + self.count[at]) / np.maximum(self.count[at] - 1, 1)
            return self.low[at] + (self.high[at] - self.low[at]) * along

        rank = np.asarray(shares) * (reached[-1] - 1)
        below = ranked(np.floor(rank))
        return below + (ranked(np.ceil(rank)) - below) * (rank % 1)


@dataclass(frozen=True)
class Counts(Statistic):
    """For each distinct text or int64 `value` of `of[0]`, its `count` and the sum of each further expression.

    When finished, the values come by falling count. The `missing` value is always kept. All that the limits drop
    are summed in a last row, whose value is null and whose `distinct` says how many they were.
    """

    missing: str | int = ""
    min_count: int = 1
    top_k: int | None = None

    def summarise(self, keys: Array | Text, *weights: Array) -> pa.Table:
        if not isinstance(keys, Text):
            encoded = pa.array(keys.ravel()).dictionary_encode()
            keys = Text(encoded.indices.to_numpy(), encoded.dictionary)
        codes, size = keys.codes.ravel().astype(np.intp), len(keys.dictionary)
        counts = np.bincount(codes, minlength=size)
        sums = {f"sum_{n}": np.bincount(codes, weight, size).astype(float) for n, weight in enumerate(weights)}
        return pa.table({"value": keys.dictionary, "count": counts, **sums}).filter(counts > 0)

    def merge(self, summaries: pa.Table) -> pa.Table:
        encoded = arrays.whole(summaries["value"]).dictionary_encode()
        codes, size = encoded.indices.to_numpy().astype(np.intp), len(encoded.dictionary)
        columns = [column.to_numpy() for column in summaries.columns[1:]]
        sums = [np.bincount(codes, column, size).astype(column.dtype) for column in columns]
        return pa.table([encoded.dictionary, *sums], summaries.column_names)

    def spread(self, summary: pa.Table, workers: int) -> Iterator[tuple[int, pa.Table]]:
        if workers == 1 or not len(summary):
            yield 0, summary
            return
        values = arrays.whole(summary["value"])
        text = pa.types.is_string(values.type)
        shares = (fingerprint(values) if text else scramble(values.to_numpy().view(np.uint64))) % workers
        for share in np.flatnonzero(np.bincount(shares.astype(np.intp))):
            yield int(share), summary.filter(shares == share)

    def finish(self, merged: pa.Table) -> pa.Table:
        if "distinct" not in merged.column_names:
            merged = merged.append_column("distinct", [np.ones(len(merged), np.int64)])
        missing = arrays.mask(pc.equal(merged["value"], self.missing))
        frequent = arrays.mask(merged["value"].is_valid()) & ~missing & (merged["count"].to_numpy() >= self.min_count)
        candidates, order = merged.filter(frequent), [("count", "descending"), ("value", "ascending")]
        if self.top_k is not None and self.top_k < len(candidates):
            best = pc.select_k_unstable(candidates, self.top_k, order)
        else:
            best = pc.sort_indices(candidates, order)
        kept = np.append(np.flatnonzero(frequent)[best.to_numpy()], np.flatnonzero(missing))
        dropped = np.ones(len(merged), bool)
        dropped[kept] = False
        rest = [[None], *([column.to_numpy()[dropped].sum()] for column in merged.columns[1:])]
        return pa.concat_tables([merged.take(kept), pa.table(rest, schema=merged.schema)])

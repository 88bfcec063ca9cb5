"""What is gathered of a column, in a form that can be merged in any grouping and whose size is bounded."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute import arrays
from shardline.tensors import inputs
from shardline.tensors.statistics import Bins, Counts, Moments, Sketch
from shardline.validation.profile import Kind, Summary

# Only this many of a batch's most frequent texts are counted, so a share may be too low by a thousandth.
_COUNTED = 1000
_MOST_ITEMS = 1_000_000
_LONGEST_TEXT = 200


class _Sketch(Sketch):
    BINS = 2**12


_SKETCH, _MOMENTS, _COUNTS = _Sketch([]), Moments([]), Counts([])


def kind_of(arrow_type: pa.DataType) -> Kind:
    if (described := inputs.describe(arrow_type)) is None:
        return "other"
    return "text" if described[0] == "text" else "time" if described[0] in ("time", "date") else "number"


@dataclass(frozen=True)
class Gathered:
    rows: int
    missing: int
    values: int
    moments: pa.Table
    table: pa.Table
    """A sketch of numbers, or counts of texts."""

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> "Gathered":
        kind, missing, items = kind_of(column.type), column.null_count, _items(column)
        if kind == "text":
            counts = _merged_counts([_frequent(arrays.encoded(part)) for part in items.chunks or [arrays.whole(items)]])
            return cls(len(column), missing, len(items) - items.null_count, _MOMENTS.summarise(np.empty(0)), counts)
        if kind == "other":
            numbers = np.empty(0)
        elif pa.types.is_integer(items.type):
            numbers = arrays.whole(items.drop_null()).to_numpy().astype(np.float64)
        else:
            numbers = inputs.as_numbers(arrays.whole(items))
            numbers = numbers[np.abs(numbers) < inputs.LARGEST]
            missing = len(column) - len(numbers) if items is column else missing
        return cls(len(column), missing, len(numbers), _MOMENTS.summarise(numbers), _SKETCH.summarise(numbers))

    @classmethod
    def merged(cls, parts: Iterable["Gathered"]) -> "Gathered":
        first, *others = parts = list(parts)
        if not others:
            return first
        tables, text = [part.table for part in parts], "value" in first.table.column_names
        return cls(
            sum(part.rows for part in parts),
            sum(part.missing for part in parts),
            sum(part.values for part in parts),
            _MOMENTS.merge(pa.concat_tables(part.moments for part in parts)),
            _merged_counts(tables) if text else _SKETCH.merge(pa.concat_tables(tables)),
        )

    def packed(self, split: str) -> pa.Table:
        rest = [split, self.rows, self.missing, self.values, self.moments.to_pydict()]
        return self.table.replace_schema_metadata({"rest": json.dumps(rest)})

    @classmethod
    def unpacked(cls, table: pa.Table) -> tuple[str, "Gathered"]:
        split, rows, missing, values, moments = json.loads(table.schema.metadata[b"rest"])
        moments = pa.table({name: pa.array(column, pa.float64()) for name, column in moments.items()})
        return split, cls(rows, missing, values, moments, table.replace_schema_metadata())

    def summary(self, top: int) -> Summary:
        found: dict[str, Any] = {}
        if "value" in self.table.column_names:
            listed = self.table.slice(0, top).to_pydict()
            found["top"] = [(text[:_LONGEST_TEXT], count) for text, count in zip(*listed.values(), strict=True)]
            found["others"] = self.values - sum(listed["count"])
        elif self.values:
            bins, (moments,) = Bins.of(self.table), self.moments.drop_columns("count").to_pylist()
            found = {**moments, "median": float(bins.quantiles(0.5)), "bins": _percents(bins)}
        return Summary(rows=self.rows, missing=self.missing, **found)


def _items(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The column itself, or the items of its lists: all, or a sample of many."""
    if inputs.is_scalar(column.type) or kind_of(column.type) == "other":
        return column
    values = arrays.whole(column)
    values = values.storage if isinstance(values, pa.ExtensionArray) else values
    while arrays.is_list(values.type):
        values = values.flatten()
    if len(values) > _MOST_ITEMS:
        values = values.take(np.random.default_rng(0).integers(len(values), size=_MOST_ITEMS))
    return pa.chunked_array([values])


def _frequent(texts: pa.DictionaryArray) -> pa.Table:
    counts = np.bincount(arrays.codes(texts), minlength=len(texts.dictionary) + 1)[:-1]
    best = np.argpartition(-counts, _COUNTED)[:_COUNTED] if len(counts) > _COUNTED else np.arange(len(counts))
    best = best[counts[best] > 0]
    return pa.table({"value": texts.dictionary.take(best).cast(pa.string()), "count": counts[best]})


def _merged_counts(tables: list[pa.Table]) -> pa.Table:
    merged = _COUNTS.merge(pa.concat_tables(tables))
    return merged.take(pc.sort_indices(merged, [("count", "descending"), ("value", "ascending")])[:_COUNTED])


def _percents(bins: Bins) -> list[tuple[float, float, int]]:
    """A bin that holds a hundredth of the values by itself stays alone, so that ties stay sharp."""
    total = bins.count.sum()
    percent, large = (np.cumsum(bins.count) - bins.count) * 100 // total, bins.count * 100 >= total
    starts = np.flatnonzero(np.append(True, (np.diff(percent) > 0) | large[1:]))
    groups = bins.low[starts], np.maximum.reduceat(bins.high, starts), np.add.reduceat(bins.count, starts)
    return list(zip(*(column.tolist() for column in groups), strict=True))

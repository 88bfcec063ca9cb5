"""What is gathered of a column, in a form that can be merged in any grouping and whose size is bounded."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute import arrays
from shardline.compute.parts import note_of, with_note
from shardline.tensors import inputs
from shardline.tensors.statistics import Bins, Counts, Moments, Sketch
from shardline.validation.profile import LONGEST_TEXT, Bin, Kind, Summary

# Only this many of a batch's most frequent texts are counted, so a share may be too low by a thousandth.
_COUNTED = 1000
_MOST_ITEMS = 1_000_000
_COMMONEST_FIRST = [("count", "descending"), ("value", "ascending")]


class _Sketch(Sketch):
    BINS = 2**12


_SKETCH = _Sketch([])
_MOMENTS = Moments([])
_COUNTS = Counts([])
_KINDS_BY_ELEMENT: dict[str, Kind] = {"text": "text", "time": "time", "date": "time"}


def kind_of(arrow_type: pa.DataType) -> Kind:
    """What a profile takes a column's values, or its lists' items, for."""
    described = inputs.describe(arrow_type)
    if described is None:
        return "other"
    return kind_of_element(described.element)


def kind_of_element(element: inputs.Element) -> Kind:
    return _KINDS_BY_ELEMENT.get(element, "number")


@dataclass(frozen=True)
class PartialSummary:
    """Of one column in some rows. Several merge into one, from which a `Summary` is made at the end."""

    rows: int
    missing: int
    values: int
    moments: list[dict[str, float]]
    """The rows of a summary of `Moments`: one, or none without numbers."""
    table: pa.Table
    """A sketch of numbers, or counts of texts."""

    @classmethod
    def of(cls, column: pa.ChunkedArray, all_items: bool = False) -> "PartialSummary":
        """Of very many items of lists only a sample is taken, unless `all_items` are asked for."""
        kind = kind_of(column.type)
        items = _items(column, all_items)
        missing = column.null_count
        if kind == "text":
            chunks = items.chunks or [arrays.whole(items)]
            by_chunk = [_frequent(arrays.encoded(chunk)) for chunk in chunks]
            counts = by_chunk[0] if len(by_chunk) == 1 else _merged_counts(by_chunk)
            return cls(len(column), missing, len(items) - items.null_count, [], counts)

        if kind == "other":
            numbers = np.empty(0)
        elif pa.types.is_integer(items.type):
            integers = arrays.whole(items)
            numbers = arrays.filled(integers, 0)[arrays.is_valid(integers)].astype(np.float64)
        else:
            numbers = inputs.as_numbers(arrays.whole(items))
            numbers = numbers[np.abs(numbers) < inputs.LARGEST]
            if items is column:  # Then a row with NaN or an infinity has no value either.
                missing = len(column) - len(numbers)
        moments = _MOMENTS.summarise(numbers).to_pylist()
        return cls(len(column), missing, len(numbers), moments, _SKETCH.summarise(numbers))

    @classmethod
    def merged(cls, parts: Iterable["PartialSummary"]) -> "PartialSummary":
        parts = list(parts)
        if len(parts) == 1:
            return parts[0]
        tables = [part.table for part in parts]
        moments = [row for part in parts for row in part.moments]
        return cls(
            rows=sum(part.rows for part in parts),
            missing=sum(part.missing for part in parts),
            values=sum(part.values for part in parts),
            moments=_MOMENTS.merge(pa.Table.from_pylist(moments)).to_pylist(),
            table=_merged_counts(tables) if parts[0].is_text else _SKETCH.merge(pa.concat_tables(tables)),
        )

    @property
    def is_text(self) -> bool:
        return "value" in self.table.column_names

    def summary(self, most_texts: int, with_bins: bool = True) -> Summary:
        if self.is_text:
            return self._summary_of_texts(most_texts)
        if not self.values:
            return Summary(rows=self.rows, missing=self.missing)
        bins = Bins.of(self.table)
        moments = {name: value for name, value in self.moments[0].items() if name != "count"}
        return Summary(
            rows=self.rows,
            missing=self.missing,
            median=float(bins.quantiles(0.5)),
            bins=_percents(bins) if with_bins else [],
            **moments,
        )

    def _summary_of_texts(self, most_texts: int) -> Summary:
        listed = self.table.sort_by(_COMMONEST_FIRST).slice(0, most_texts)
        texts = [text[:LONGEST_TEXT] for text in listed["value"].to_pylist()]
        counts = listed["count"].to_pylist()
        top = list(zip(texts, counts, strict=True))
        return Summary(rows=self.rows, missing=self.missing, top=top, others=self.values - sum(counts))


def packed(summaries: Sequence[PartialSummary]) -> pa.Table:
    """The summaries of several columns, all of text or none, as one table that can be kept and emitted."""
    note = [[len(part.table), part.rows, part.missing, part.values, part.moments] for part in summaries]
    return with_note(pa.concat_tables(part.table for part in summaries).combine_chunks(), note)


def unpacked(table: pa.Table) -> list[PartialSummary]:
    """The reverse of `packed`."""
    bare = table.replace_schema_metadata()
    summaries = []
    start = 0
    for length, rows, missing, values, moments in note_of(table):
        summaries.append(PartialSummary(rows, missing, values, moments, bare.slice(start, length)))
        start += length
    return summaries


def _items(column: pa.ChunkedArray, all_items: bool) -> pa.ChunkedArray:
    """The column itself, or the items of its lists: all, or a sample of many."""
    if inputs.is_scalar(column.type) or kind_of(column.type) == "other":
        return column
    values = arrays.whole(column)
    if isinstance(values, pa.ExtensionArray):
        values = values.storage
    while arrays.is_list(values.type):
        values = values.flatten()
    if len(values) > _MOST_ITEMS and not all_items:
        values = values.take(np.random.default_rng(0).integers(len(values), size=_MOST_ITEMS))
    return pa.chunked_array([values])


def _frequent(texts: pa.DictionaryArray) -> pa.Table:
    """The counts of the most frequent texts."""
    # The last code is that of a missing value.
    counts = np.bincount(arrays.codes(texts), minlength=len(texts.dictionary) + 1)[:-1]
    codes = np.arange(len(counts))
    if len(counts) > _COUNTED:
        codes = np.argpartition(-counts, _COUNTED)[:_COUNTED]
    codes = codes[counts[codes] > 0]
    return pa.table({"value": texts.dictionary.take(codes).cast(pa.string()), "count": counts[codes]})


def _merged_counts(tables: list[pa.Table]) -> pa.Table:
    merged = _COUNTS.merge(pa.concat_tables(tables))
    if len(merged) <= _COUNTED:
        return merged
    return merged.take(pc.select_k_unstable(merged, _COUNTED, _COMMONEST_FIRST))


def _percents(bins: Bins) -> list[Bin]:
    """The sketch's bins in groups of about 1%. One that holds as much by itself stays alone, so ties stay sharp."""
    total = bins.count.sum()
    percent_below = (np.cumsum(bins.count) - bins.count) * 100 // total
    is_large = bins.count * 100 >= total
    begins_group = np.append(True, (np.diff(percent_below) > 0) | is_large[1:])
    starts = np.flatnonzero(begins_group)
    lows = bins.low[starts].tolist()
    highs = np.maximum.reduceat(bins.high, starts).tolist()
    counts = np.add.reduceat(bins.count, starts).tolist()
    return list(map(Bin, lows, highs, counts))

"""The columns by which rows are matched: their common type, their hash, and a number for each distinct key."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardline.compute import arrays
from shardline.compute.farmhash import U64, fingerprint, scramble

Codes = NDArray[np.int32]
ABSENT = -1

_LARGEST_INTEGER = 2**63
_MOST_DECIMAL_DIGITS = 76
_MOST_IN_DICT = 100_000
"""A dict takes over 100 bytes a key, so more keys are sorted instead."""
_HASHES_PER_SEARCH = 500
"""About how many values Arrow hashes in the time of one binary search in Python."""


def common_type(ours: pa.DataType, theirs: pa.DataType) -> pa.DataType | None:
    """The type in which two columns are compared exactly, or None if their values are not of one kind."""
    both = (ours, theirs)
    if arrays.is_compound(ours):
        return None
    if all(map(pa.types.is_timestamp, both)):
        return pa.timestamp("ns" if ours.unit == theirs.unit == "ns" else "us")
    if all(map(pa.types.is_floating, both)):
        return pa.float64()
    if ours == theirs:
        return ours
    if any(map(pa.types.is_floating, both)):
        # pandas saves a column of integers as floats once it has a gap.
        return pa.int64() if any(map(_holds_whole_numbers, both)) else None
    if all(map(pa.types.is_integer, both)) and pa.uint64() not in both:
        return pa.int64()
    if all(pa.types.is_integer(kind) or pa.types.is_decimal(kind) for kind in both):
        return pa.decimal256(_MOST_DECIMAL_DIGITS, max(getattr(kind, "scale", 0) for kind in both))
    return None


def _holds_whole_numbers(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or (pa.types.is_decimal(kind) and kind.scale == 0))


def as_key(column: arrays.Column, kind: pa.DataType) -> pa.Array:
    """The column in its common type. A value that this type lacks equals none of the other side, and is null."""
    values = arrays.decoded(column)
    if values.null_count == len(values):
        return pa.nulls(len(values), kind)
    if pa.types.is_string(kind) and pc.string_is_ascii(values).false_count:
        return pc.utf8_normalize(values, "NFD")  # An accent may be saved within its letter, or after it.
    if pa.types.is_floating(kind):
        return pc.add(values.cast(kind), 0.0)  # Adding 0 turns -0 into 0.
    if kind == pa.int64() and not pa.types.is_signed_integer(values.type):
        numbers = values.cast(pa.float64(), safe=False)
        fits = pc.and_(pc.equal(pc.floor(numbers), numbers), pc.less(pc.abs(numbers), float(_LARGEST_INTEGER)))
        values = pc.if_else(fits, values, pa.scalar(None, values.type))
    return values if values.type == kind else values.cast(kind, safe=False)


def hashes(columns: Sequence[pa.Array]) -> U64:
    """A hash of each row's key, which decides where the row is sent. No key may be missing."""
    total = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        total = scramble(total + _words(column))
    return total


def _words(values: pa.Array) -> U64:
    if pa.types.is_integer(values.type):
        return values.to_numpy().astype(np.uint64)
    if pa.types.is_binary(values.type) or pa.types.is_fixed_size_binary(values.type):
        return fingerprint(values)
    return fingerprint(values.cast(pa.string()))


class KeyIndex:
    """Numbers the distinct keys of some rows from 0, in the order in which they first occur."""

    def __init__(self, columns: Sequence[pa.Array], is_kept: bool = False) -> None:
        """An index that `is_kept` takes longer to build, and then finds a few keys in a time that hardly grows."""
        first, *others = [column.dictionary_encode() for column in columns]
        self._values = [_Values(column.dictionary, is_kept) for column in [first, *others]]
        # A further column is paired with the code of all before it, and the pairs are numbered in their turn.
        self._pairs = []
        numbered = first
        for column in others:
            pairs = _pair(numbered.indices.to_numpy(), column.indices.to_numpy(), len(column.dictionary))
            numbered = pairs.dictionary_encode()
            self._pairs.append(_Values(numbered.dictionary, is_kept))
        self.count = len(numbered.dictionary)
        self.codes: Codes = numbered.indices.to_numpy()
        """That of each row."""

    def find(self, columns: Sequence[pa.Array]) -> Codes:
        """The codes of other rows' keys, with `ABSENT` for each that is not in the index."""
        codes, *others = [values.places_of(column) for column, values in zip(columns, self._values, strict=True)]
        for places, values, pairs in zip(others, self._values[1:], self._pairs, strict=True):
            codes = pairs.places_of(_pair(codes, places, values.count))
        return codes


class _Values:
    """Distinct values, among which others are looked up. Arrow hashes them all anew on each call."""

    def __init__(self, values: pa.Array, is_kept: bool) -> None:
        self.count = len(values)
        self._values = values
        self._places: dict[str | int, int] | None = None
        self._order: NDArray[np.uint64] | None = None
        if not is_kept or values.type not in (pa.string(), pa.int64()):
            return
        if self.count <= _MOST_IN_DICT:
            self._places = {value: place for place, value in enumerate(values.to_pylist())}
        else:
            self._order = pc.sort_indices(values).to_numpy()

    def places_of(self, wanted: pa.Array) -> Codes:
        if self._places is not None:
            return np.array([self._places.get(value, ABSENT) for value in wanted.to_pylist()], np.int32)
        if self._order is not None and len(wanted) * _HASHES_PER_SEARCH < self.count:
            return np.array([self._search(self._order, value) for value in wanted.to_pylist()], np.int32)
        places: Codes = pc.index_in(wanted, self._values).fill_null(ABSENT).to_numpy()
        return places

    def _search(self, order: NDArray[np.uint64], value: str | int) -> int:
        rank = bisect_left(order, value, key=self._value_at)
        is_there = rank < self.count and self._value_at(order[rank]) == value
        return int(order[rank]) if is_there else ABSENT

    def _value_at(self, place: np.uint64) -> Any:
        return self._values[int(place)].as_py()


def _pair(first: Codes, second: Codes, second_count: int) -> pa.Array:
    """A number for two codes. If either is `ABSENT`, it is one that no two present codes have."""
    return pa.array(first * np.int64(second_count + 1) + second)


def shown(columns: Sequence[pa.Array], row: int) -> str:
    """One row's key as messages write it. Only text is quoted, so that 7 and '7' differ."""
    texts = [_shown_value(column[row]) for column in columns]
    return texts[0] if len(texts) == 1 else f"({', '.join(texts)})"


def _shown_value(value: pa.Scalar) -> str:
    if pa.types.is_temporal(value.type):  # Python's own times end with the year 9999.
        return re.sub(r"\.0+(?=Z?$)", "", str(value.cast(pa.string())))
    plain = value.as_py()
    return repr(plain) if isinstance(plain, str | bytes) else str(plain)

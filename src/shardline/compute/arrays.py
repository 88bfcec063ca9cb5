"""Small Arrow kernels that pyarrow lacks."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Column: TypeAlias = pa.Array | pa.ChunkedArray
T = TypeVar("T")

_CELLS_PER_GROUP = 2**14
_FEWEST_ROWS_TAKEN_BY_NUMPY = 2**14
# The places of a simple array's buffers.
_VALIDITY = 0
_VALUES = 1


def whole(column: Column) -> pa.Array:
    """The column as one array, copied only if it is in pieces."""
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def mask(column: Column) -> NDArray[np.bool_]:
    """A boolean column as NumPy's, with nulls false."""
    values = whole(column)
    if values.null_count:
        values = values.fill_null(False)
    return _bits(values, _VALUES)


def _bits(array: pa.Array, buffer: int) -> NDArray[np.bool_]:
    """One of the array's bitmaps, with a truth value for each row."""
    if not len(array):
        return np.empty(0, bool)
    first_byte, first_bit = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer], np.uint8, offset=first_byte)
    return np.unpackbits(packed, count=first_bit + len(array), bitorder="little")[first_bit:].view(bool)


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def is_compound(kind: pa.DataType) -> bool:
    """Whether a value may be more than a single one, as a list, a struct or a tensor is."""
    return bool(pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType))


def is_text(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return is_text(kind.value_type)
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def encoded(column: Column) -> pa.DictionaryArray:
    """The column as one dictionary-encoded array."""
    array = whole(column)
    return array if pa.types.is_dictionary(array.type) else array.dictionary_encode()


def decoded(column: Column) -> pa.Array:
    """The column as one array of plain values."""
    array = whole(column)
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array


def codes(array: pa.DictionaryArray) -> NDArray[np.int32]:
    """Each row's place in the dictionary. Nulls get the place after its end."""
    indices = array.indices
    if indices.type != pa.int32():
        indices = indices.cast(pa.int32())
    return filled(indices, len(array.dictionary))


def by_code(by_entry: NDArray[Any], array: pa.DictionaryArray) -> NDArray[Any]:
    """For each row, what `by_entry` holds for its entry of the dictionary. A null gets 0, or false."""
    return np.append(by_entry, np.zeros(1, by_entry.dtype)).take(codes(array))


def filled(integers: pa.Array, fill: int) -> NDArray[Any]:
    """Integers as NumPy's, with `fill` for each null. Arrow's `fill_null` branches on every row, and is far slower."""
    if not integers.null_count:
        return integers.to_numpy()
    values: NDArray[Any] = _stored(integers) - fill
    values *= is_valid(integers)
    values += fill
    return values


def _stored(numbers: pa.Array) -> NDArray[Any]:
    """The numbers as they lie in memory, where a null's place may hold anything."""
    kind = numbers.type
    if pa.types.is_floating(kind):
        letter = "f"
    elif pa.types.is_signed_integer(kind):
        letter = "i"
    else:
        letter = "u"
    dtype = np.dtype(f"{letter}{kind.byte_width}")
    return np.frombuffer(numbers.buffers()[_VALUES], dtype, len(numbers), numbers.offset * dtype.itemsize)


def _with_nulls(values: NDArray[Any], valid: NDArray[np.bool_], kind: pa.DataType) -> pa.Array:
    bitmap = np.packbits(valid, bitorder="little")
    return pa.Array.from_buffers(kind, len(values), [pa.py_buffer(bitmap), pa.py_buffer(values)])


def take_rows(table: pa.Table, rows: NDArray[np.intp]) -> pa.Table:
    """`Table.take`, which for a long column with nulls is three times as slow as NumPy on its values and its mask."""
    if len(table) < _FEWEST_ROWS_TAKEN_BY_NUMPY:
        return table.take(rows)
    return pa.table([_take(whole(column), rows) for column in table.columns], schema=table.schema)


def _take(values: pa.Array, rows: NDArray[np.intp]) -> pa.Array:
    kind = values.type
    if pa.types.is_dictionary(kind):
        return pa.DictionaryArray.from_arrays(
            _take(values.indices, rows), values.dictionary, ordered=kind.ordered, safe=False
        )
    if values.null_count and (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        return _with_nulls(_stored(values).take(rows), is_valid(values).take(rows), kind)
    return values.take(rows)


def end_to_end(function: Callable[[pa.Array], NDArray[Any]], parts: Sequence[pa.Array]) -> list[NDArray[Any]]:
    """A function's result for each value of several arrays of one type, by a single call."""
    if not parts:
        return []
    ends = np.cumsum([len(part) for part in parts])
    return np.split(function(pa.concat_arrays(parts)), ends[:-1])


def is_valid(column: Column) -> NDArray[np.bool_]:
    """Which rows are not null."""
    is_simple = isinstance(column, pa.Array) and pa.types.is_primitive(column.type)
    if is_simple and column.null_count and not pa.types.is_null(column.type):
        return _bits(column, _VALIDITY)
    return mask(column.is_valid())


def keep_entries(array: pa.DictionaryArray, keep: NDArray[np.bool_]) -> pa.DictionaryArray:
    """Shrink the dictionary. Rows whose entry is not kept become null."""
    if keep.all():
        return array
    places = pa.array(np.cumsum(keep, dtype=np.int32) - 1, mask=~keep)
    indices = pc.take(places, array.indices, boundscheck=False)
    return pa.DictionaryArray.from_arrays(indices, array.dictionary.filter(keep), safe=False)


def compact(array: pa.DictionaryArray) -> pa.DictionaryArray:
    """Drop the dictionary's unused entries."""
    entries = len(array.dictionary)
    uses = np.bincount(codes(array), minlength=entries + 1)[:entries]
    return keep_entries(array, uses > 0)


def try_cast(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """Cast, with a null for each value that cannot be. Halves the array to find those, so it suits few."""
    try:
        return values.cast(kind)
    except pa.ArrowInvalid:
        if len(values) == 1:
            return pa.nulls(1, kind)
        half = len(values) // 2
        return pa.concat_arrays([try_cast(values[:half], kind), try_cast(values[half:], kind)])


def matching(values: pa.Array, pattern: str) -> pa.Array:
    """The values that match as a whole, and null for the others."""
    matches = pc.match_substring_regex(values, f"^(?:{pattern})$")
    if matches.false_count == 0:
        return values
    return pc.if_else(matches, values, pa.scalar(None, values.type))


def contains(values: pa.Array, pattern: str) -> NDArray[np.bool_]:
    """Which values have a match of the pattern in them. A null has none."""
    return mask(pc.match_substring_regex(values, pattern))


def is_among(values: pa.Array, choices: Sequence[str]) -> NDArray[np.bool_]:
    return mask(pc.is_in(values, pa.array(choices, pa.string())))


def short_groups(members: Sequence[T], rows: int) -> Iterator[Sequence[T]]:
    """Runs of columns that are worth putting end to end: on a short one, a kernel's call costs more than its work."""
    size = max(1, _CELLS_PER_GROUP // max(1, rows))
    for start in range(0, len(members), size):
        yield members[start : start + size]


def leaves(values: pa.Array) -> Iterator[pa.Array]:
    """The values within structs, lists and maps."""
    kind = values.type
    if pa.types.is_struct(kind):
        for field in values.flatten():
            yield from leaves(field)
    elif pa.types.is_map(kind):
        yield from leaves(values.values)
    elif is_list(kind):
        yield from leaves(values.flatten())
    else:
        yield values


def list_places(array: pa.Array) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each item of `array.flatten()`, its row and its place in that row's list."""
    lengths = pc.list_value_length(array).fill_null(0).to_numpy().astype(np.int64)
    rows = np.repeat(np.arange(len(array)), lengths)
    row_starts = np.cumsum(lengths) - lengths
    return rows, np.arange(len(rows)) - row_starts[rows]

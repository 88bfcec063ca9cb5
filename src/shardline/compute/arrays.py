"""Small Arrow kernels that pyarrow lacks."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Column: TypeAlias = pa.Array | pa.ChunkedArray
T = TypeVar("T")

_CELLS_PER_GROUP = 2**14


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
    return values.to_numpy(zero_copy_only=False)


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
    if indices.null_count:
        indices = indices.fill_null(len(array.dictionary))
    return indices.to_numpy()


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

"""A label that holds a set of classes in each row, as a list. A null is no label, and an empty list no class."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute import arrays
from shardline.tensors import inputs
from shardline.tensors.backends.arrow import Array


def is_set_type(arrow_type: pa.DataType) -> bool:
    """Whether it is a list of texts or of integers."""
    if not arrays.is_list(arrow_type):
        return False
    return arrays.is_text(arrow_type.value_type) or bool(pa.types.is_integer(arrow_type.value_type))


def split(texts: pa.Array, separator: str) -> pa.Array:
    """Each text as the list of its parts, without the spaces around them."""
    encoded = arrays.encoded(texts)
    lists = pc.split_pattern(encoded.dictionary.cast(pa.string()), separator)
    trimmed = pa.ListArray.from_arrays(lists.offsets, pc.utf8_trim_whitespace(lists.values), mask=lists.is_null())
    return trimmed.take(encoded.indices)


def members(lists: pa.Array) -> tuple[Array, pa.DictionaryArray]:
    """For each class of each row, in their order: the row, and the class as text.

    Null and empty items are no classes, and a class that a row repeats counts once.
    """
    rows, _ = arrays.list_places(lists)
    text = inputs.as_text(lists.flatten())
    names = text.dictionary.dictionary_encode()  # The dictionary may hold a text twice.
    codes = arrays.codes(names)[text.codes]
    is_class = arrays.mask(pc.not_equal(names.dictionary, ""))[codes]
    _, firsts = np.unique(rows * len(names.dictionary) + codes, return_index=True)
    kept = np.sort(firsts[is_class[firsts]])
    return rows[kept], pa.DictionaryArray.from_arrays(codes[kept], names.dictionary)


def canonical(lists: pa.Array) -> pa.Array:
    """The lists as `members` sees them, of plain texts."""
    rows, names = members(lists)
    offsets = np.searchsorted(rows, np.arange(len(lists) + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, names.dictionary_decode(), mask=lists.is_null())


def rows_by_class(lists: pa.Array) -> dict[str, int]:
    """The commonest class first, and equally common ones by name."""
    _, names = members(lists)
    counts = np.bincount(arrays.codes(names), minlength=len(names.dictionary))
    pairs = [pair for pair in zip(names.dictionary.to_pylist(), counts.tolist(), strict=True) if pair[1]]
    return dict(sorted(pairs, key=lambda pair: (-pair[1], pair[0])))


def indicators(lists: pa.Array, classes: Sequence[str]) -> tuple[Array, Array]:
    """Whether each row has each of these classes, as `[rows, classes]`, and whether it has any other."""
    rows, names = members(lists)
    place_of_name = pc.index_in(names.dictionary, pa.array(classes, pa.string())).fill_null(len(classes))
    has_class = np.zeros((len(lists), len(classes) + 1), bool)
    has_class[rows, place_of_name.to_numpy()[arrays.codes(names)]] = True
    return has_class[:, :-1], has_class[:, -1]


def commonest_as_labels(lists: pa.Array, most: int) -> dict[str, pa.Array]:
    """For each of the commonest classes, a label of its own: 1 in its rows, 0 in the others, and null for no label."""
    classes = list(rows_by_class(lists))[:most]
    has_class, _ = indicators(lists, classes)
    is_null = arrays.mask(lists.is_null())
    return {name: pa.array(has_class[:, place].astype(np.int8), mask=is_null) for place, name in enumerate(classes)}

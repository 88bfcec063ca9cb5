"""Raw columns as the tensors that a plan, and so an exported model, takes."""

import keyword
import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from shardline.compute import arrays
from shardline.errors import InputError
from shardline.tensors.backends.arrow import Array, Text

MISSING_NUMBER = 1e308
"""Stands for a missing number where NaN cannot be written, as in strict JSON."""
LARGEST = 1e300
"""Numbers of this magnitude or more, infinities among them, count as missing."""

Element = Literal["float", "int", "bool", "time", "date", "text"]

_SECONDS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_RESERVED = {"label", "value", "probabilities", "examples", "self"}


class Input(BaseModel, frozen=True):
    column: str
    name: str
    dtype: Literal["float64", "string"]
    element: Element
    """What the column holds, or what its lists do."""
    shape: tuple[int, ...] = ()
    padded: bool = False
    """The column holds lists of any length, which are padded or cut to `shape`."""


def describe(kind: pa.DataType) -> tuple[Element, tuple[int, ...], bool] | None:
    """A type's element, shape and whether it is padded. None if it cannot be an input."""
    shape: tuple[int, ...] = ()
    padded = pa.types.is_list(kind) or pa.types.is_large_list(kind)
    if padded:
        shape, kind = (1,), kind.value_type  # Fitting finds the length.
    elif isinstance(kind, pa.FixedShapeTensorType):
        shape, kind = tuple(kind.shape), kind.value_type
    while not padded and pa.types.is_fixed_size_list(kind):
        shape, kind = (*shape, kind.list_size), kind.value_type
    types = pa.types
    elements: dict[Element, bool] = {
        "text": arrays.is_text(kind),
        "int": types.is_integer(kind) or (types.is_decimal(kind) and kind.scale == 0),
        "float": types.is_floating(kind) or types.is_decimal(kind) or types.is_duration(kind) or types.is_time(kind),
        "bool": types.is_boolean(kind),
        "time": types.is_timestamp(kind),
        "date": types.is_date(kind),
    }
    return next(((element, shape, padded) for element, fits in elements.items() if fits and all(shape)), None)


def is_scalar(kind: pa.DataType) -> bool:
    """Whether it is a number, a time or a text, and no list of them."""
    return (described := describe(kind)) is not None and not described[1]


def tensor_names(names: Iterable[str]) -> dict[str, str]:
    """A distinct name for each, that TensorFlow, ONNX and Python's keyword arguments all accept."""
    chosen: dict[str, str] = {}
    taken = set(_RESERVED)
    for original in sorted(names, key=lambda name: not (name.isascii() and name.isidentifier())):
        letters = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", original))
        base = re.sub(r"\W+", "_", letters, flags=re.ASCII).strip("_")
        base = base if base[:1].isalpha() else f"x_{base}".rstrip("_")
        name, number = base, 1
        while name.lower() in taken or keyword.iskeyword(name.lower()):
            name, number = f"{base}_{number}", number + 1
        taken.add(name.lower())
        chosen[original] = name
    return chosen


def tensor(table: pa.Table, input: Input) -> Array | Text:
    if input.dtype == "string" and not input.shape and not pa.types.is_nested(table[input.column].type):
        return as_text(table[input.column])
    values = arrays.whole(table[input.column])
    if isinstance(values, pa.ExtensionArray):
        values = values.storage
    if input.padded and arrays.is_list(values.type):
        values = _padded(values, input.shape[0])
    while input.shape and arrays.is_list(values.type):
        values = _padded(values, getattr(values.type, "list_size", None) or _longest(values))
    shape = (len(table), *input.shape)
    if len(values) != np.prod(shape) or pa.types.is_nested(values.type):
        wanted = f"lists of shape {list(input.shape)}" if input.shape else "one value a row"
        has = f"{len(values) / max(1, len(table)):g} items a row" if input.shape else "lists or objects"
        raise InputError(f"the model takes {wanted} in column {input.column!r}, which has {has}")
    if input.dtype == "string":
        text = as_text(values)
        return Text(text.codes.reshape(shape), text.dictionary)
    try:
        return as_numbers(values).reshape(shape)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"column {input.column!r} must hold numbers: {error}") from None


def as_numbers(values: pa.Array) -> Array:
    """float64 with NaN for null. Times are seconds since 1970, UTC."""
    values, per_second = arrays.decoded(values), 1.0
    kind = values.type
    if pa.types.is_date(kind):
        values = values.cast(pa.timestamp("s"))
    elif pa.types.is_time(kind):
        values = values.cast(pa.time64("ns"))
    if unit := getattr(values.type, "unit", None):
        values, per_second = values.view(pa.int64()), _SECONDS[unit]
    numbers: Array = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return numbers if per_second == 1 else numbers / per_second


def as_text(values: arrays.Column) -> Text:
    """Categories as text, with "" for null. Whole numbers have no decimal point, whatever their type."""
    if isinstance(values, pa.ChunkedArray) and values.num_chunks > 1:
        # Laying the dictionaries end to end costs nothing, where unifying them would hash every entry.
        parts = [as_text(chunk) for chunk in values.chunks]
        starts = np.cumsum([0, *(len(part.dictionary) for part in parts[:-1])])
        codes = np.concatenate([part.codes + start for part, start in zip(parts, starts, strict=True)])
        return Text(codes, pa.concat_arrays([part.dictionary for part in parts]))
    encoded = arrays.encoded(values)
    entries = encoded.dictionary
    texts = entries.cast(pa.string())
    if pa.types.is_floating(entries.type):
        whole = pc.and_(pc.equal(pc.floor(entries), entries), pc.less(pc.abs(entries), 2.0**63))
        texts = pc.if_else(whole, entries.cast(pa.int64(), safe=False).cast(pa.string()), texts)
        texts = pc.if_else(pc.is_finite(entries), texts, "")
    return Text(arrays.codes(encoded), pa.concat_arrays([texts.fill_null(""), pa.array([""])]))


def _longest(lists: pa.Array) -> int:
    return int(pc.max(pc.list_value_length(lists)).as_py() or 0)


def _padded(lists: pa.Array, length: int) -> pa.Array:
    """The items, `length` to a row."""
    if pa.types.is_fixed_size_list(lists.type) and lists.type.list_size == length and not lists.null_count:
        return lists.flatten()
    rows, places = arrays.list_places(lists)
    kept = np.flatnonzero(places < length)
    items = np.full((len(lists), length), -1)
    items[rows[kept], places[kept]] = kept
    return lists.flatten().take(pa.array(items.ravel(), mask=items.ravel() < 0))

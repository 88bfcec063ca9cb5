"""Raw columns as the tensors that a plan, and so an exported model, takes."""

import keyword
import math
import re
import unicodedata
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from shardline.compute import arrays
from shardline.errors import InputError
from shardline.tensors.backends.arrow import Array, Text
from shardline.tensors.expr import LARGEST as LARGEST

MISSING_NUMBER = 1e308
"""Stands for a missing number where NaN cannot be written, as in strict JSON."""

Element = Literal["float", "int", "bool", "time", "date", "text"]

_UNITS_PER_SECOND = {"ms": 1e3, "us": 1e6, "ns": 1e9}
# The names of a model's outputs, and of other arguments in its signatures.
_RESERVED = {"label", "value", "probabilities", "examples", "self"}
_ACCENTS = re.compile(r"[\u0300-\u036f]")


class Input(BaseModel, frozen=True):
    """A raw column as a tensor."""

    column: str
    name: str
    """The tensor's name."""
    dtype: Literal["float64", "string"]
    element: Element
    """What the column holds, or what its lists do."""
    shape: tuple[int, ...] = ()
    padded: bool = False
    """The column holds lists of any length, which are padded or cut to `shape`."""


def cells_per_row(inputs: Iterable[Input]) -> int:
    """How many values these inputs take of a row."""
    return sum(math.prod(input.shape) for input in inputs)


class ColumnLayout(NamedTuple):
    """What an Arrow type says about an `Input`."""

    element: Element
    shape: tuple[int, ...]
    padded: bool

    def as_input(self, column: str, name: str, as_text: bool) -> Input:
        dtype = "string" if as_text else "float64"
        return Input(column=column, name=name, dtype=dtype, element=self.element, shape=self.shape, padded=self.padded)


def describe(arrow_type: pa.DataType) -> ColumnLayout | None:
    """The layout of a column of this type, or None if it cannot be an input."""
    shape: tuple[int, ...] = ()
    item_type = arrow_type
    padded = pa.types.is_list(arrow_type) or pa.types.is_large_list(arrow_type)
    if padded:
        shape = (1,)  # Fitting finds the length.
        item_type = arrow_type.value_type
    elif isinstance(arrow_type, pa.FixedShapeTensorType):
        shape = tuple(arrow_type.shape)
        item_type = arrow_type.value_type
    while not padded and pa.types.is_fixed_size_list(item_type):
        shape = (*shape, item_type.list_size)
        item_type = item_type.value_type

    element = _element(item_type)
    if element is None or 0 in shape:
        return None
    return ColumnLayout(element, shape, padded)


def _element(arrow_type: pa.DataType) -> Element | None:
    if arrays.is_text(arrow_type):
        return "text"
    if pa.types.is_integer(arrow_type):
        return "int"
    if pa.types.is_decimal(arrow_type):
        return "int" if arrow_type.scale == 0 else "float"
    if pa.types.is_floating(arrow_type) or pa.types.is_duration(arrow_type) or pa.types.is_time(arrow_type):
        return "float"
    if pa.types.is_boolean(arrow_type):
        return "bool"
    if pa.types.is_timestamp(arrow_type):
        return "time"
    if pa.types.is_date(arrow_type):
        return "date"
    return None


def is_scalar(arrow_type: pa.DataType) -> bool:
    """Whether it is a number, a time or a text, and no list of them."""
    layout = describe(arrow_type)
    return layout is not None and not layout.shape


def tensor_names(names: Iterable[str], reserved: Iterable[str] = ()) -> dict[str, str]:
    """A distinct name for each, that TensorFlow, ONNX and Python's keyword arguments all accept."""
    chosen: dict[str, str] = {}
    taken = {*_RESERVED, *map(str.lower, reserved)}
    # Names that need no change have the first choice.
    for original in sorted(names, key=lambda name: not (name.isascii() and name.isidentifier())):
        identifier = _as_identifier(original)
        name = identifier
        suffix = 0
        while name.lower() in taken or keyword.iskeyword(name.lower()):
            suffix += 1
            name = f"{identifier}_{suffix}"
        taken.add(name.lower())
        chosen[original] = name
    return chosen


def _as_identifier(name: str) -> str:
    """ASCII letters, digits and underscores, with a letter first."""
    unaccented = _ACCENTS.sub("", unicodedata.normalize("NFKD", name))
    identifier = re.sub(r"\W+", "_", unaccented, flags=re.ASCII).strip("_")
    if re.match("[A-Za-z]", identifier):
        return identifier
    return f"x_{identifier}".rstrip("_")


def tensor(table: pa.Table, input: Input) -> Array | Text:
    """An input's column, of shape `[rows, *input.shape]`."""
    column = table[input.column]
    if input.dtype == "string" and not input.shape and not pa.types.is_nested(column.type):
        return as_text(column)
    items = _items(column, input)
    shape = (len(table), *input.shape)
    if len(items) != math.prod(shape) or pa.types.is_nested(items.type):
        raise _wrong_shape(input, items_per_row=len(items) / max(1, len(table)))
    if input.dtype == "string":
        text = as_text(items)
        return Text(text.codes.reshape(shape), text.dictionary)
    try:
        return as_numbers(items).reshape(shape)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"column {input.column!r} must hold numbers: {error}") from None


def _items(column: pa.ChunkedArray, input: Input) -> pa.Array:
    """The column's values end to end, with equally many for each row if the input has a shape."""
    values = arrays.whole(column)
    if isinstance(values, pa.ExtensionArray):
        values = values.storage
    if input.padded and arrays.is_list(values.type):
        values = _padded(values, input.shape[0])
    while input.shape and arrays.is_list(values.type):
        length = values.type.list_size if pa.types.is_fixed_size_list(values.type) else _longest(values)
        values = _padded(values, length)
    return values


def _wrong_shape(input: Input, items_per_row: float) -> InputError:
    if input.shape:
        wanted = f"lists of shape {list(input.shape)}"
        given = f"{items_per_row:g} items a row"
    else:
        wanted = "one value a row"
        given = "lists or objects"
    return InputError(f"the model takes {wanted} in column {input.column!r}, which has {given}")


def as_numbers(column: arrays.Column) -> Array:
    """float64 with NaN for null. Times are seconds since 1970, UTC."""
    values = arrays.decoded(column)
    if pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("s"))
    elif pa.types.is_time(values.type):
        values = values.cast(pa.time64("ns"))
    unit = getattr(values.type, "unit", None)
    if unit:
        values = values.view(pa.int64())
    if values.type != pa.float64():
        values = values.cast(pa.float64(), safe=False)
    numbers: Array = values.to_numpy(zero_copy_only=False)
    if unit in (None, "s"):
        return numbers
    return numbers / _UNITS_PER_SECOND[unit]


def as_text(values: arrays.Column) -> Text:
    """Categories as text, with "" for null. Whole numbers have no decimal point, whatever their type."""
    if isinstance(values, pa.ChunkedArray) and values.num_chunks > 1:
        return _concatenate([as_text(chunk) for chunk in values.chunks])
    encoded = arrays.encoded(values)
    entries = encoded.dictionary
    texts = entries if entries.type == pa.string() else entries.cast(pa.string())
    if pa.types.is_floating(entries.type):
        fits_int64 = pc.and_(pc.equal(pc.floor(entries), entries), pc.less(pc.abs(entries), 2.0**63))
        texts = pc.if_else(fits_int64, entries.cast(pa.int64(), safe=False).cast(pa.string()), texts)
        texts = pc.if_else(pc.is_finite(entries), texts, "")
    if texts.null_count:
        texts = texts.fill_null("")
    # `arrays.codes` gives nulls the place after the last entry.
    return Text(arrays.codes(encoded), pa.concat_arrays([texts, pa.array([""])]))


def _concatenate(parts: list[Text]) -> Text:
    # Laying the dictionaries end to end costs nothing, where unifying them would hash every entry.
    starts = np.cumsum([0, *(len(part.dictionary) for part in parts[:-1])])
    codes = np.concatenate([part.codes + start for part, start in zip(parts, starts, strict=True)])
    return Text(codes, pa.concat_arrays([part.dictionary for part in parts]))


def _longest(lists: pa.Array) -> int:
    return int(pc.max(pc.list_value_length(lists)).as_py() or 0)


def _padded(lists: pa.Array, length: int) -> pa.Array:
    """The lists' items end to end, with each list cut to `length` or padded with nulls."""
    if pa.types.is_fixed_size_list(lists.type) and lists.type.list_size == length and not lists.null_count:
        return lists.flatten()
    rows, places = arrays.list_places(lists)
    kept = np.flatnonzero(places < length)
    items = np.full((len(lists), length), -1)
    items[rows[kept], places[kept]] = kept
    return lists.flatten().take(pa.array(items.ravel(), mask=items.ravel() < 0))

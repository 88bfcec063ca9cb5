"""The shape that some JSON values share, as plain data, and those values as Arrow columns.

A shape is a word, a list of its items' shape, or a dict of its fields' shapes. Beside the scalars' words, `mixed` is
several kinds of scalar, kept as their text, as is `huge`, which is integers beyond 64 bits. `json` is objects among
other things, kept as JSON.
"""

import itertools
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.tables import limits
from shardline.tables.column_names import distinct
from shardline.tables.row_text import as_json

Shape = Any

_WORDS = {bool: "bool", int: "int", float: "float", str: "text"}
_NUMBERS = ("int", "huge", "float")
_TYPES = {"null": pa.null(), "bool": pa.bool_(), "int": pa.int64(), "float": pa.float64()}


def shape_of(values: Sequence[Any], where: object, depth: int = 0) -> Shape:
    """The narrowest shape that holds the values. It works a column at a time, which is many times as fast."""
    if depth > limits.NESTING:
        raise limits.too_deep(where)
    types = set(map(type, values))
    shapes: list[Shape] = [word for python_type, word in _WORDS.items() if python_type in types]
    if int in types and float not in types:
        integers = [value for value in values if type(value) is int]
        if min(integers) < -(2**63) or max(integers) >= 2**63:
            shapes.append("huge")
    if list in types:
        items = [item for value in values if type(value) is list for item in value]
        shapes.append([shape_of(items, where, depth + 1)])
    if dict in types:
        objects = [value for value in values if type(value) is dict]
        keys = dict.fromkeys(itertools.chain.from_iterable(objects))
        limits.check_columns(where, len(keys))
        shapes.append({key: shape_of([record.get(key) for record in objects], where, depth + 1) for key in keys})
    return reduce(join, shapes, "null")


def join(first: Shape, second: Shape) -> Shape:
    """The narrowest shape that holds both. The order of joining makes no difference. A lone value is a list of one."""
    if first == "null":
        return second
    if second in ("null", first):
        return first
    if isinstance(first, list) or isinstance(second, list):
        return [join(_item_shape(first), _item_shape(second))]
    if isinstance(first, dict) and isinstance(second, dict):
        return {key: join(first.get(key, "null"), second.get(key, "null")) for key in first | second}
    if isinstance(first, dict) or isinstance(second, dict) or "json" in (first, second):
        return "json"
    if first in _NUMBERS and second in _NUMBERS:
        return max(first, second, key=_NUMBERS.index)
    return "mixed"


def _item_shape(shape: Shape) -> Shape:
    return shape[0] if isinstance(shape, list) else shape


def arrow_type(shape: Shape, in_list: bool = False) -> pa.DataType:
    """The type that `build` gives."""
    if isinstance(shape, list):
        return pa.list_(arrow_type(shape[0], in_list=True))
    if isinstance(shape, dict):
        return pa.struct({key: arrow_type(field, in_list) for key, field in shape.items()})
    if in_list and shape == "null":  # Arrow mishandles its null type within lists.
        return pa.string()
    return _TYPES.get(shape, pa.string())


def is_uniform(shape: Shape) -> bool:
    """Whether each place holds one kind of value, as Arrow's own parser requires."""
    if isinstance(shape, str):
        return shape not in ("mixed", "huge", "json")
    return all(map(is_uniform, shape.values() if isinstance(shape, dict) else shape))


def build(values: Sequence[Any], shape: Shape, in_list: bool = False) -> pa.Array:
    """An array of the values, which must fit the shape."""
    if isinstance(shape, str):
        return pa.array(_scalars(values, shape), arrow_type(shape, in_list))
    is_missing = pa.array([value is None for value in values], pa.bool_())
    if isinstance(shape, list):
        lists = [value if type(value) is list else _listed(value) for value in values]
        edges = pa.array(np.cumsum([0, *map(len, lists)]), pa.int32())
        items = build(list(itertools.chain.from_iterable(lists)), shape[0], in_list=True)
        return pa.ListArray.from_arrays(edges, items, mask=is_missing)
    if not shape:
        return pa.array(values, pa.struct([]))
    objects = [value or {} for value in values]
    fields = [build([record.get(key) for record in objects], field, in_list) for key, field in shape.items()]
    return pa.StructArray.from_arrays(fields, list(shape), mask=is_missing)


def _scalars(values: Sequence[Any], shape: str) -> Sequence[Any]:
    """The values as the one Python type that stands for the shape."""
    if shape == "json":
        return [None if value is None else as_json(value) for value in values]
    if shape in ("mixed", "huge"):
        return [value if value is None or type(value) is str else as_json(value) for value in values]
    if shape == "float":
        # By way of its text, an integer beyond every float becomes an infinity, and not an OverflowError.
        return [float(str(value)) if type(value) is int else value for value in values]
    return values


def _listed(value: Any) -> list[Any]:
    return [] if value is None else [value]


def columns(shape: dict[str, Shape]) -> dict[str, Shape]:
    """The shape of each column of such records. A field of an object within an object is named `outer.inner`."""
    leaves = list(_leaves(shape, prefix=""))
    names = distinct([name for name, _ in leaves])
    return dict(zip(names, (leaf for _, leaf in leaves), strict=True))


def _leaves(shape: dict[str, Shape], prefix: str) -> Iterator[tuple[str, Shape]]:
    for key, field in shape.items():
        if isinstance(field, dict):
            yield from _leaves(field, f"{prefix}{key}.")
        else:
            yield prefix + key, field


def flattened(objects: pa.StructArray) -> Iterator[pa.Array]:
    """The values of the `columns`, in their order."""
    for field in objects.flatten():
        if pa.types.is_struct(field.type):
            yield from flattened(field)
        else:
            yield field


def first_texts(objects: Sequence[dict[str, Any]], shape: dict[str, Shape], count: int) -> dict[str, list[str]]:
    """Each column's first values as text. A column of lists or objects has none."""
    texts: dict[str, list[str]] = {}
    for (name, leaf), values in zip(columns(shape).items(), flattened(build(objects, shape)), strict=True):
        if isinstance(leaf, str) and leaf != "json":
            texts[name] = arrays.whole(values).drop_null()[:count].cast(pa.string()).to_pylist()
        else:
            texts[name] = []
    return texts

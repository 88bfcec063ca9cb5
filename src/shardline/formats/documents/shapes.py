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

from shardline.tables import limits
from shardline.tables.typed import as_json

Shape = Any

_WORDS = {bool: "bool", int: "int", float: "float", str: "text"}
_NUMBERS = ("int", "huge", "float")
_TYPES = {"null": pa.null(), "bool": pa.bool_(), "int": pa.int64(), "float": pa.float64()}


def shape_of(values: Sequence[Any], where: object, depth: int = 0) -> Shape:
    """Works a column at a time, which is many times as fast as a record at a time."""
    if depth > limits.NESTING:
        raise limits.too_deep(where)
    kinds = set(map(type, values))
    found: list[Shape] = [word for kind, word in _WORDS.items() if kind in kinds]
    if int in kinds and float not in kinds:
        integers = [value for value in values if type(value) is int]
        if min(integers) < -(2**63) or max(integers) >= 2**63:
            found.append("huge")
    if list in kinds:
        found.append([shape_of([i for value in values if type(value) is list for i in value], where, depth + 1)])
    if dict in kinds:
        objects = [value for value in values if type(value) is dict]
        keys = dict.fromkeys(itertools.chain.from_iterable(objects))
        limits.check_columns(where, len(keys))
        found.append({key: shape_of([one.get(key) for one in objects], where, depth + 1) for key in keys})
    return reduce(join, found, "null")


def join(one: Shape, other: Shape) -> Shape:
    """The narrowest shape that holds both. The order of joining makes no difference. A lone value is a list of one."""
    if one == other or "null" in (one, other):
        return other if one == "null" else one
    if isinstance(one, list) or isinstance(other, list):
        return [join(*(shape[0] if isinstance(shape, list) else shape for shape in (one, other)))]
    if isinstance(one, dict) and isinstance(other, dict):
        return {key: join(one.get(key, "null"), other.get(key, "null")) for key in one | other}
    if isinstance(one, dict) or isinstance(other, dict) or "json" in (one, other):
        return "json"
    return max(one, other, key=_NUMBERS.index) if one in _NUMBERS and other in _NUMBERS else "mixed"


def arrow_type(shape: Shape, in_list: bool = False) -> pa.DataType:
    """Arrow mishandles its null type within lists, so there what has had no value is text."""
    if isinstance(shape, list):
        return pa.list_(arrow_type(shape[0], True))
    if isinstance(shape, dict):
        return pa.struct({key: arrow_type(field, in_list) for key, field in shape.items()})
    return pa.string() if in_list and shape == "null" else _TYPES.get(shape, pa.string())


def is_uniform(shape: Shape) -> bool:
    """Whether each place holds one kind of value, as Arrow's own parser requires."""
    if isinstance(shape, str):
        return shape not in ("mixed", "huge", "json")
    return all(map(is_uniform, shape.values() if isinstance(shape, dict) else shape))


def build(values: Sequence[Any], shape: Shape, in_list: bool = False) -> pa.Array:
    """The values must fit the shape."""
    if isinstance(shape, str):
        if shape == "json":
            values = [None if value is None else as_json(value) for value in values]
        elif shape in ("mixed", "huge"):
            values = [value if value is None or type(value) is str else as_json(value) for value in values]
        elif shape == "float":
            values = [float(str(value)) if type(value) is int else value for value in values]
        return pa.array(values, arrow_type(shape, in_list))
    missing = pa.array([value is None for value in values], pa.bool_())
    if isinstance(shape, list):
        lists = [value if type(value) is list else [] if value is None else [value] for value in values]
        ends = pa.array(np.cumsum([0, *map(len, lists)]), pa.int32())
        return pa.ListArray.from_arrays(
            ends, build(list(itertools.chain.from_iterable(lists)), shape[0], True), mask=missing
        )
    if not shape:
        return pa.array(values, pa.struct([]))
    objects = [value or {} for value in values]
    fields = [build([one.get(key) for one in objects], field, in_list) for key, field in shape.items()]
    return pa.StructArray.from_arrays(fields, list(shape), mask=missing)


def leaves(shape: dict[str, Shape], prefix: str = "") -> Iterator[tuple[str, Shape]]:
    """The columns. A field of an object within an object is named `outer.inner`."""
    for key, field in shape.items():
        yield from leaves(field, f"{prefix}{key}.") if isinstance(field, dict) else [(prefix + key, field)]


def flattened(objects: pa.StructArray) -> Iterator[pa.Array]:
    """The values of `leaves`."""
    for field in objects.flatten():
        yield from flattened(field) if pa.types.is_struct(field.type) else [field]

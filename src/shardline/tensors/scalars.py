"""Expressions of tensors as one expression for each of a row's numbers, for the formats that have no tensors.

Every such number is a float64: an id is a whole one, and a condition is 0 or 1. Beside arithmetic, they use:

| primitive | gives |
| --- | --- |
| `feed` | a raw number, or a raw text, which only `lookup` and `parse_number` take |
| `round_to_float32` | the nearest float32 |
| `fill_nan` | `value` in place of NaN |
| `log` | the natural logarithm |
| `search_sorted` | as for tensors, with edges that are finite and distinct |
| `gather` | as for tensors, from a table of one dimension |
| `lookup` | `ids[x]`, or else `default`, for a dict by text or by whole number |
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from shardline.tensors import expr
from shardline.tensors.backends import arrow
from shardline.tensors.backends.arrow import Array
from shardline.tensors.expr import Expr

T = TypeVar("T")

LACKING = {
    "hash_bucket": "hash text",
    "split_words": "cut text into words",
    "sum_rows": "add up the weights of words",
}
"""The primitives of ops that have no such form, each as what cannot be done."""


def lower(outputs: Sequence[Expr], feeds: Mapping[str, Array]) -> list[Array]:
    """Each output as an object array of expressions, of shape `[1, ...]` like a batch of one row. So are the feeds."""
    return list(expr.evaluate(outputs, _Lowering(), feeds.__getitem__))


def each(function: Callable[..., Expr], *arrays: Any) -> Any:
    """Apply a function cell by cell, with NumPy's broadcasting."""
    return np.frompyfunc(function, len(arrays), 1)(*arrays)


def reduce_in_pairs(function: Callable[[T, T], T], items: Sequence[T]) -> T:
    """Like `functools.reduce`, but as a balanced tree. Readers recurse, and a long chain would overflow their stack."""
    if len(items) == 1:
        return items[0]
    middle = len(items) // 2
    return function(reduce_in_pairs(function, items[:middle]), reduce_in_pairs(function, items[middle:]))


def total(numbers: Sequence[Expr]) -> Expr:
    return reduce_in_pairs(operator.add, numbers)


def log(x: Expr) -> Expr:
    return Expr("log", (x,))


def round_to_float32(x: Expr) -> Expr:
    return Expr("round_to_float32", (x,))


def sigmoid(logit: Expr) -> Expr:
    return 1 / (1 + expr.exp(-logit))


def softmax(logits: Sequence[Expr]) -> list[Expr]:
    largest = reduce_in_pairs(expr.maximum, logits)
    powers = [expr.exp(logit - largest) for logit in logits]
    sum_of_powers = total(powers)
    return [power / sum_of_powers for power in powers]


def is_among(choice: int, ids: Sequence[Expr]) -> Expr:
    """1 if any of the ids is this one, and else 0."""
    return reduce_in_pairs(expr.maximum, [expr.equal(cell, choice) for cell in ids])


def gather(ids: Array, table: Array) -> Any:
    """`table[ids]`, for an array of expressions."""
    if table.ndim == 1:
        return each(lambda cell: expr.gather(table, cell), ids)
    columns = [gather(ids, column) for column in table.swapaxes(0, 1)]
    return np.stack(columns, axis=ids.ndim)


def matmul(x: Array, weights: Array) -> Array:
    """`x @ weights`, for expressions of shape [1, n]."""
    return np.array([[total(x[0] * column) for column in weights.T]])


def _unchanged(primitive: str) -> Any:
    """A method of `_Lowering` for a primitive that means the same for a number as for a tensor."""
    return lambda self, *arrays: each(lambda *args: Expr(primitive, args), *arrays)


class _Lowering:
    """A back end whose tensors are object arrays of expressions."""

    add = _unchanged("add")
    subtract = _unchanged("subtract")
    multiply = _unchanged("multiply")
    divide = _unchanged("divide")
    absolute = _unchanged("absolute")
    less = _unchanged("less")
    equal = _unchanged("equal")
    is_nan = _unchanged("is_nan")
    clip = _unchanged("clip")
    floor = _unchanged("floor")
    sin = _unchanged("sin")
    exp = _unchanged("exp")
    sqrt = _unchanged("sqrt")
    maximum = _unchanged("maximum")

    gather = staticmethod(gather)
    stack = staticmethod(arrow.stack)
    concatenate = staticmethod(arrow.concatenate)
    take_columns = staticmethod(arrow.take_columns)

    def constant(self, value: float | Array) -> Any:
        return each(expr.constant, value)

    def where(self, condition: Array, then: Array, otherwise: Array) -> Any:
        return each(_where, condition, then, otherwise)

    def log1p(self, x: Array) -> Any:
        return each(_log1p, x)

    def cast(self, x: Array, to: str) -> Any:
        return each(_CASTS[to], x)

    def fill_text(self, text: Array, value: str) -> Any:
        return each(lambda cell: expr.fill_text(cell, value), text)

    def parse_number(self, text: Array) -> Any:
        return each(lambda cell: Expr("parse_number", (_raw_text(cell),)), text)

    def lookup(self, x: Array, keys: pa.Array, ids: Array, default: int) -> Any:
        ids_by_key = dict(zip(keys.to_pylist(), ids.tolist(), strict=True))
        return each(lambda cell: _lookup(cell, ids_by_key, default), x)

    def search_sorted(self, x: Array, edges: Array) -> Any:
        return each(lambda cell: _search_sorted(cell, edges), x)

    def affine(self, x: Array, weights: Array, bias: Array) -> Any:
        return matmul(x, weights) + bias

    def one_hot(self, ids: Array, size: int, skip: int | None) -> Any:
        hot = [is_among(choice, list(ids.flat)) for choice in range(size)]
        if skip is not None:
            hot[skip] = expr.constant(0)
        return np.array([hot])


def _where(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    if condition.primitive == "is_nan" and condition.args == (otherwise,) and then.primitive == "constant":
        return Expr("fill_nan", (otherwise,), then.attrs)
    return expr.where(condition, then, otherwise)


def _log1p(x: Expr) -> Expr:
    # Scaling by x / ((1 + x) - 1) gives back the digits that 1 + x rounds away.
    rounded = 1 + x
    return expr.where(expr.equal(rounded, 1), x, log(rounded) * (x / (rounded - 1)))


def _truncate(x: Expr) -> Expr:
    magnitude = expr.floor(abs(x))
    return expr.where(x < 0, -magnitude, magnitude)


_CASTS: dict[str, Callable[[Expr], Expr]] = {
    "bool": lambda x: 1 - expr.equal(x, 0),
    "int64": _truncate,
    "float32": round_to_float32,
    "float64": lambda x: x,
}


def _raw_text(text: Expr) -> Expr:
    """The feed behind a text. `expr.parse_number` fills an empty one with "nan", which here is left to the format."""
    return _raw_text(text.args[0]) if text.primitive == "fill_text" else text


def _lookup(x: Expr, ids: dict[Any, int], default: int) -> Expr:
    if x.primitive == "fill_text":  # No text need be computed: the empty one gets the id of what fills it.
        return _lookup(x.args[0], ids | {"": ids.get(x.attrs["value"], default)}, default)
    return Expr("lookup", (x,), {"ids": ids, "default": default})


def _search_sorted(x: Expr, edges: Array) -> Expr:
    distinct = np.unique(edges[np.isfinite(edges)])
    counts = np.searchsorted(edges, np.append(-np.inf, distinct), side="right")
    if len(distinct) == 0:
        return expr.constant(counts[0])
    place = expr.search_sorted(x, distinct)
    return place if counts[-1] == len(distinct) else expr.gather(counts, place)

"""A task's operations number by number, for the formats that have no tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shardline.tensors import expr, scalars
from shardline.tensors.backends.arrow import Array
from shardline.tensors.expr import Expr


class ScalarOps:
    """Its tensors are object arrays of expressions, shaped like a batch of one row."""

    def cast(self, x: Array, dtype: str) -> Any:
        return scalars.each(scalars.round_to_float32, x) if dtype == "float32" else x

    def column(self, x: Array, index: int) -> Array:
        return x[..., index]

    def exp(self, x: Array) -> Any:
        return scalars.each(expr.exp, x)

    def log(self, x: Array) -> Any:
        return scalars.each(scalars.log, x)

    def maximum(self, x: Array, y: Array) -> Any:
        return scalars.each(expr.maximum, x, y)

    def constant(self, values: Any, dtype: str) -> Array:
        return np.asarray(values, dtype)

    def softmax(self, x: Array) -> Array:
        return np.array([scalars.softmax(x[0])])

    def row_sums(self, x: Array) -> Array:
        return np.array([[scalars.total(x[0])]])

    def at_least(self, x: Array, limit: float) -> Any:
        def reaches_limit(cell: Expr) -> Expr:
            is_float32 = cell.primitive == "round_to_float32"
            return 1 - (cell < float(np.float32(limit) if is_float32 else limit))

        return scalars.each(reaches_limit, x)

    def argmax(self, x: Array) -> Array:
        candidates = [(value, expr.constant(place)) for place, value in enumerate(x[0])]
        _, place = scalars.reduce_in_pairs(_larger, candidates)
        return np.array([place])

    def take(self, texts: Sequence[str], places: Array) -> Any:
        return scalars.each(lambda place: Expr("take", (place,), {"texts": texts}), places)


def _larger(first: tuple[Expr, Expr], second: tuple[Expr, Expr]) -> tuple[Expr, Expr]:
    """Of two values with their places, the larger, or the first if they are equal."""
    first_value, first_place = first
    second_value, second_place = second
    place = first_place + (first_value < second_value) * (second_place - first_place)
    return expr.maximum(first_value, second_value), place

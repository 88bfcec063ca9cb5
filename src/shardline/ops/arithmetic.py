"""Ops on numbers that need no fitting."""

import math

from shardline.ops.base import Op, State, Unsuitable, Value
from shardline.spec import ops
from shardline.tensors import expr
from shardline.tensors.expr import Expr
from shardline.tensors.inputs import LARGEST


def finite(x: Expr) -> Expr:
    """Infinities, and numbers near enough to overflow into them, become missing."""
    return expr.where(abs(x) < LARGEST, x, math.nan)


class Log1p(Op[ops.Log1p]):
    def apply(self, state: State, x: Value) -> Value:
        magnitude = expr.log1p(abs(x.expr))
        return x.number(expr.where(x.expr < 0, magnitude * -1, magnitude))


class Clip(Op[ops.Clip]):
    def apply(self, state: State, x: Value) -> Value:
        low = -LARGEST if self.settings.min is None else self.settings.min
        high = LARGEST if self.settings.max is None else self.settings.max
        return x.number(expr.clip(x.expr, low, high), time=x.time, whole=x.whole and low % 1 == high % 1 == 0)


def _check_shapes(x: Value, y: Value) -> None:
    if x.shape != y.shape:
        raise Unsuitable(f"needs columns of one shape, not {list(x.shape)} and {list(y.shape)}")


class Ratio(Op[ops.Ratio]):
    def apply(self, state: State, x: Value, y: Value) -> Value:
        _check_shapes(x, y)
        return x.number(finite(x.expr / y.expr))


class Difference(Op[ops.Difference]):
    def apply(self, state: State, x: Value, y: Value) -> Value:
        _check_shapes(x, y)
        return x.number(finite(x.expr - y.expr), whole=x.whole and y.whole)

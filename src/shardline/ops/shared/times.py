"""What the ops on times share. A time is a number of seconds since 1970, in UTC."""

from collections.abc import Sequence

from shardline.ops.base import Value
from shardline.tensors import expr
from shardline.tensors.expr import Expr

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR


def side_by_side(x: Value, columns: Sequence[Expr], whole: bool) -> Value:
    """Numbers that were computed from `x`, as one value. If there are several, it has one more dimension."""
    if len(columns) == 1:
        return x.numbers(columns[0], whole=whole)
    return Value(expr.stack(columns), "number", (*x.shape, len(columns)), whole=whole)

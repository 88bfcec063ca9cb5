"""`missing`: an indicator of missing values."""

from shardline.ops.base import Arguments, Op, State, Value
from shardline.tensors import expr


class Missing(Op):
    """1 where the value is missing, else 0."""

    name = "missing"
    takes = ("number", "text", "id")

    def apply(self, state: State, args: Arguments) -> Value:
        x = args.value
        return x.numbers(expr.cast(x.is_missing(), "float64"), whole=True)

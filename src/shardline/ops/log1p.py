"""`log1p`: a logarithm that takes any number."""

from shardline.ops.base import Arguments, Op, State, Value
from shardline.tensors import expr


class Log1p(Op):
    """log(1 + x), and -log(1 - x) for a negative x."""

    name = "log1p"
    rescales = True

    def apply(self, state: State, args: Arguments) -> Value:
        x = args.value
        magnitude = expr.log1p(abs(x.expr))
        return x.numbers(expr.where(x.expr < 0, magnitude * -1, magnitude))

"""`ratio`: the quotient of two columns."""

from shardline.ops.base import Arguments, State, Value
from shardline.ops.shared.pairs import PairOp
from shardline.tensors import expr


class Ratio(PairOp):
    """One column divided by another. Missing where either is, or where the second is 0."""

    name = "ratio"

    def apply(self, state: State, args: Arguments) -> Value:
        x, y = self.pair(args)
        return x.numbers(expr.finite_or_nan(x.expr / y.expr))

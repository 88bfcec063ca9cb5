"""`difference`: the difference of two columns."""

from shardline.ops.base import Arguments, State, Value
from shardline.ops.shared.pairs import PairOp
from shardline.tensors import expr


class Difference(PairOp):
    """One column minus another; for times, in seconds. Missing where either is."""

    name = "difference"
    keeps_units = True

    def apply(self, state: State, args: Arguments) -> Value:
        x, y = self.pair(args)
        return x.numbers(expr.finite_or_nan(x.expr - y.expr), whole=x.whole and y.whole)

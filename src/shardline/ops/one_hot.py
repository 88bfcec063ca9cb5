"""`one_hot`: ids as vectors."""

from shardline.ops.base import Arguments, Op, State, Unsuitable, Value
from shardline.tensors import expr

WIDEST = 10_000


class OneHot(Op):
    """A vector with 1 at the id. A list gives 1 at each of its ids. Text goes through a vocabulary first."""

    name = "one_hot"
    takes = ("id",)
    categorical = True

    def apply(self, state: State, args: Arguments) -> Value:
        x = args.value
        if x.shape and not x.padded:
            raise Unsuitable("takes one id or a list of them, not a tensor")
        if x.size > WIDEST:
            raise Unsuitable(f"would be {x.size:,} wide; put `{{vocabulary: {{top_k: 100}}}}` before it")
        padding = x.missing if x.padded else None
        return Value(expr.one_hot(x.expr, x.size, padding), "number", (x.size,), whole=True)

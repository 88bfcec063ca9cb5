"""The base of the ops that combine two number columns."""

from shardline.ops.base import Arguments, Op, Unsuitable, Value
from shardline.spec.base import Text


class PairOp(Op):
    """Starts a feature under `add` from two columns of one shape."""

    short = "of"

    of: tuple[Text, Text]
    """The two columns."""

    @property
    def operands(self) -> tuple[str, ...]:
        return self.of

    def pair(self, args: Arguments) -> tuple[Value, Value]:
        x, y = args.values
        if x.shape != y.shape:
            raise Unsuitable(f"needs columns of one shape, not {list(x.shape)} and {list(y.shape)}")
        return x, y

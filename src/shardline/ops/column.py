"""`column`: a raw column. Every feature of a plan starts from one or more of these."""

from typing import Any

from shardline.ops.base import Arguments, Op, State, Value
from shardline.spec.base import Text


class Column(Op):
    """Start an added feature from a column."""

    name = "column"
    short = "column"
    takes = ("number", "text")
    gives = None
    keeps_units = True

    column: Text
    """The column."""

    @property
    def operands(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def raw_column(self) -> str:
        return self.column

    def proposed(self) -> dict[str, Any]:
        return {self.name: self.column}

    def apply(self, state: State, args: Arguments) -> Value:
        return args.value

"""What an op is: its settings, a statistic to gather, a state fitted from that, and an expression in primitives."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from shardline.lazy import pa
from shardline.spec.ops import OpSettings
from shardline.tensors import expr
from shardline.tensors.expr import Expr
from shardline.tensors.statistics import Statistic

if TYPE_CHECKING:
    from shardline.tasks.base import Task

Kind = Literal["number", "text", "id"]
State = dict[str, Any]
"""What an op has fitted, as data that JSON can hold. Only the entry `table` differs: it is an Arrow table."""

# These two feeds exist only while the train split is fitted and transformed. No column's feed has a slash.
LABEL_FEED = "/label"
"""Each row's encoded label."""
DRAW_FEED = "/draw"
"""A random number from 0 up to 1 for each row, the same in every pass."""


class Unsuitable(Exception):
    """An op cannot work on what it was given. The message follows the op's name and its place in the pipeline file."""


@dataclass(frozen=True)
class Value:
    """An expression, and what is known about its result without running it."""

    expr: Expr
    kind: Kind
    shape: tuple[int, ...] = ()
    """The shape of one row."""
    padded: bool = False
    """Rows are lists of any length, padded with missing values."""
    whole: bool = False
    """For numbers: all are integers."""
    time: bool = False
    """For numbers: they are seconds since 1970."""
    unbounded: Expr | None = None
    """For a raw number column: `expr`, with the infinities that it counts as missing."""
    size: int = 0
    """For ids: all are below this."""
    missing: int | None = None
    """For ids: the one that stands for a missing value."""
    terms: bool = False
    """For a list of ids: they stand for the words of a text, and for pairs of them."""

    def numbers(self, result: Expr, *, whole: bool = False, time: bool = False) -> Value:
        """A result of float64 numbers, with this value's shape."""
        return Value(result, "number", self.shape, self.padded, whole=whole, time=time)

    def ids(self, result: Expr, size: int, missing: int | None) -> Value:
        """A result of int64 ids, with this value's shape."""
        return Value(result, "id", self.shape, self.padded, size=size, missing=missing)

    def is_missing(self) -> Expr:
        if self.kind == "text":
            return expr.cast(expr.lookup(self.expr, pa.array([""]), [1], 0), "bool")
        if self.kind == "id":
            missing_id = -1 if self.missing is None else self.missing
            return expr.equal(expr.cast(self.expr, "float64"), missing_id)
        return expr.is_nan(self.expr)


@dataclass(frozen=True)
class Arguments:
    """What an op is applied to."""

    values: tuple[Value, ...]
    """The result of the op before it, or one value for each of its `operands`."""
    task: Task
    """What is to be predicted."""
    training: bool
    """Whether the rows are those of the train split, for which `LABEL_FEED` and `DRAW_FEED` exist."""

    @property
    def value(self) -> Value:
        """The value of an op that takes only one."""
        (value,) = self.values
        return value


class Op(OpSettings):
    """A step in the making of a feature. Its fields are its keys, and its docstring is what users read about it.

    It must fit on no rows at all, because that is how a pipeline file is checked before any are read.
    """

    takes: ClassVar[tuple[Kind, ...]] = ("number",)
    """The kinds that it works on. An op that takes only ids gets a vocabulary put before it where needed."""
    gives: ClassVar[Kind | None] = "number"
    """The kind of its result, or None if that is the kind that it was given."""
    categorical: ClassVar[bool] = False
    """A number column that meets this op first is read as text."""

    # What it does to the distances between numbers. Transform's advice and export's checks depend on these.
    keeps_units: ClassVar[bool] = False
    """Its result is in the units of its input."""
    rescales: ClassVar[bool] = False
    """It applies one smooth, rising function, so values that lay close together still do."""
    standardises: ClassVar[bool] = False
    """It divides by the standard deviation, which its state holds as `scale`, beside `constant`."""
    evens_out: ClassVar[bool] = False
    """It keeps the order of numbers, and leaves none of them crowded."""
    has_edges: ClassVar[bool] = False
    """It rounds numbers to float32, and gives ids that rise at edges between them."""

    @property
    def rounds_times_to_hours(self) -> bool:
        """Whether it is meant to keep the order of times, but does so only to the hour."""
        return False

    @property
    def raw_column(self) -> str | None:
        """The column that the op passes on as it is, if that is all it does."""
        return None

    def statistic(self, args: Arguments) -> Statistic | None:
        """What to gather from the train split, or None if the op needs no fitting."""
        return None

    def fit(self, summary: pa.Table) -> State:
        """The state, from the finished summary of `statistic`.

        The user is told that the column is empty if the state's `count` is 0, and that it has one value if
        `constant` is true.
        """
        return {}

    @abstractmethod
    def apply(self, state: State, args: Arguments) -> Value:
        """The result, as an expression. The state is empty if there is no statistic."""

    def known_categories(self, state: State) -> pa.ChunkedArray | None:
        """The categories that the state holds, if it holds any. `predict` reports the others as unknown."""
        return None

    def notices(self, state: State) -> list[str]:
        """What the user should know of the fit. Each text completes a sentence that starts with the feature's name."""
        return []

    def warnings(self, state: State) -> list[str]:
        """The same, for what the user should act on."""
        return []

    def why_stale(self, earlier: State, fresh: State, args: Arguments) -> str | None:
        """Why a warm start cannot keep an earlier fit, given today's, or None if it can.

        The text completes a sentence that starts with the column's name.
        """
        return None

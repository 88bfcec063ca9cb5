"""What an op is: a statistic to gather, a state fitted from it, and an expression in primitives."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, Literal, TypeVar

import pyarrow as pa

from shardline.features.schema import Label
from shardline.spec.ops import OpSettings
from shardline.tensors import expr
from shardline.tensors.expr import Expr
from shardline.tensors.statistics import Statistic

Base = Literal["number", "text", "id"]
State = dict[str, Any]
"""Plain data. A `table` entry is an Arrow table, and is stored as Parquet."""

S = TypeVar("S", bound=OpSettings)

# Feeds that exist only while the train split is fitted and transformed. No tensor name has a slash.
LABEL_FEED, DRAW_FEED = "/label", "/draw"


class Unsuitable(Exception):
    """An op cannot work on what it was given. The plan adds the place in the pipeline file."""


@dataclass(frozen=True)
class Value:
    """An expression, and what is known about its result without running it."""

    expr: Expr
    base: Base
    shape: tuple[int, ...] = ()
    padded: bool = False
    whole: bool = False
    """For numbers: all are integers."""
    time: bool = False
    """For numbers: seconds since 1970."""
    unbounded: Expr | None = None
    """For a raw number column: `expr`, with the infinities that it counts as missing."""
    size: int = 0
    """For ids: all are below this."""
    missing: int | None = None
    """For ids: the one that stands for a missing value."""

    def number(self, result: Expr, **known: Any) -> "Value":
        return replace(Value(result, "number", self.shape, self.padded), **known)

    def ids(self, result: Expr, size: int, missing: int | None) -> "Value":
        return Value(result, "id", self.shape, self.padded, size=size, missing=missing)

    def is_missing(self) -> Expr:
        if self.base == "text":
            return expr.cast(expr.lookup(self.expr, pa.array([""]), [1], 0), "bool")
        if self.base == "id":
            return expr.equal(expr.cast(self.expr, "float64"), -1 if self.missing is None else self.missing)
        return expr.is_nan(self.expr)


@dataclass(frozen=True)
class Op(ABC, Generic[S]):
    """An op must fit on no rows at all, which is also how a pipeline file is checked before any are read."""

    settings: S
    label: Label = field(repr=False)
    training: bool = False
    """Whether the rows are those of the train split, for which the two extra feeds exist."""

    takes: ClassVar[tuple[Base, ...]] = ("number",)
    categorical: ClassVar[bool] = False
    """A number column that meets this op first is read as categories."""

    def statistic(self, *values: Any, **_: Any) -> Statistic | None:
        """Takes the op's `Value`s, of which most ops have one."""
        return None

    def fit(self, summary: pa.Table) -> State:
        """The user is told of a state with a `count` of 0, or with `constant`."""
        return {}

    @abstractmethod
    def apply(self, *state_and_values: Any, **_: Any) -> Value:
        """Takes the fitted `State`, then the same values."""

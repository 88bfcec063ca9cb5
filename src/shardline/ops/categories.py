"""Ops that turn categories into ids, or into numbers that describe them."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.ops.base import Base, Op, S, State, Unsuitable, Value
from shardline.spec import ops
from shardline.tensors import expr
from shardline.tensors.expr import Expr
from shardline.tensors.statistics import Counts, Statistic

MISSING_ID, UNKNOWN_ID = 0, 1
_MISSING_KEY = -(2**62)
_EXACT = 2.0**53
_WIDEST_ONE_HOT = 10_000


@dataclass(frozen=True)
class Keys:
    """A value as text or int64, ready to count and to look up."""

    expr: Expr
    missing: str | int

    @classmethod
    def of(cls, x: Value) -> "Keys":
        if x.base == "text":
            return cls(x.expr, "")
        if x.base == "id":
            numbers = expr.where(x.is_missing(), _MISSING_KEY, expr.cast(x.expr, "float64"))
        elif x.whole or x.time:
            numbers = expr.fill_nan(expr.floor(expr.clip(x.expr, -_EXACT, _EXACT)), _MISSING_KEY)
        else:
            raise Unsuitable("needs categories or whole numbers; `bucketize` first")
        return cls(expr.cast(numbers, "int64"), _MISSING_KEY)

    def ids(self, known: pa.Table) -> Expr:
        values = known["value"].combine_chunks()
        keys = pa.concat_arrays([pa.array([self.missing], values.type), values])
        return expr.lookup(self.expr, keys, np.append(MISSING_ID, np.arange(len(values)) + 2), UNKNOWN_ID)


def known_rows(counts: pa.Table) -> pa.Table:
    """The finished counts of the values that have an id of their own."""
    missing = "" if pa.types.is_string(counts["value"].type) else _MISSING_KEY
    return counts.filter(pc.not_equal(counts["value"], missing))


class _Counted(Op[S]):
    takes: ClassVar[tuple[Base, ...]] = ("text", "id", "number")
    categorical = True

    def keys(self, *values: Value) -> Keys:
        return Keys.of(*values)

    def statistic(self, *values: Value) -> Statistic:
        keys, limits = self.keys(*values), self.settings.model_dump(include={"min_count", "top_k"})
        return Counts([keys.expr], keys.missing, **limits)

    def fit(self, summary: pa.Table) -> State:
        known, rest = known_rows(summary), summary.slice(len(summary) - 1).to_pylist()[0]
        distinct = len(known) + rest["distinct"]
        return {
            "table": known.select(["value", "count"]),
            "count": int(known["count"].to_numpy().sum()) + rest["count"],
            "distinct": distinct,
            "constant": distinct == 1 and len(summary) == len(known) + 1,
        }

    def apply(self, state: State, *values: Value) -> Value:
        return values[0].ids(self.keys(*values).ids(state["table"]), len(state["table"]) + 2, MISSING_ID)


class Vocabulary(_Counted[ops.Vocabulary]):
    pass


class Cross(_Counted[ops.Cross]):
    takes = ("id",)

    def keys(self, *values: Value) -> Keys:
        if any(value.shape for value in values):
            raise Unsuitable("cannot cross lists or tensors")
        if math.prod(value.size for value in values) > _EXACT:
            raise Unsuitable("has more than 2^53 possible combinations; cap the vocabularies with `top_k`")
        combined = expr.cast(values[0].expr, "float64")
        for value in values[1:]:
            combined = combined * value.size + expr.cast(value.expr, "float64")
        return Keys(expr.cast(combined, "int64"), _MISSING_KEY)


class Frequency(_Counted[ops.Frequency]):
    def apply(self, state: State, *values: Value) -> Value:
        shares = state["table"]["count"].to_numpy() / max(1, state["count"])
        return values[0].number(expr.gather(np.append([np.nan, 0], shares), super().apply(state, *values).expr))


class Hash(Op[ops.Hash]):
    takes = ("text",)
    categorical = True

    def apply(self, state: State, x: Value) -> Value:
        buckets = self.settings.buckets
        ids = expr.where(x.is_missing(), buckets, expr.cast(expr.hash_bucket(x.expr, buckets), "float64"))
        return x.ids(expr.cast(ids, "int64"), buckets + 1, missing=buckets)


class OneHot(Op[ops.OneHot]):
    takes = ("id",)
    categorical = True

    def apply(self, state: State, x: Value) -> Value:
        if x.shape and not x.padded:
            raise Unsuitable("takes one id or a list of them, not a tensor")
        if x.size > _WIDEST_ONE_HOT:
            raise Unsuitable(f"would be {x.size:,} wide; put `{{vocabulary: {{top_k: 100}}}}` before it")
        return Value(expr.one_hot(x.expr, x.size, x.missing if x.padded else None), "number", (x.size,), whole=True)

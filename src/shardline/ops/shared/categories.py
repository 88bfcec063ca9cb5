"""Counting categories, and giving an id to each."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from shardline.lazy import np, pa, pc
from shardline.ops.base import Arguments, Kind, Op, State, Unsuitable, Value
from shardline.tensors import expr
from shardline.tensors.expr import Expr
from shardline.tensors.statistics import Counts, Statistic

MISSING_ID = 0
UNKNOWN_ID = 1
FIRST_KNOWN_ID = 2

MISSING_KEY = -(2**62)
"""Stands for a missing value among categories that are integers."""
LARGEST_EXACT = 2.0**53
"""Up to here, float64 holds every integer."""

_MOST_UNKNOWN_SHARE = 0.05


@dataclass(frozen=True)
class Keys:
    """A value as text or int64, ready to count and to look up."""

    expr: Expr
    missing: str | int

    @classmethod
    def of(cls, x: Value) -> Keys:
        if x.kind == "text":
            return cls(x.expr, "")
        if x.kind == "id":
            numbers = expr.where(x.is_missing(), MISSING_KEY, expr.cast(x.expr, "float64"))
        elif x.whole or x.time:
            integers = expr.floor(expr.clip(x.expr, -LARGEST_EXACT, LARGEST_EXACT))
            numbers = expr.fill_nan(integers, MISSING_KEY)
        else:
            raise Unsuitable("needs categories or whole numbers; `bucketize` first")
        return cls(expr.cast(numbers, "int64"), MISSING_KEY)

    def ids(self, known: pa.Table) -> Expr:
        """Each key's id, given a table whose `value` column lists the known keys in the order of their ids."""
        values = known["value"].combine_chunks()
        keys = pa.concat_arrays([pa.array([self.missing], values.type), values])
        ids = np.append(MISSING_ID, np.arange(len(values)) + FIRST_KNOWN_ID)
        return expr.lookup(self.expr, keys, ids, UNKNOWN_ID)


def known_rows(counts: pa.Table) -> pa.Table:
    """The rows of finished `Counts` whose values get an id of their own."""
    missing = "" if pa.types.is_string(counts["value"].type) else MISSING_KEY
    return counts.filter(pc.not_equal(counts["value"], missing))


class CategoricalOp(Op):
    """An op whose state has a `table`, with a row for each known `value`."""

    takes: ClassVar[tuple[Kind, ...]] = ("text", "id", "number")
    categorical = True

    def known_categories(self, state: State) -> pa.ChunkedArray | None:
        return state["table"]["value"]


class CountingOp(CategoricalOp):
    """An op that counts the categories, and keeps the frequent ones."""

    @abstractmethod
    def limits(self) -> tuple[int, int | None]:
        """How often a category must be seen to be kept, and how many to keep at most."""

    def keys(self, args: Arguments) -> Keys:
        return Keys.of(args.value)

    def statistic(self, args: Arguments) -> Statistic:
        keys = self.keys(args)
        min_count, top_k = self.limits()
        return Counts([keys.expr], keys.missing, min_count, top_k)

    def fit(self, summary: pa.Table) -> State:
        known = known_rows(summary)
        (dropped,) = summary.slice(len(summary) - 1).to_pylist()
        distinct = len(known) + dropped["distinct"]
        has_missing = len(summary) > len(known) + 1
        return {
            "table": known.select(["value", "count"]),
            "count": int(known["count"].to_numpy().sum()) + dropped["count"],
            "distinct": distinct,
            "constant": distinct == 1 and not has_missing,
        }

    def apply(self, state: State, args: Arguments) -> Value:
        known = state["table"]
        return args.values[0].ids(self.keys(args).ids(known), len(known) + FIRST_KNOWN_ID, MISSING_ID)

    def why_stale(self, earlier: State, fresh: State, args: Arguments) -> str | None:
        if not fresh["count"]:
            return None
        is_new = pc.invert(pc.is_in(fresh["table"]["value"], earlier["table"]["value"]))
        new_values = pc.sum(fresh["table"]["count"].filter(is_new)).as_py() or 0
        share = new_values / fresh["count"]
        if share > _MOST_UNKNOWN_SHARE:
            return f"has new categories in {share:.0%} of its values"
        return None

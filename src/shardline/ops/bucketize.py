"""`bucketize`: numbers as the ids of their buckets.

Runtimes differ in the last bit of a logarithm or a quotient, and quantiles fall on values that many rows share.
So values are rounded to float32 before they are compared, and a fitted edge lies midway between two of them.
"""

from __future__ import annotations

import itertools
from typing import Annotated, Any, Self

from pydantic import Field, model_validator
from pydantic.json_schema import JsonSchemaValue

from shardline.lazy import np, pa
from shardline.ops.base import Arguments, Op, State, Value
from shardline.tensors import expr
from shardline.tensors.expr import Expr
from shardline.tensors.statistics import Bins, Sketch, Statistic

# TensorFlow flushes float32's subnormal numbers to zero, and the other back ends do not.
_SMALLEST_KEPT = 1e-37
# Both lie above all of float32. Missing values are put at a last edge of their own, which no other edge reaches.
_HIGHEST_EDGE = 1e99
_EDGE_OF_MISSING = 1e100


class Bucketize(Op):
    """The number of edges at or below the value. Missing values get the id after the last bucket."""

    name = "bucketize"
    short = "buckets"
    gives = "id"
    has_edges = True

    buckets: Annotated[int, Field(ge=2, le=1000)] = 10
    """How many buckets of equal row count to aim for. Tied values give fewer."""
    edges: tuple[float, ...] = ()
    """Fixed edges, in place of fitted ones. Short form: `{bucketize: [18, 65]}`."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"edges": value} if isinstance(value, list) else super().expand(value)

    @classmethod
    def short_forms(cls, keys: dict[str, JsonSchemaValue]) -> list[JsonSchemaValue]:
        return [keys["buckets"], keys["edges"]]

    @model_validator(mode="after")
    def _check_edges(self) -> Self:
        if any(low >= high for low, high in itertools.pairwise(self.edges)):
            raise ValueError("the edges must ascend")
        return self

    def statistic(self, args: Arguments) -> Statistic | None:
        return None if self.edges else Sketch([_rounded(args.value.expr)])

    def fit(self, summary: pa.Table) -> State:
        if len(summary) < 2:
            return {"edges": [], "count": len(summary), "constant": True}
        bins = Bins.of(summary)
        holding = bins.holding(np.arange(1, self.buckets) / self.buckets)
        # Each edge follows the bin that holds its quantile, or comes before it if that is the last.
        below = np.unique(np.minimum(holding, len(summary) - 2))
        edges = (bins.high[below] + bins.low[below + 1]) / 2
        return {"edges": edges.tolist()}

    def apply(self, state: State, args: Arguments) -> Value:
        x = args.value
        with np.errstate(over="ignore"):
            edges = np.array(self.edges, np.float32).tolist() if self.edges else state["edges"]
        all_edges = [*np.minimum(edges, _HIGHEST_EDGE), _EDGE_OF_MISSING]
        ids = expr.search_sorted(expr.fill_nan(_rounded(x.expr), _EDGE_OF_MISSING), all_edges)
        return x.ids(ids, size=len(all_edges) + 1, missing=len(all_edges))


def _rounded(x: Expr) -> Expr:
    """The nearest float32, as float64."""
    flushed = expr.where(abs(x) < _SMALLEST_KEPT, 0, x)
    return expr.cast(expr.to_float32(flushed), "float64")

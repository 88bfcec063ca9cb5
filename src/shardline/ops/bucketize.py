"""Numbers to bucket ids.

Runtimes differ in the last bit of a logarithm or a quotient, and quantiles fall on values that many rows share.
So values are rounded to float32 before they are compared, and a fitted edge lies midway between two of them.
"""

import numpy as np
import pyarrow as pa

from shardline.ops.base import Op, State, Value
from shardline.spec import ops
from shardline.tensors import expr
from shardline.tensors.expr import Expr
from shardline.tensors.statistics import Bins, Sketch, Statistic


def _rounded(x: Expr) -> Expr:
    # TensorFlow flushes float32's subnormal numbers to zero, and the other back ends do not.
    return expr.cast(expr.to_float32(expr.where(abs(x) < 1e-37, 0, x)), "float64")


class Bucketize(Op[ops.Bucketize]):
    def statistic(self, x: Value) -> Statistic | None:
        return None if self.settings.edges else Sketch([_rounded(x.expr)])

    def fit(self, summary: pa.Table) -> State:
        if len(summary) < 2:
            return {"edges": [], "count": len(summary), "constant": True}
        bins, count = Bins.of(summary), self.settings.buckets
        # Each edge follows the bin that holds its quantile, or comes before it if that is the last.
        below = np.unique(np.minimum(bins.holding(np.arange(1, count) / count), len(summary) - 2))
        return {"edges": ((bins.high[below] + bins.low[below + 1]) / 2).tolist()}

    def apply(self, state: State, x: Value) -> Value:
        with np.errstate(over="ignore"):
            edges = state["edges"] if state else np.array(self.settings.edges, np.float32).tolist()
        # A last edge above all of float32 catches the missing values.
        ids = expr.search_sorted(expr.fill_nan(_rounded(x.expr), 1e100), [*np.minimum(edges, 1e99), 1e100])
        return x.ids(ids, len(edges) + 2, missing=len(edges) + 1)

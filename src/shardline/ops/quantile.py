"""`quantile`: numbers as their ranks."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

from shardline.lazy import np, pa
from shardline.ops.base import Arguments, Op, State, Value
from shardline.ops.shared.scaling import TINY
from shardline.tensors import expr
from shardline.tensors.statistics import Bins, Sketch, Statistic


class Quantile(Op):
    """The value's rank in the train split, from 0 to 1. Tied values get their middle rank."""

    name = "quantile"
    short = "knots"
    evens_out = True

    knots: Annotated[int, Field(ge=2, le=1000)] = 100
    """How many quantiles to interpolate between."""

    def statistic(self, args: Arguments) -> Statistic:
        return Sketch([args.value.expr])

    def fit(self, summary: pa.Table) -> State:
        if not len(summary):
            return {"values": [0.0], "ranks": [0.5], "count": 0}
        bins = Bins.of(summary)
        chosen = np.unique(bins.holding(np.linspace(0, 1, self.knots)))
        values = bins.low[chosen] / 2 + bins.high[chosen] / 2
        middle_ranks = np.cumsum(bins.count) - bins.count / 2
        ranks = middle_ranks[chosen] / bins.count.sum()
        apart = np.diff(values, prepend=-np.inf) > TINY
        return {"values": values[apart].tolist(), "ranks": ranks[apart].tolist(), "constant": len(chosen) == 1}

    def apply(self, state: State, args: Arguments) -> Value:
        x = args.value
        return x.numbers(expr.interpolate(x.expr, state["values"], state["ranks"]))

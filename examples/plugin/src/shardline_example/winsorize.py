"""An op. It is written once, and runs in NumPy for the shards and in TensorFlow and ONNX in an exported model."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

from shardline.plugins import pa
from shardline.plugins.ops import Arguments, Bins, Op, Sketch, State, Statistic, Value, expr


class Winsorize(Op):
    """Hold numbers between a low and a high quantile of the train split. Missing values stay missing."""

    name = "winsorize"
    short = "share"  # So `{winsorize: 0.05}` means `{winsorize: {share: 0.05}}`.
    keeps_units = True

    share: Annotated[float, Field(gt=0, lt=0.5)] = 0.01
    """The share of the values to cut off at each end."""

    def statistic(self, args: Arguments) -> Statistic:
        return Sketch([args.value.expr])

    def fit(self, summary: pa.Table) -> State:
        if not len(summary):
            # Nothing is cut off. A count of 0 makes transform warn that the column is empty.
            return {"low": -expr.LARGEST, "high": expr.LARGEST, "count": 0}
        low, high = Bins.of(summary).quantiles([self.share, 1 - self.share])
        return {"low": float(low), "high": float(high), "constant": len(summary) == 1}

    def apply(self, state: State, args: Arguments) -> Value:
        x = args.value
        return x.numbers(expr.clip(x.expr, state["low"], state["high"]), time=x.time)

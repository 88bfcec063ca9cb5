"""Ops that put numbers on a common scale. Missing values stay missing, and take no part in the fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.ops.base import Op, S, State, Value
from shardline.spec import ops
from shardline.tensors import expr
from shardline.tensors.expr import Expr
from shardline.tensors.statistics import Bins, Moments, Sketch, Statistic

# Below this, a scale's reciprocal overflows, and some runtimes read the scale itself as zero.
TINY = 1e-300
# ONNX Runtime drops the subtraction of a constant that is 0 as float32, even from float64.
_ZERO_IN_FLOAT32 = 1e-37


class _Affine(Op[S]):
    def centre_and_scale(self, summary: pa.Table) -> tuple[Any, Any]:
        raise NotImplementedError

    def fit(self, summary: pa.Table) -> State:
        centre, scale = self.centre_and_scale(summary) if len(summary) else (0, 0)
        return {
            "centre": float(centre),
            "scale": float(scale) if scale > TINY else 1.0,
            "constant": bool(scale <= TINY),
            "count": int(summary["count"].to_numpy().sum()),
        }

    def apply(self, state: State, x: Value) -> Value:
        centre, scale = state["centre"], state["scale"]
        if 0 < abs(centre) < _ZERO_IN_FLOAT32:
            return x.number(x.expr / scale - centre / scale)
        return x.number((x.expr - centre) / scale)


class ZScore(_Affine[ops.ZScore]):
    def statistic(self, x: Value) -> Statistic:
        return Moments([x.expr])

    def centre_and_scale(self, summary: pa.Table) -> tuple[Any, Any]:
        return summary["mean"][0].as_py(), summary["std"][0].as_py()


class MinMax(_Affine[ops.MinMax]):
    def statistic(self, x: Value) -> Statistic:
        return Moments([x.expr])

    def centre_and_scale(self, summary: pa.Table) -> tuple[Any, Any]:
        low, high = summary["min"][0].as_py(), summary["max"][0].as_py()
        return low, high - low


class Robust(_Affine[ops.Robust]):
    def statistic(self, x: Value) -> Statistic:
        return Sketch([x.expr])

    def centre_and_scale(self, summary: pa.Table) -> tuple[Any, Any]:
        low, first, median, third, high = Bins.of(summary).quantiles([0, 0.25, 0.5, 0.75, 1])
        return median, third - first or (high - low) / 2


class Quantile(Op[ops.Quantile]):
    def statistic(self, x: Value) -> Statistic:
        return Sketch([x.expr])

    def fit(self, summary: pa.Table) -> State:
        if not len(summary):
            return {"values": [0.0], "ranks": [0.5], "count": 0}
        bins = Bins.of(summary)
        chosen = np.unique(bins.holding(np.linspace(0, 1, self.settings.knots)))
        values = bins.low[chosen] / 2 + bins.high[chosen] / 2
        ranks = (np.cumsum(bins.count) - bins.count / 2)[chosen] / bins.count.sum()
        apart = np.diff(values, prepend=-np.inf) > TINY
        return {"values": values[apart].tolist(), "ranks": ranks[apart].tolist(), "constant": len(chosen) == 1}

    def apply(self, state: State, x: Value) -> Value:
        return x.number(interpolated(x.expr, state["values"], state["ranks"]))


def interpolated(x: Expr, knots: Sequence[float], heights: Sequence[float]) -> Expr:
    """Linear between the ascending knots, and constant beyond them."""
    inside = expr.clip(x, knots[0], knots[-1])
    segment = expr.search_sorted(expr.fill_nan(inside, knots[0]), [*knots[1:], np.inf])
    widths = np.append(np.diff(knots), 1)
    rises = np.append(np.diff(heights), 0)
    along = (inside - expr.gather(knots, segment)) / expr.gather(widths, segment)
    return expr.gather(heights, segment) + along * expr.gather(rises, segment)

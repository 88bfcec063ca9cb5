"""Ops about missing values."""

from dataclasses import replace

import pyarrow as pa

from shardline.ops.base import Op, State, Unsuitable, Value
from shardline.spec import ops
from shardline.tensors import expr
from shardline.tensors.statistics import Bins, Counts, Moments, Sketch, Statistic


class Impute(Op[ops.Impute]):
    takes = ("number", "text")

    def statistic(self, x: Value) -> Statistic | None:
        fill = self.settings.fill
        if x.base == "text":
            if fill in ("mean", "median"):
                raise Unsuitable(f"cannot take the {fill} of categories; use `mode` or a value")
            return Counts([x.expr], top_k=1) if fill == "mode" else None
        if isinstance(fill, str) and fill not in ("mean", "median", "mode"):
            raise Unsuitable(f"fills numbers with `mean`, `median`, `mode` or a number, not {fill!r}")
        return None if not isinstance(fill, str) else Moments([x.expr]) if fill == "mean" else Sketch([x.expr])

    def fit(self, summary: pa.Table) -> State:
        if "value" in summary.column_names:
            return {"fill": summary["value"][0].as_py() or ""}
        if not len(summary):
            return {"fill": 0.0, "count": 0}
        if self.settings.fill == "mean":
            return {"fill": summary["mean"][0].as_py()}
        bins = Bins.of(summary)
        return {"fill": float(bins.quantiles(0.5) if self.settings.fill == "median" else bins.low[bins.count.argmax()])}

    def apply(self, state: State, x: Value) -> Value:
        fill = state.get("fill", self.settings.fill)
        if x.base == "text":
            return replace(x, expr=expr.fill_text(x.expr, fill if isinstance(fill, str) else f"{fill:.15g}"))
        whole = x.whole and self.settings.fill not in ("mean", "median") and fill % 1 == 0
        return replace(x, expr=expr.fill_nan(x.expr, fill), whole=whole, unbounded=None)


class Missing(Op[ops.Missing]):
    takes = ("number", "text", "id")

    def apply(self, state: State, x: Value) -> Value:
        return x.number(expr.cast(x.is_missing(), "float64"), whole=True)

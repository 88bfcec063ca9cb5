"""`impute`: fill in missing values."""

from __future__ import annotations

from dataclasses import replace

from shardline.lazy import pa
from shardline.ops.base import Arguments, Op, State, Unsuitable, Value
from shardline.spec.base import Text
from shardline.tensors import expr
from shardline.tensors.statistics import Bins, Counts, Moments, Sketch, Statistic

_AVERAGES = ("mean", "median")


class Impute(Op):
    """Replace missing values."""

    name = "impute"
    short = "fill"
    takes = ("number", "text")
    gives = None
    keeps_units = True

    fill: float | Text
    """`mean`, `median` or `mode` of the train split, or the number or text to use."""

    def statistic(self, args: Arguments) -> Statistic | None:
        x = args.value
        if x.kind == "text":
            if self.fill in _AVERAGES:
                raise Unsuitable(f"cannot take the {self.fill} of categories; use `mode` or a value")
            return Counts([x.expr], top_k=1) if self.fill == "mode" else None
        if self.fill == "mean":
            return Moments([x.expr])
        if self.fill in ("median", "mode"):
            return Sketch([x.expr])
        if isinstance(self.fill, str):
            raise Unsuitable(f"fills numbers with `mean`, `median`, `mode` or a number, not {self.fill!r}")
        return None

    def fit(self, summary: pa.Table) -> State:
        counted_text = "value" in summary.column_names
        if counted_text:
            return {"fill": summary["value"][0].as_py() or ""}
        if not len(summary):
            return {"fill": 0.0, "count": 0}
        if self.fill == "mean":
            return {"fill": summary["mean"][0].as_py()}
        bins = Bins.of(summary)
        if self.fill == "median":
            return {"fill": float(bins.quantiles(0.5))}
        return {"fill": float(bins.low[bins.count.argmax()])}

    def apply(self, state: State, args: Arguments) -> Value:
        x = args.value
        fill = state.get("fill", self.fill)
        if x.kind == "text":
            text = fill if isinstance(fill, str) else f"{fill:.15g}"
            return replace(x, expr=expr.fill_text(x.expr, text))
        whole = x.whole and self.fill not in _AVERAGES and fill % 1 == 0
        return x.numbers(expr.fill_nan(x.expr, fill), whole=whole, time=x.time)

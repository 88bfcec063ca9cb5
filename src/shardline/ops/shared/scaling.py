"""The base of the ops that subtract a centre and divide by a scale."""

from __future__ import annotations

from abc import abstractmethod

from shardline.lazy import pa
from shardline.ops.base import Arguments, Op, State, Value

TINY = 1e-300
"""The smallest distance to divide by. Below it the reciprocal overflows, and some runtimes read it as zero."""

# ONNX Runtime drops the subtraction of a constant that is 0 as float32, even from float64.
_ZERO_IN_FLOAT32 = 1e-37


class ScalingOp(Op):
    """(x - centre) / scale. Missing values stay missing, and take no part in the fit."""

    rescales = True

    @abstractmethod
    def centre_and_scale(self, summary: pa.Table) -> tuple[float, float]:
        """Both, from a summary of at least one value."""

    def fit(self, summary: pa.Table) -> State:
        centre, scale = self.centre_and_scale(summary) if len(summary) else (0, 0)
        constant = bool(scale <= TINY)
        return {
            "centre": float(centre),
            "scale": 1.0 if constant else float(scale),
            "constant": constant,
            "count": int(summary["count"].to_numpy().sum()),
        }

    def apply(self, state: State, args: Arguments) -> Value:
        x = args.value
        centre = state["centre"]
        scale = state["scale"]
        if 0 < abs(centre) < _ZERO_IN_FLOAT32:
            return x.numbers(x.expr / scale - centre / scale)
        return x.numbers((x.expr - centre) / scale)

    def why_stale(self, earlier: State, fresh: State, args: Arguments) -> str | None:
        if args.value.time:
            return None  # Times move on every night.
        if abs(fresh["centre"] - earlier["centre"]) > earlier["scale"]:
            return "has moved by more than its spread"
        return None

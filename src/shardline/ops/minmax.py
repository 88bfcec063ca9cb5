"""`minmax`: scaling by the range."""

from __future__ import annotations

from shardline.lazy import pa
from shardline.ops.base import Arguments
from shardline.ops.shared.scaling import ScalingOp
from shardline.tensors.statistics import Moments, Statistic


class MinMax(ScalingOp):
    """(x - min) / (max - min), not clipped. A constant column is only shifted."""

    name = "minmax"

    def statistic(self, args: Arguments) -> Statistic:
        return Moments([args.value.expr])

    def centre_and_scale(self, summary: pa.Table) -> tuple[float, float]:
        low = summary["min"][0].as_py()
        high = summary["max"][0].as_py()
        return low, high - low

"""`zscore`: scaling by the mean and the standard deviation."""

from __future__ import annotations

from shardline.lazy import pa
from shardline.ops.base import Arguments
from shardline.ops.shared.scaling import ScalingOp
from shardline.tensors.statistics import Moments, Statistic


class ZScore(ScalingOp):
    """(x - mean) / standard deviation. A constant column is only centred."""

    name = "zscore"
    standardises = True

    def statistic(self, args: Arguments) -> Statistic:
        return Moments([args.value.expr])

    def centre_and_scale(self, summary: pa.Table) -> tuple[float, float]:
        return summary["mean"][0].as_py(), summary["std"][0].as_py()

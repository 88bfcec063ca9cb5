"""`robust`: scaling by the median and the quartiles."""

from __future__ import annotations

from shardline.lazy import pa
from shardline.ops.base import Arguments
from shardline.ops.shared.scaling import ScalingOp
from shardline.tensors.statistics import Bins, Sketch, Statistic


class Robust(ScalingOp):
    """(x - median) / interquartile range, or / half the range where the middle half is one value."""

    name = "robust"

    def statistic(self, args: Arguments) -> Statistic:
        return Sketch([args.value.expr])

    def centre_and_scale(self, summary: pa.Table) -> tuple[float, float]:
        low, first_quartile, median, third_quartile, high = Bins.of(summary).quantiles([0, 0.25, 0.5, 0.75, 1])
        if first_quartile == third_quartile:
            return median, (high - low) / 2
        return median, third_quartile - first_quartile

"""The geometry of the report's charts. The templates draw them as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from shardline.validation.profile import Bin, Summary

Point = Sequence[float]

# The edges of the plot, in the 340 by 250 of a chart.
_LEFT = 54
_RIGHT = 330
_BOTTOM = 212
_TOP = 8
_MOST_STEPS_BETWEEN_TICKS = 5.5
_BARS = 24
_MOST_BARS_OF_INTEGERS = 3 * _BARS
# An end bin with less than this share of the values does not widen a histogram's scale.
_TAIL_SHARE = 0.015
# About the years 70 to 9900.
_EARLIEST_SECONDS = -6e10
_LATEST_SECONDS = 2.5e11


@dataclass(frozen=True)
class Axis:
    """Called with a value, it gives the coordinate."""

    low: float
    high: float
    start: float
    end: float
    """`low` and `high` are drawn at `start` and `end`."""

    @classmethod
    def over(cls, values: Sequence[float], start: float, end: float, margin: float = 0.04) -> "Axis":
        low = min(values)
        high = max(values)
        if high > low:
            spare = (high - low) * margin
        elif low:
            spare = abs(low) * 0.05
        else:
            spare = 0.5
        return cls(low - spare, high + spare, start, end)

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self, whole: bool = False) -> list[float]:
        """Up to six round values, which with `whole` are integers."""
        least_step = (self.high - self.low) / _MOST_STEPS_BETWEEN_TICKS
        if whole:
            least_step = max(least_step, 1)
        power_of_ten = 10.0 ** math.floor(math.log10(least_step))
        round_steps = [factor * power_of_ten for factor in (1, 2, 5, 10)]
        step = next(step for step in round_steps if step >= least_step)
        return [n * step for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


def frame(points: Sequence[Point], square: bool = False) -> tuple[Axis, Axis]:
    """The axes of a chart of these points. `square` gives both one range."""
    xs = [x for x, _ in points]
    ys = [y for _, y in points]
    if square:
        return Axis.over(xs + ys, _LEFT, _RIGHT), Axis.over(xs + ys, _BOTTOM, _TOP)
    return Axis.over(xs, _LEFT, _RIGHT), Axis.over(ys, _BOTTOM, _TOP)


def histograms(summaries: Sequence[Summary]) -> list[list[float]]:
    """Bars for each of a column's summaries on one scale, from 0 to 1. The outer 1% is drawn in the end bars."""
    ranges = [_inner_range(summary.bins) for summary in summaries]
    low = min(low for low, _ in ranges)
    high = max(high for _, high in ranges)
    bar_count = _BARS
    if all(summary.has_whole_bins for summary in summaries) and high - low < _MOST_BARS_OF_INTEGERS:
        # A bar for each integer, or some bars would hold more of them than others.
        bar_count = int(high - low) + 1
        low -= 0.5
        high += 0.5

    charts = [_bars(summary.bins, low, high, bar_count) for summary in summaries]
    tallest = max(max(bars) for bars in charts)
    return [[round(bar / tallest, 3) for bar in bars] for bars in charts]


def _inner_range(bins: Sequence[Bin]) -> tuple[float, float]:
    tail = _TAIL_SHARE * sum(bin.rows for bin in bins)
    first = bins[1] if bins[0].rows < tail else bins[0]
    last = bins[-2] if bins[-1].rows < tail else bins[-1]
    return first.low, last.high


def _bars(bins: Sequence[Bin], low: float, high: float, bar_count: int) -> list[float]:
    """Each bar's share of the values. A bin is spread evenly over the bars that it covers."""

    def place(value: float) -> float:
        if high <= low:
            return bar_count / 2
        share = (value / 2 - low / 2) / (high / 2 - low / 2)  # Halved, so that no difference overflows.
        return min(max(share, 0), 1 - 1e-9) * bar_count

    bars = [0.0] * bar_count
    total = sum(bin.rows for bin in bins)
    for bin in bins:
        start = place(bin.low)
        end = place(bin.high)
        for bar in range(int(start), int(end) + 1):
            overlap = min(end, bar + 1) - max(start, bar)
            share_in_bar = overlap / (end - start) if end > start else 1
            bars[bar] += share_in_bar * bin.rows / total
    return bars


def amount(value: float | None, kind: str = "number") -> str:
    """A column's value or a tick, as short text."""
    if value is None:
        return ""
    if kind == "time" and _EARLIEST_SECONDS < value < _LATEST_SECONDS:
        return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=value)).date().isoformat()
    return f"{value:,.0f}" if 10_000 <= abs(value) < 1e10 else f"{value:.4g}"


def percent(share: float) -> str:
    if 0 < share < 0.001:
        return "<0.1%"
    return f"{share:.1%}".replace(".0%", "%")

"""The geometry of the report's charts. The templates draw them as SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

Point = Sequence[float]

_BARS = 24


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    start: float
    end: float
    """`low` and `high` are drawn at `start` and `end`."""

    @classmethod
    def over(cls, values: Sequence[float], start: float, end: float, margin: float = 0.04) -> "Axis":
        low, high = min(values), max(values)
        spare = (high - low) * margin if high > low else abs(low) * 0.05 or 0.5
        return cls(low - spare, high + spare, start, end)

    def __call__(self, value: float) -> float:
        return round(self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start), 1)

    def ticks(self, whole: bool = False) -> list[float]:
        """Up to six round values."""
        least = max((self.high - self.low) / 5.5, 1 if whole else 0)
        step = next(step for n in (1, 2, 5, 10) if (step := n * 10.0 ** math.floor(math.log10(least))) >= least)
        return [n * step for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


def frame(points: Sequence[Point], square: bool = False) -> tuple[Axis, Axis]:
    """The axes of a chart of 340 by 250. `square` gives both one range."""
    xs, ys = [point[0] for point in points], [point[1] for point in points]
    return Axis.over(xs + ys if square else xs, 54, 330), Axis.over(xs + ys if square else ys, 212, 8)


def histograms(summaries: Sequence[Mapping[str, Any]]) -> list[list[float]]:
    """Bars for each of a column's summaries on one scale, from 0 to 1. The outer 1% is drawn in the end bars."""
    ends = [_inner_range(summary["bins"]) for summary in summaries]
    low, high = min(end[0] for end in ends), max(end[1] for end in ends)

    size = _BARS
    whole = all(float(end).is_integer() for summary in summaries for bin in summary["bins"] for end in bin[:2])
    if whole and high - low < 3 * _BARS:  # A bar for each, or some bars would hold more integers than others.
        low, high, size = low - 0.5, high + 0.5, int(high - low) + 1

    def place(value: float) -> float:
        return min(max((value / 2 - low / 2) / (high / 2 - low / 2), 0), 1 - 1e-9) * size if high > low else size / 2

    charts = []
    for summary in summaries:
        bars, total = [0.0] * size, sum(count for _, _, count in summary["bins"])
        for first, last, count in summary["bins"]:
            start, end = place(first), place(last)
            for bar in range(int(start), int(end) + 1):
                within = (min(end, bar + 1) - max(start, bar)) / (end - start) if end > start else 1
                bars[bar] += within * count / total
        charts.append(bars)
    tallest = max(map(max, charts))
    return [[round(bar / tallest, 3) for bar in bars] for bars in charts]


def _inner_range(bins: Sequence[Point]) -> tuple[float, float]:
    tail = 0.015 * sum(count for _, _, count in bins)
    return bins[1 if bins[0][2] < tail else 0][0], bins[-2 if bins[-1][2] < tail else -1][1]


def amount(value: float | None, kind: str = "number") -> str:
    """A column's value, or a tick."""
    if value is None:
        return ""
    if kind == "time" and -6e10 < value < 2.5e11:
        return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=value)).date().isoformat()
    return f"{value:,.0f}" if 10_000 <= abs(value) < 1e10 else f"{value:.4g}"


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}".replace(".0%", "%")

"""The centre and the spread of a numeric label, from summaries of the train split's chunks."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.tensors import outliers
from shardline.tensors.backends.arrow import Array
from shardline.tensors.statistics import Moments

_WILD_RATIO = 100
# With twice as many as can be wild, every partitioning finds the same wild values.
_KEPT_AT_EACH_END = 2 * outliers.MOST_AT_EACH_END + 1


@dataclass(frozen=True)
class Spread:
    """The moments of some values."""

    count: int
    mean: float
    std: float
    min: float
    max: float


@dataclass(frozen=True)
class LabelMoments:
    whole: Spread
    tame: Spread
    """Without the wild values: the few that lie far from all others, such as a placeholder."""


def summarise(values: Array) -> dict[str, Any]:
    """Plain data about one chunk: its lowest and highest values with their counts, and the moments of the rest."""
    distinct, counts = np.unique(values, return_counts=True)
    is_inner = np.zeros(len(distinct), bool)
    is_inner[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END] = True
    inner_values = np.repeat(distinct[is_inner], counts[is_inner])
    return {
        "ends": list(zip(distinct[~is_inner].tolist(), counts[~is_inner].tolist(), strict=True)),
        "inner": Moments([]).summarise(inner_values).to_pylist(),
    }


def merge(summaries: Sequence[dict[str, Any]]) -> LabelMoments:
    rows_by_end_value: Counter[float] = Counter()
    parts = []
    for summary in summaries:
        rows_by_end_value.update(dict(summary["ends"]))
        parts += summary["inner"]
    for value, rows in rows_by_end_value.items():
        parts.append({"count": rows, "mean": value, "std": 0.0, "min": value, "max": value})
    parts.sort(key=lambda part: part["mean"])

    means, places = np.unique([part["mean"] for part in parts], return_inverse=True)
    counts = np.bincount(places, [part["count"] for part in parts])
    low, high = outliers.tame_range(means, counts, _WILD_RATIO)
    tame_parts = [part for part in parts if low <= part["mean"] <= high]
    return LabelMoments(whole=_spread(parts), tame=_spread(tame_parts))


def _spread(parts: list[dict[str, float]]) -> Spread:
    (moments,) = Moments([]).merge(pa.Table.from_pylist(parts)).to_pylist()
    return Spread(int(moments["count"]), moments["mean"], moments["std"], moments["min"], moments["max"])

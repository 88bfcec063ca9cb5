"""The centre, scale and precision of a regression label, from summaries of the train split's chunks."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.features.schema import Label
from shardline.tensors import outliers
from shardline.tensors.backends.arrow import Array
from shardline.tensors.statistics import Moments
from shardline.wording import counted

_WILD_RATIO = 100
# With twice as many as can be wild, every partitioning finds the same wild values.
_KEPT_AT_EACH_END = 2 * outliers.MOST_AT_EACH_END + 1
# This many standard deviations from 0, float32's step is up to 1/256 of one.
_FARTHEST_IN_FLOAT32 = 2**15


def summarise(values: Array) -> dict[str, Any]:
    """The lowest and highest values with their counts, and the moments of all between them."""
    distinct, counts = np.unique(values, return_counts=True)
    inner = np.zeros(len(distinct), bool)
    inner[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END] = True
    return {
        "ends": list(zip(distinct[~inner].tolist(), counts[~inner].tolist(), strict=True)),
        "inner": Moments([]).summarise(np.repeat(distinct[inner], counts[inner])).to_pylist(),
    }


def fit(column: str, summaries: Sequence[dict[str, Any]]) -> tuple[Label, list[str]]:
    """The label, and warnings.

    Models predict the distance from `Label.mean` in float32. So that mean leaves out wild values, which would put it
    far from every other value.
    """
    ends: Counter[float] = Counter()
    for summary in summaries:
        ends.update(dict(summary["ends"]))
    parts = [moments for summary in summaries for moments in summary["inner"]]
    parts += [{"count": rows, "mean": value, "std": 0.0, "min": value, "max": value} for value, rows in ends.items()]
    parts.sort(key=lambda part: part["mean"])

    places, positions = np.unique([part["mean"] for part in parts], return_inverse=True)
    counts = np.bincount(positions, [part["count"] for part in parts])
    low, high = outliers.tame_range(places, counts, _WILD_RATIO)
    whole = _merged(parts)
    tame = _merged([part for part in parts if low <= part["mean"] <= high])
    double = abs(tame["mean"]) > _FARTHEST_IN_FLOAT32 * tame["std"] > 0
    label = Label(column=column, task="regression", mean=tame["mean"], std=whole["std"] or 1, double=double)
    if tame["count"] == whole["count"]:
        return label, []
    wildest = max(whole["min"], whole["max"], key=lambda value: abs(value - tame["mean"]))
    rows = counted(int(whole["count"] - tame["count"]), "train row")
    warning = (
        f"the label {column!r} has wild values such as {wildest:.15g} in {rows}, where all others are from {low:.15g} "
        f"to {high:.15g}, and a squared error heeds little else; leave those rows out with `source.where`, or train "
        "`gbdt` with `options: {objective: l1}`"
    )
    return label, [warning]


def _merged(parts: list[dict[str, float]]) -> dict[str, float]:
    (moments,) = Moments([]).merge(pa.Table.from_pylist(parts)).to_pylist()
    return dict(moments)

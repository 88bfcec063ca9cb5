"""What the built-in networks know about their numbers before training. The plan may leave those on any scale."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from shardline.features.schema import Field
from shardline.shards.rows import Rows
from shardline.spec.train import TrainSettings
from shardline.tensors import outliers

# A piece narrower than this many standard deviations would turn rounding error into signal.
_NARROWEST = 1e-4
_WILD_RATIO = 10


class Scaling(BaseModel, frozen=True):
    """Each has an entry for every number of a row, with the features laid end to end."""

    centre: tuple[float, ...]
    spread: tuple[float, ...]
    edges: tuple[tuple[float, ...], ...]
    """For `tabm`: where the pieces of the number's embedding begin and end."""

    @classmethod
    def of(cls, features: Sequence[Field], sample: Rows, settings: TrainSettings) -> "Scaling":
        numbers = [field for field in features if field.size is None]
        columns = [column for field in numbers for column in sample[field.name].reshape(-1, field.width).T]
        tame = [_tame(column) for column in columns]
        spread = [_spread(column) for column in tame]
        pairs = zip(columns, spread, strict=True) if settings.model == "tabm" else ()
        return cls(
            centre=tuple(column.mean(dtype=np.float64) for column in tame),
            spread=tuple(spread),
            edges=tuple(_edges(column, settings.bins, unit * _NARROWEST) for column, unit in pairs),
        )

    def pieces(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """For `clip((number - start) * slope, 0, 1)`, both as [numbers, pieces]. A piece that is not used gives 0."""
        start, slope = np.zeros((2, len(self.edges), max(2, *map(len, self.edges)) - 1), np.float32)
        for row, edges in enumerate(self.edges):
            start[row, : len(edges) - 1], slope[row, : len(edges) - 1] = edges[:-1], 1 / np.diff(edges)
        return start, slope


def _tame(column: NDArray[Any]) -> NDArray[Any]:
    """Without wild values, which would set the scale for all."""
    return outliers.without_wild(column, _WILD_RATIO) if np.isfinite(column).all() else column


def _spread(column: NDArray[Any]) -> float:
    """A flag keeps its scale, or a rare one would be huge."""
    std = float(column.std(dtype=np.float64))
    return 1.0 if std < 1e-30 or ((column == 0) | (column == 1)).all() else std


def _edges(column: NDArray[Any], bins: int, narrowest: float) -> tuple[float, ...]:
    """Quantiles in which no value counts for more than one bin, so a column of mostly zeros keeps all its bins."""
    values, counts = np.unique(column, return_counts=True)
    if len(values) > bins + 1:
        shares = counts.astype(float)
        for _ in range(20):
            shares = np.minimum(shares, shares.sum() / bins)
        ends = np.cumsum(shares)
        values = values[np.searchsorted(ends, np.linspace(0, ends[-1], bins + 1))]
    edges = [float(values[0])]
    for value in values[1:].tolist():
        if value - edges[-1] > narrowest:
            edges.append(value)
    return tuple(edges)

"""What the built-in networks know about their numbers before training. The plan may leave those on any scale."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from shardline.shards.rows import Rows
from shardline.tasks.label import Field
from shardline.tensors import outliers

# A piece narrower than this many standard deviations would turn rounding error into signal.
_NARROWEST_PIECE = 1e-4
_WILD_RATIO = 10
_SMALLEST_SPREAD = 1e-30
_CAPPING_ROUNDS = 20


class Scaling(BaseModel, frozen=True):
    """Each has an entry for every number of a row, with the features laid end to end."""

    centre: tuple[float, ...]
    spread: tuple[float, ...]
    edges: tuple[tuple[float, ...], ...]
    """Where the pieces of the number's embedding begin and end. Empty for a network that has no such embeddings."""

    @classmethod
    def of(cls, features: Sequence[Field], sample: Rows, bins: int | None) -> "Scaling":
        columns: list[NDArray[Any]] = []
        for field in features:
            if field.size is None:
                columns.extend(sample[field.name].reshape(-1, field.width).T)

        centres = []
        spreads = []
        edges = []
        for column in columns:
            tame = _without_wild_values(column)
            spread = _spread(tame)
            centres.append(tame.mean(dtype=np.float64))
            spreads.append(spread)
            if bins:
                edges.append(_edges(column, bins, spread * _NARROWEST_PIECE))
        return cls(centre=tuple(centres), spread=tuple(spreads), edges=tuple(edges))

    def pieces(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """For `clip((number - start) * slope, 0, 1)`, both as [numbers, pieces]. A piece that is not used gives 0."""
        most_pieces = max(2, *map(len, self.edges)) - 1
        start = np.zeros((len(self.edges), most_pieces), np.float32)
        slope = np.zeros_like(start)
        for number, edges in enumerate(self.edges):
            used = len(edges) - 1
            start[number, :used] = edges[:-1]
            slope[number, :used] = 1 / np.diff(edges)
        return start, slope


def _without_wild_values(column: NDArray[Any]) -> NDArray[Any]:
    """Those would set the scale for all."""
    return outliers.without_wild(column, _WILD_RATIO) if np.isfinite(column).all() else column


def _spread(column: NDArray[Any]) -> float:
    """The standard deviation. A flag keeps its scale, or a rare one would be huge."""
    std = float(column.std(dtype=np.float64))
    is_flag = ((column == 0) | (column == 1)).all()
    return 1.0 if is_flag or std < _SMALLEST_SPREAD else std


def _edges(column: NDArray[Any], bins: int, narrowest: float) -> tuple[float, ...]:
    """Quantiles in which no value counts for more than one bin, so a column of mostly zeros keeps all its bins."""
    values, counts = np.unique(column, return_counts=True)
    if len(values) > bins + 1:
        shares = counts.astype(float)
        for _ in range(_CAPPING_ROUNDS):
            shares = np.minimum(shares, shares.sum() / bins)
        ends = np.cumsum(shares)
        values = values[np.searchsorted(ends, np.linspace(0, ends[-1], bins + 1))]
    edges = [float(values[0])]
    for value in values[1:].tolist():
        if value - edges[-1] > narrowest:
            edges.append(value)
    return tuple(edges)

"""The features as one float32 matrix, which is how trees and scikit-learn take them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from shardline.features.schema import Field, Label
from shardline.shards.loading import Shards
from shardline.tensors.inputs import tensor_names
from shardline.training.weighting import Weighting

Array = NDArray[Any]

MOST_INDICATORS = 256
_ROWS_AT_ONCE = 1024
# Where one runtime computes a feature as 0, such as sin(pi), another gets 1e-16. LightGBM would split between the two.
_NOISE = 1e-8


class Part(BaseModel, frozen=True):
    """One feature's columns."""

    field: Field
    ids: tuple[int, ...] | None = None
    """The ids that get a column of 0 and 1 each, for each place of a tensor, or once for a list.
    None where the values go in as they are."""
    left_out: int = 0
    """How many rarer ids were seen, and have no column."""
    noise: float = 0
    """Numbers no further from 0 than this become 0, and so does NaN, which a tensorflow-transform module can give."""

    def columns(self, values: Array) -> Array:
        flat = values.reshape(-1, self.field.width)
        if self.ids is None:
            return np.where(np.abs(flat) > np.float32(self.noise), flat, 0)
        hot = flat[:, :, None] == np.array(self.ids)
        return hot.reshape(-1, flat.shape[1] * len(self.ids)) if self.field.padding is None else hot.any(axis=1)

    def names(self, stem: str) -> list[str]:
        single = not self.field.shape or (self.ids is not None and self.field.padding is not None)
        places = [stem] if single else [f"{stem}.{place}" for place in range(self.field.width)]
        return places if self.ids is None else [f"{place}={each}" for place in places for each in self.ids]


class Matrix(BaseModel, frozen=True):
    parts: tuple[Part, ...]
    bounds: tuple[tuple[float, ...], tuple[float, ...]] | None = None
    """The lowest and the highest value of each column, if they are clipped."""

    @classmethod
    def of(cls, shards: Shards, one_hot: bool) -> "Matrix":
        """A list of ids always becomes indicators. Other ids do with `one_hot`."""
        sample, parts = shards.sample(), []
        for field in shards.schema.inputs:
            if field.size is None or (field.padding is None and not one_hot):
                size = float(np.nan_to_num(np.abs(sample[field.name])).max())
                parts.append(Part(field=field, noise=_NOISE * min(1, size or 1)))
                continue
            ids, counts = np.unique(sample[field.name], return_counts=True)
            common = [each for each in ids[np.argsort(-counts, kind="stable")].tolist() if each != field.padding]
            kept = sorted(common[:MOST_INDICATORS])
            parts.append(Part(field=field, ids=tuple(kept or ids.tolist()), left_out=len(common) - len(kept)))
        return cls(parts=tuple(parts))

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self._columns()]

    @property
    def categorical(self) -> list[int]:
        """The columns that hold ids."""
        return [place for place, (_, part) in enumerate(self._columns()) if part.field.size and part.ids is None]

    def fill(self, features: Sequence[Array]) -> NDArray[np.float32]:
        columns = [part.columns(values) for part, values in zip(self.parts, features, strict=True)]
        values = np.concatenate(columns, axis=1, dtype=np.float32, casting="unsafe")
        return values.clip(*np.array(self.bounds, np.float32)) if self.bounds else values

    def around(self, values: NDArray[np.float32]) -> "Matrix":
        """One that clips each column at its range in `values`, widened by that range on either side."""
        low, high = values.min(axis=0).astype(float), values.max(axis=0).astype(float)
        largest = float(np.finfo(np.float32).max)
        bounds = np.clip([2 * low - high, 2 * high - low], -largest, largest)
        return Matrix(parts=self.parts, bounds=bounds.tolist())

    def read(self, shards: Shards, split: str, weighting: Weighting) -> "Table":
        rows, schema, done = shards.rows[split], shards.schema, 0
        values = np.empty((rows, len(self.names)), np.float32)
        labels, weights = np.empty(rows, schema.label.field.dtype), np.empty(rows, np.float32)
        for block in shards.blocks(split, _ROWS_AT_ONCE) if rows else ():
            here = slice(done, done := done + int(block.bounds[-1]))
            values[here] = self.fill([block.rows[part.field.name] for part in self.parts])
            labels[here], weights[here] = block.rows[schema.label.column], weighting.of(block.rows, schema, split)
        return Table(values, labels, weights if weighting.means else None)

    def _columns(self) -> Iterator[tuple[str, Part]]:
        stems = tensor_names(part.field.name for part in self.parts)
        return ((name, part) for part in self.parts for name in part.names(stems[part.field.name]))


@dataclass(frozen=True)
class Table:
    """A whole split in memory."""

    values: NDArray[np.float32]
    labels: Array
    weights: NDArray[np.float32] | None

    def loss(self, label: Label, scores: Array) -> float:
        return float(np.average(row_losses(label, self.labels, scores), weights=self.weights))


def row_losses(label: Label, truth: Array, scores: Array) -> Array:
    """The loss that the networks report, of probabilities or of values in standard deviations as [rows, 1]."""
    if label.task == "regression":
        return np.square(scores[:, 0] - (truth.astype(float) - label.mean) / label.std)
    return -np.log(np.maximum(scores[np.arange(len(scores)), truth], 1e-15))

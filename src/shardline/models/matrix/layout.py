"""The columns of the matrix."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import not_
from typing import TYPE_CHECKING, TypeVar

import pydantic
from pydantic import BaseModel

from shardline.lazy import np
from shardline.models.matrix.table import Table
from shardline.models.matrix.text_scores import TextScores, text_column_count
from shardline.tasks.label import Field, Label
from shardline.tensors import expr

if TYPE_CHECKING:
    from shardline.shards.loading import Shards
    from shardline.tensors.backends.arrow import Array
    from shardline.training.recipe import Recipe
    from shardline.training.weighting import Weighting

MOST_INDICATORS = 256
_ROWS_AT_ONCE = 1024
# Where one runtime computes a feature as 0, such as sin(pi), another gets 1e-16. LightGBM would split between the two.
_NOISE = 1e-8

_Tensor = TypeVar("_Tensor")


class Part(BaseModel, frozen=True, defer_build=True):
    """One feature's columns."""

    field: Field
    ids: tuple[int, ...] | None = None
    """The ids that get a column of 0 and 1 each, for each place of a tensor, or once for a list.
    None where the values go in as they are."""
    left_out: int = 0
    """How many rarer ids were seen, and have no column."""
    noise: float = 0
    """Numbers no further from 0 than this become 0, and so does NaN, which a tensorflow-transform module can give."""
    text: TextScores | None = pydantic.Field(default=None, exclude_if=not_)
    """For the terms of a text: the model whose scores are its columns."""

    @classmethod
    def of_values(cls, field: Field, sample: Array) -> Part:
        largest = float(np.nan_to_num(np.abs(sample)).max())
        return cls(field=field, noise=_NOISE * min(1, largest or 1))

    @classmethod
    def of_indicators(cls, field: Field, sample: Array) -> Part:
        """For the commonest ids of the sample."""
        ids, counts = np.unique(sample, return_counts=True)
        commonest_first = ids[np.argsort(-counts, kind="stable")]
        seen = commonest_first[commonest_first != field.padding].tolist()
        kept = sorted(seen[:MOST_INDICATORS])
        # Lists that are all empty keep the padding's column, so that every feature has one.
        return cls(field=field, ids=tuple(kept or ids.tolist()), left_out=len(seen) - len(kept))

    @classmethod
    def of_text(cls, field: Field, label: Label) -> Part:
        """Its columns hold 0 until `text_fitting.with_text_scores` has fitted them."""
        return cls(field=field, text=TextScores(bias=(0,) * text_column_count(label)))

    def text_expression(self, feed: str) -> expr.Expr:
        """A text's columns in float32, from the feed that holds its feature."""
        assert self.text
        assert self.field.size
        return expr.to_float32(self.text.expression(expr.feed(feed), self.field.size))

    @property
    def is_list(self) -> bool:
        return self.field.padding is not None

    @property
    def holds_ids(self) -> bool:
        """Whether its columns hold ids as they are."""
        return bool(self.field.size) and self.ids is None and not self.text

    def columns(self, values: Array) -> Array:
        from shardline.tensors.backends import arrow

        flat = values.reshape(-1, self.field.width)
        if self.text:
            (scores,) = arrow.run([self.text_expression("ids")], lambda _: flat)
            return scores
        if self.ids is None:
            return np.where(np.abs(flat) > np.float32(self.noise), flat, 0)
        indicators = flat[:, :, None] == np.array(self.ids)
        if self.is_list:
            return indicators.any(axis=1)
        return indicators.reshape(-1, self.field.width * len(self.ids))

    def names(self, stem: str) -> list[str]:
        if self.text:
            return [f"{stem}.score{place}" for place in range(self.text.columns)]
        places = [f"{stem}.{place}" for place in range(self.field.width)] if self.field.shape else [stem]
        if self.ids is None:
            return places
        if self.is_list:
            places = [stem]
        return [f"{place}={category}" for place in places for category in self.ids]


def noise_by_column(parts: Sequence[Part]) -> Array:
    """For parts whose values go in as they are."""
    return np.repeat([part.noise for part in parts], [part.field.width for part in parts]).astype(np.float32)


class Matrix(BaseModel, frozen=True, defer_build=True):
    parts: tuple[Part, ...]
    bounds: tuple[tuple[float, ...], tuple[float, ...]] | None = None
    """The lowest and the highest value of each column, if they are clipped."""

    @classmethod
    def of(cls, shards: Shards, one_hot: bool) -> Matrix:
        """A text becomes scores, and any other list of ids indicators. Other ids do with `one_hot`."""
        sample = shards.sample()
        parts = []
        for field in shards.schema.inputs:
            holds_ids = field.size is not None
            if field.terms:
                parts.append(Part.of_text(field, shards.schema.label))
            elif holds_ids and (one_hot or field.padding is not None):
                parts.append(Part.of_indicators(field, sample[field.name]))
            else:
                parts.append(Part.of_values(field, sample[field.name]))
        return cls(parts=tuple(parts))

    @classmethod
    def in_recipe(cls, recipe: Recipe) -> Matrix:
        matrix = recipe.state("matrix", cls)
        assert matrix
        return matrix

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self._columns()]

    @property
    def categorical(self) -> list[int]:
        """The places of the columns that hold ids."""
        return [place for place, (_, part) in enumerate(self._columns()) if part.holds_ids]

    @property
    def text_places(self) -> list[list[int]]:
        """For each text, the places of its columns."""
        owners = [part for _, part in self._columns()]
        texts = [part for part in self.parts if part.text]
        return [[place for place, owner in enumerate(owners) if owner is text] for text in texts]

    def runs(self, features: Sequence[_Tensor]) -> Iterator[tuple[list[Part], list[_Tensor]]]:
        """The parts in order with their features, so that an export needs few nodes for a wide table.

        Neighbours of one shape whose values go in as they are come together, and any other part alone.
        """

        def kind(place: int) -> object:
            part = self.parts[place]
            return part.field.shape if part.ids is None and not part.text else place

        for _, neighbours in groupby(range(len(self.parts)), kind):
            places = list(neighbours)
            yield [self.parts[place] for place in places], [features[place] for place in places]

    def fill(self, features: Sequence[Array]) -> Array:
        columns = [part.columns(values) for part, values in zip(self.parts, features, strict=True)]
        values = np.concatenate(columns, axis=1, dtype=np.float32, casting="unsafe")
        return values.clip(*np.array(self.bounds, np.float32)) if self.bounds else values

    def clipped_around(self, values: Array) -> Matrix:
        """One that clips each column at its range in `values`, widened by that range on either side.

        Without that, one wild value at serving time would make a linear model overflow, and all neighbours equally far.
        """
        low = values.min(axis=0).astype(float)
        high = values.max(axis=0).astype(float)
        largest = float(np.finfo(np.float32).max)
        bounds = np.clip([2 * low - high, 2 * high - low], -largest, largest)
        return Matrix(parts=self.parts, bounds=bounds.tolist())

    def read(self, shards: Shards, split: str, weighting: Weighting) -> Table:
        schema = shards.schema
        rows = shards.rows[split]
        values = np.empty((rows, len(self.names)), np.float32)
        labels = np.empty((rows, *schema.label.shape), schema.label.field.dtype)
        weights = np.empty(rows, np.float32)
        carried = {name: np.empty(rows, np.int64) for name in (schema.group, schema.key, schema.time) if name}
        start = 0
        for block in shards.blocks(split, _ROWS_AT_ONCE) if rows else ():
            end = start + int(block.bounds[-1])
            values[start:end] = self.fill([block.rows[part.field.name] for part in self.parts])
            labels[start:end] = block.rows[schema.label.column]
            weights[start:end] = weighting.of(block.rows, schema, split)
            for name, column in carried.items():
                column[start:end] = block.rows[name]
            start = end
        groups = carried[schema.group] if schema.group else None
        times = carried[schema.time] if schema.time else None
        keys = carried[schema.key] if schema.key else None
        return Table(values, labels, weights if weighting.means else None, schema.label, groups, times, keys)

    def _columns(self) -> Iterator[tuple[str, Part]]:
        """Each one's name, and the part that it belongs to."""
        from shardline.tensors.inputs import tensor_names

        stems = tensor_names(part.field.name for part in self.parts)
        for part in self.parts:
            for name in part.names(stems[part.field.name]):
                yield name, part

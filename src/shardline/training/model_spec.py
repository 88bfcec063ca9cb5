"""What a model is told of its features and its label."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from shardline.tasks.base import task_of
from shardline.tasks.label import Field, Label

if TYPE_CHECKING:
    from shardline.shards.loading import Shards
    from shardline.shards.rows import Rows


@dataclass(frozen=True)
class ModelSpec:
    """What a model's function is given.

    The model takes a dict with a tensor of shape `[batch, *feature.shape]` under each feature's name. It returns
    `[batch, outputs]`: a logit per class, or a regression label in standard deviations from its mean. An ensemble
    returns `[batch, members, outputs]`: each member is trained on its own loss, and their predictions are averaged.
    """

    features: tuple[Field, ...]
    """Each has `name`, `dtype`, `shape`, `width`, and for ids, which run from 0, `size` and `padding`."""
    label: Label
    """The label's `task`, `classes` and `counts`, or its `mean` and `std`."""
    sample: Rows
    """Some rows of the train split, by feature name."""
    _lowest_ids: tuple[int, ...]
    """Of each feature in the shards."""

    @classmethod
    def of(cls, shards: Shards) -> ModelSpec:
        from shardline.tensors.inputs import tensor_names

        fields = shards.schema.inputs
        names = tensor_names(field.name for field in fields)
        sample = shards.sample()
        return cls(
            features=tuple(_with_ids_from_zero(field, names[field.name]) for field in fields),
            label=shards.schema.label,
            sample={names[field.name]: sample[field.name] - field.lowest for field in fields},
            _lowest_ids=tuple(field.lowest for field in fields),
        )

    def named(self, features: Sequence[Any]) -> dict[str, Any]:
        """The model's input, from the shards' features in order."""
        named = {}
        for field, lowest, values in zip(self.features, self._lowest_ids, features, strict=True):
            named[field.name] = values - lowest if lowest else values
        return named

    def in_order(self, named: Mapping[str, Any]) -> list[Any]:
        """The reverse of `named`."""
        features = []
        for field, lowest in zip(self.features, self._lowest_ids, strict=True):
            values = named[field.name]
            features.append(values + lowest if lowest else values)
        return features

    @property
    def outputs(self) -> int:
        """How many numbers the model must give for each row."""
        return task_of(self.label).logit_count


def _with_ids_from_zero(field: Field, name: str) -> Field:
    """tensorflow-transform gives -1 for an unknown value, which no embedding takes."""
    changes: dict[str, Any] = {"name": name, "lowest": 0}
    if field.size is not None:
        changes["size"] = field.size - field.lowest
    if field.padding is not None:
        changes["padding"] = field.padding - field.lowest
    return field.model_copy(update=changes)

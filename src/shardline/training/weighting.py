"""Each row's weight in the loss: that of its class times its own."""

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from shardline.errors import SettingError, unknown
from shardline.features.schema import Schema
from shardline.shards.loading import Shards
from shardline.shards.rows import Rows
from shardline.spec.train import TrainSettings
from shardline.tasks.label import Label
from shardline.tasks.truth import Truth

_KEY = ("train", "class_weight")
_ROWS_AT_ONCE = 4096


class Weighting(BaseModel, frozen=True):
    classes: tuple[float, ...] = ()
    """The weight of each, if they differ."""
    means: dict[str, float] = {}
    """Each split's mean weight. Dividing by it keeps losses and rates independent of the weights' units."""

    def of(self, rows: Rows, schema: Schema, split: str) -> NDArray[np.float32]:
        labels = rows[schema.label.column]
        weights = np.array(self.classes)[labels] if self.classes else np.ones(len(labels))
        if schema.weight:
            weights *= rows[schema.weight]
        return (weights / self.means.get(split, 1)).astype(np.float32)

    def truth_of(self, rows: Rows, schema: Schema, split: str) -> Truth:
        """The labels of these rows, with their weights in the loss and their groups."""
        groups = rows[schema.group] if schema.group else None
        return Truth(rows[schema.label.column], self.of(rows, schema, split), groups)

    @classmethod
    def fit(cls, settings: TrainSettings, shards: Shards) -> "Weighting":
        """Reads the shards through, unless nothing is weighted."""
        label = shards.schema.label
        class_weight = settings.class_weight
        if not class_weight and not shards.schema.weight:
            return cls()
        if class_weight and not label.is_one_class:
            raise SettingError(_KEY, f"a {label.task} label has no classes; weigh its rows with `label.weight`")

        totals = {split: _totals(shards, split) for split in ("train", "validation") if shards.rows[split]}
        factors = _balanced(totals["train"]) if class_weight == "balanced" else _named(class_weight or {}, label)
        means = {split: float(total @ factors) / shards.rows[split] for split, total in totals.items()}
        for split, mean in means.items():
            if not mean > 0:
                raise SettingError(("label", "weight"), f"is 0 in every row of the {split} split")
        return cls(classes=tuple(factors) if class_weight else (), means=means)


def _balanced(totals: NDArray[np.float64]) -> NDArray[np.float64]:
    """The factors that give each class the total weight of the heaviest. A class with no rows gets 1."""
    heaviest = totals.max()
    return heaviest / np.where(totals, totals, heaviest)


def _named(weights: dict[str, float], label: Label) -> NDArray[np.float64]:
    for name in weights:
        if name not in label.classes:
            raise SettingError((*_KEY, name), unknown("class", name, label.classes))
    return np.array([weights.get(name, 1.0) for name in label.classes] if label.is_one_class else [1.0])


def _totals(shards: Shards, split: str) -> NDArray[np.float64]:
    """The sum of the rows' own weights in each class. Any other label counts as one class."""
    schema = shards.schema
    totals = np.zeros(len(schema.label.classes) if schema.label.is_one_class else 1)
    for block in shards.blocks(split, _ROWS_AT_ONCE):
        labels = block.rows[schema.label.column]
        classes = labels if schema.label.is_one_class else np.zeros(len(labels), int)
        weights = block.rows[schema.weight] if schema.weight else None
        totals += np.bincount(classes, weights, minlength=len(totals))
    return totals

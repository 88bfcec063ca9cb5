"""What a network is built from. The trainer and the export build it alike, so only weights need storing."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from shardline.compute import usercode
from shardline.errors import SettingError
from shardline.features.inputs import tensor_names
from shardline.features.schema import Field, Label
from shardline.shards.loading import Shards
from shardline.shards.rows import Rows
from shardline.spec.train import TrainSettings

KEY = ("train", "model")


@dataclass(frozen=True)
class ModelSpec:
    """What a model's function is given.

    The model takes a dict with a tensor of shape `[batch, *feature.shape]` under each feature's name. It returns
    `[batch, outputs]`: a logit per class, or a regression label in standard deviations from its mean.
    """

    features: tuple[Field, ...]
    """Each has `name`, `dtype`, `shape`, `width`, and for ids, which run from 0, `size` and `padding`."""
    label: Label
    sample: Rows
    """Some rows of the train split, by feature name."""
    _lowest: tuple[int, ...]

    @classmethod
    def of(cls, shards: Shards) -> "ModelSpec":
        schema, sample = shards.schema, shards.sample()
        names = tensor_names(field.name for field in schema.features)
        features = tuple(_from_zero(field, names[field.name]) for field in schema.features)
        rows = {names[field.name]: sample[field.name] - field.lowest for field in schema.features}
        return cls(features, schema.label, rows, tuple(field.lowest for field in schema.features))

    def named(self, features: Sequence[Any]) -> dict[str, Any]:
        """The model's input, from the shards' features in order."""
        return {
            field.name: values - lowest if lowest else values
            for field, lowest, values in zip(self.features, self._lowest, features, strict=True)
        }

    @property
    def outputs(self) -> int:
        return len(self.label.classes) or 1


def _from_zero(field: Field, name: str) -> Field:
    """tensorflow-transform gives -1 for an unknown value, which no embedding takes."""
    moved = {key: value - field.lowest for key in ("size", "padding") if (value := getattr(field, key)) is not None}
    return field.model_copy(update={"name": name, "lowest": 0, **moved})


class Recipe(BaseModel, frozen=True):
    settings: TrainSettings
    code: str | None = None
    """The text of the user's module."""

    def build(self, spec: ModelSpec, mlp: Callable[[ModelSpec, TrainSettings], Any], kind: type[Any]) -> Any:
        settings = self.settings
        if not settings.module:
            return mlp(spec, settings)
        function = usercode.load(settings.module, self.code or "", settings.model.rpartition(":")[2], KEY)
        try:
            with self.blaming():
                model = function(spec, **settings.options)
        except TypeError as error:  # Any from inside the function has become a SettingError.
            raise SettingError(KEY, f"{error}; it is called with a ModelSpec, then `train.options` by name") from None
        if not isinstance(model, kind):
            raise SettingError(
                KEY,
                f"{settings.model} returned a {type(model).__name__}; with `framework: {settings.framework}` it must "
                f"return a {'torch.nn.Module' if settings.framework == 'torch' else 'keras.Model'}",
            )
        return model

    def blaming(self) -> AbstractContextManager[None]:
        return usercode.blaming(self.settings.module, KEY) if self.settings.module else nullcontext()

    def check(self, spec: ModelSpec, score: Callable[[Rows], NDArray[Any]]) -> None:
        """Try the untrained model on a few rows, so that a mistake in it is told before any training."""
        rows = {name: values[np.arange(7) % len(values)] for name, values in spec.sample.items()}
        try:
            with self.blaming():
                scores = score(rows)
        except (TypeError, ValueError, KeyError, AttributeError, RuntimeError) as error:
            names = ", ".join(rows)
            raise SettingError(KEY, f"the model must take a dict of {names}, and return a tensor: {error}") from None
        shapes: list[tuple[int, ...]] = [(7, spec.outputs), *([(7, 1), (7,)] if spec.outputs <= 2 else [])]
        if scores.shape not in shapes:
            raise SettingError(KEY, f"for 7 rows the model returns the shape {scores.shape}, not {shapes[0]}")
        if scores.size > 7 and (scores > 0).all() and np.allclose(scores.sum(axis=1), 1, atol=1e-2):
            raise SettingError(KEY, "the model returns probabilities; it must return logits, so remove its softmax")

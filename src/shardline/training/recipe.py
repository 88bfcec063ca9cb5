"""What a model is built from. The trainer and the export build it alike, so only weights need storing."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from shardline.compute import usercode
from shardline.errors import SettingError
from shardline.features.schema import Field, Label
from shardline.shards.loading import Shards
from shardline.shards.rows import Rows
from shardline.spec.train import TrainSettings
from shardline.tensors.inputs import tensor_names
from shardline.training.matrix import Matrix
from shardline.training.scaling import Scaling

KEY = ("train", "model")
_KINDS = {"tensorflow": "keras.Model", "torch": "torch.nn.Module", "sklearn": "scikit-learn estimator"}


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
    sample: Rows
    """Some rows of the train split, by feature name."""
    _lowest: tuple[int, ...]

    @classmethod
    def of(cls, shards: Shards) -> "ModelSpec":
        schema, sample = shards.schema, shards.sample()
        names = tensor_names(field.name for field in schema.inputs)
        features = tuple(_from_zero(field, names[field.name]) for field in schema.inputs)
        rows = {names[field.name]: sample[field.name] - field.lowest for field in schema.inputs}
        return cls(features, schema.label, rows, tuple(field.lowest for field in schema.inputs))

    def named(self, features: Sequence[Any]) -> dict[str, Any]:
        """The model's input, from the shards' features in order."""
        return {
            field.name: values - lowest if lowest else values
            for field, lowest, values in zip(self.features, self._lowest, features, strict=True)
        }

    def in_order(self, named: Mapping[str, Any]) -> list[Any]:
        """The reverse of `named`."""
        pairs = zip(self.features, self._lowest, strict=True)
        return [named[field.name] + lowest if lowest else named[field.name] for field, lowest in pairs]

    @property
    def outputs(self) -> int:
        return len(self.label.classes) or 1


def _from_zero(field: Field, name: str) -> Field:
    """tensorflow-transform gives -1 for an unknown value, which no embedding takes."""
    moved = {key: value - field.lowest for key in ("size", "padding") if (value := getattr(field, key)) is not None}
    return field.model_copy(update={"name": name, "lowest": 0, **moved})


class Recipe(BaseModel, frozen=True):
    format_version: int = 1
    settings: TrainSettings
    code: str | None = None
    """The text of the user's module."""

    scaling: Scaling | None = None
    """For a built-in network. It is kept, because a warm start must read numbers as the earlier network did."""
    matrix: Matrix | None = None
    """For trees and estimators."""

    def build(self, spec: ModelSpec, kind: type[Any]) -> Any:
        settings = self.settings
        if not settings.module:
            prefix = "torch" if settings.framework == "torch" else "keras"
            scaling = self.scaling or Scaling.of(spec.features, spec.sample, settings)
            return import_module(f"shardline.training.networks.{prefix}_{settings.model}").build(
                spec, settings, scaling
            )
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
                f"return a {_KINDS[settings.framework]}, and `framework` may be any of {', '.join(_KINDS)}",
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
        if scores.shape not in shapes and not (scores.ndim == 3 and scores.shape[::2] == shapes[0]):
            raise SettingError(KEY, f"for 7 rows the model returns the shape {scores.shape}, not {shapes[0]}")
        if scores.size > 7 and (scores > 0).all() and np.allclose(scores.sum(axis=-1), 1, atol=1e-2):
            raise SettingError(KEY, "the model returns probabilities; it must return logits, so remove its softmax")

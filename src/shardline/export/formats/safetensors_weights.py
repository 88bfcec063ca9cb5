"""A model's weights as safetensors: PyTorch's state dict, or Keras's weights numbered in order."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from shardline.export.base import ExportFormat
from shardline.lazy import np
from shardline.models.offers import NamedWeights

if TYPE_CHECKING:
    from shardline.features.plan import Plan
    from shardline.tensors.backends.arrow import Array


class Safetensors(ExportFormat):
    name = "safetensors"
    path = "model.safetensors"
    needs = NamedWeights

    def write(self, predictor: NamedWeights, plan: Plan, path: Path) -> None:
        from safetensors.numpy import save_file

        weights = predictor.named_weights()
        save_file({name: np.require(values, requirements="C") for name, values in weights.items()}, path)

    def score(self, path: Path, blank: NamedWeights, features: list[Array]) -> Array:
        from safetensors.numpy import load_file

        blank.restore(dict(sorted(load_file(path).items())))
        return blank.predict(features)

"""A Keras model's weights in HDF5, for `load_weights`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from shardline.export.base import ExportFormat
from shardline.models.offers import KerasModel

if TYPE_CHECKING:
    from shardline.features.plan import Plan
    from shardline.tensors.backends.arrow import Array


class H5Weights(ExportFormat):
    name = "h5"
    path = "model.weights.h5"
    needs = KerasModel
    libraries = ("tensorflow",)

    def write(self, predictor: KerasModel, plan: Plan, path: Path) -> None:
        predictor.model.save_weights(path)

    def score(self, path: Path, blank: KerasModel, features: list[Array]) -> Array:
        blank.model.load_weights(path)
        return blank.predict(features)

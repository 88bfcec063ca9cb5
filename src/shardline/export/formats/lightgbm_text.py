"""The trees in LightGBM's own text format."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from shardline.export.base import ExportFormat
from shardline.models.offers import LightGbmBooster
from shardline.spec.demands import Demand

if TYPE_CHECKING:
    from shardline.features.plan import Plan
    from shardline.tensors.backends.arrow import Array


class LightGbmText(ExportFormat):
    name = "lightgbm"
    path = "model.lightgbm.txt"
    needs = LightGbmBooster
    libraries = ("lightgbm",)
    fails = frozenset({Demand.SEVERAL_TARGETS})  # A file holds one booster.
    refused_ops: ClassVar[Mapping[str, str]] = {"text": "it holds only the trees, and not the weights of the words"}

    def write(self, predictor: LightGbmBooster, plan: Plan, path: Path) -> None:
        predictor.model.save_model(path)

    def score(self, path: Path, blank: LightGbmBooster, features: list[Array]) -> Array:
        import lightgbm

        blank.model = lightgbm.Booster(model_file=path)
        return blank.predict(features)

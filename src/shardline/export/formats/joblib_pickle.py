"""The estimator as joblib writes it. That is a pickle, so only the check of the file just written ever loads one."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from shardline.export.base import ExportFormat
from shardline.models.offers import SklearnEstimator

if TYPE_CHECKING:
    from shardline.features.plan import Plan
    from shardline.tensors.backends.arrow import Array


class Joblib(ExportFormat):
    name = "joblib"
    path = "model.joblib"
    needs = SklearnEstimator
    libraries = ("sklearn",)

    def write(self, predictor: SklearnEstimator, plan: Plan, path: Path) -> None:
        import joblib

        joblib.dump(predictor.model, path)

    def score(self, path: Path, blank: SklearnEstimator, features: list[Array]) -> Array:
        import joblib

        blank.model = joblib.load(path)
        return blank.predict(features)

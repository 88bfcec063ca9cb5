"""A SavedModel with the features inside."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from shardline.export.base import ExportFormat, Scorer
from shardline.models.offers import TensorFlowFunction

if TYPE_CHECKING:
    from shardline.features.plan import Plan


class SavedModel(ExportFormat):
    name = "savedmodel"
    path = "saved_model"
    needs = TensorFlowFunction
    takes_raw_rows = True
    libraries = ("tensorflow",)

    def write(self, predictor: TensorFlowFunction, plan: Plan, path: Path) -> None:
        from shardline.export.formats.saved_model import runtime

        runtime.write(predictor, plan, path)

    def load(self, path: Path) -> Scorer:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")  # This may be the user's own process.
        from shardline.export.formats.saved_model import runtime

        return runtime.load(path)

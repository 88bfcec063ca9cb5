"""What an export format is written against. Its entry point belongs to the group `shardline.export_formats`.

Its `needs` is one of the interfaces here, or another subclass of `Predictor` that some family offers.
"""

from typing import TYPE_CHECKING

from shardline.export.base import ExportFormat
from shardline.models.offers import (
    KerasModel,
    LightGbmBooster,
    NamedWeights,
    OnnxGraph,
    Predictor,
    SklearnEstimator,
    TensorFlowFunction,
    TorchModule,
)

if TYPE_CHECKING:
    # These need the data libraries, so they serve annotations alone. Import them under TYPE_CHECKING too.
    from shardline.features.plan import Plan as Plan

__all__ = [
    "ExportFormat",
    "KerasModel",
    "LightGbmBooster",
    "NamedWeights",
    "OnnxGraph",
    "Predictor",
    "SklearnEstimator",
    "TensorFlowFunction",
    "TorchModule",
]

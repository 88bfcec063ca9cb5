"""What an export format is written against. Its entry point belongs to the group `shardline.export_formats`.

Its `needs` is one of the interfaces here, or another subclass of `Predictor` that some family offers.
"""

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

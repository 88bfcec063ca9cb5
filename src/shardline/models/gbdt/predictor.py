"""Trained trees, as the exports see them."""

from functools import cached_property
from typing import Any

from shardline.models.gbdt import boosting
from shardline.models.gbdt.forest import Forest
from shardline.models.matrix.family import MatrixPredictor
from shardline.models.offers import LightGbmBooster, Stored, TensorFlowFunction
from shardline.tensors.backends.arrow import Array


class TreePredictor(MatrixPredictor, TensorFlowFunction, LightGbmBooster):
    def load(self, stored: Stored) -> None:
        self.model = boosting.load(stored)

    def scores(self, values: Array) -> Array:
        return boosting.scores(self.model, values, self.spec.label)

    def add_onnx_scores(self, builder: Any, values: str) -> str:
        from shardline.models.gbdt import forest_onnx

        return forest_onnx.scores(builder, self._forest, values, self.spec.label)

    def in_tensorflow(self, *features: Any) -> Any:
        from shardline.models.gbdt import forest_tensorflow

        return forest_tensorflow.scores(self._forest, self.matrix, self.spec.label, features)

    @cached_property
    def _forest(self) -> Forest:
        return Forest.parse(self.model.model_to_string(), self.spec.label)

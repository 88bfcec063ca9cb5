"""LightGBM's trees, as a `Network`."""

from functools import cached_property
from typing import Any

from shardline.export.networks import forest_onnx
from shardline.export.networks.forest import Forest
from shardline.export.networks.matrix_network import MatrixNetwork
from shardline.tensors.backends.arrow import Array
from shardline.tensors.backends.onnx import Builder, Name
from shardline.training import gbdt
from shardline.training.trained import Stored


class TreeNetwork(MatrixNetwork):
    variables: list[Any] = []

    def load(self, train: Stored) -> None:
        self.model = gbdt.load(train)

    def predict(self, features: list[Array]) -> Array:
        return gbdt.scores(self.model, self.inputs(features), self._label)

    def __call__(self, *features: Any) -> Any:
        from shardline.export.networks import forest_tensorflow

        return forest_tensorflow.scores(self._forest, self._matrix, self._label, features)

    def _onnx_scores(self, builder: Builder, matrix: Name) -> Name:
        return forest_onnx.scores(builder, self._forest, matrix, self._label)

    @cached_property
    def _forest(self) -> Forest:
        return Forest.parse(self.model.model_to_string(), self._label)

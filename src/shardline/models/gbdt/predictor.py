"""Trained trees, as the exports see them."""

from functools import cached_property
from typing import Any

import lightgbm

from shardline.models.gbdt import boosting
from shardline.models.gbdt.forest import Forest
from shardline.models.matrix.family import MatrixPredictor
from shardline.models.offers import LightGbmBooster, Stored, TensorFlowFunction
from shardline.tensors.backends.arrow import Array


class TreePredictor(MatrixPredictor, TensorFlowFunction, LightGbmBooster):
    """`model` is the booster, or the list of them for a label that needs several."""

    def load(self, stored: Stored) -> None:
        boosters = boosting.load_all(stored, self.spec.label)
        self.model = boosters if len(boosters) > 1 else boosters[0]

    @property
    def boosters(self) -> list[lightgbm.Booster]:
        return self.model if isinstance(self.model, list) else [self.model]

    def scores(self, values: Array) -> Array:
        return boosting.scores(self.boosters, values, self.spec.label)

    def add_onnx_scores(self, builder: Any, values: str) -> str:
        from shardline.models.gbdt import forest_onnx

        return forest_onnx.scores(builder, self._forest, values)

    def in_tensorflow(self, *features: Any) -> Any:
        from shardline.models.gbdt import forest_tensorflow
        from shardline.models.matrix import in_tensorflow

        return forest_tensorflow.scores(self._forest, in_tensorflow.fill(self.matrix, features))

    @cached_property
    def _forest(self) -> Forest:
        return Forest.parse([booster.model_to_string() for booster in self.boosters], self.spec.label)

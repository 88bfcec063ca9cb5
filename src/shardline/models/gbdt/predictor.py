"""Trained trees, as the exports see them."""

from functools import cached_property
from typing import Any

import lightgbm

from shardline.models.gbdt import boosting
from shardline.models.gbdt.forest import Forest
from shardline.models.gbdt.text_start import TextStart
from shardline.models.matrix import in_scalars
from shardline.models.matrix.family import MatrixPredictor
from shardline.models.offers import LightGbmBooster, ScalarFormula, Stored, TensorFlowFunction
from shardline.tensors import expr
from shardline.tensors.backends.arrow import Array


class TreePredictor(MatrixPredictor, TensorFlowFunction, LightGbmBooster, ScalarFormula):
    """`model` is the booster, or the list of them for a label that needs several."""

    def load(self, stored: Stored) -> None:
        boosters = boosting.load_all(stored, self.spec.label)
        self.model = boosters if len(boosters) > 1 else boosters[0]

    @property
    def boosters(self) -> list[lightgbm.Booster]:
        return self.model if isinstance(self.model, list) else [self.model]

    def scores(self, values: Array) -> Array:
        return boosting.scores(self.boosters, values, self.spec.label, start=self.text_start.logits(values))

    def add_onnx_scores(self, builder: Any, values: str) -> str:
        from shardline.models.gbdt import forest_onnx

        if not self.text_start:
            return forest_onnx.scores(builder, self._forest, values)
        (start,) = builder.build([expr.to_float32(self.text_start.expression(values))])
        total = builder.add(start, forest_onnx.sum_of_trees(builder, self._forest, values))
        return self._forest.link.in_onnx(builder, total)

    def in_tensorflow(self, *features: Any) -> Any:
        from shardline.models.gbdt import forest_tensorflow
        from shardline.models.matrix import in_tensorflow
        from shardline.tensors.backends.tensorflow import Features

        values = in_tensorflow.fill(self.matrix, features)
        if not self.text_start:
            return forest_tensorflow.scores(self._forest, values)
        (start,) = Features([self.text_start.expression("matrix")])({"matrix": values})
        return self._forest.link.in_tensorflow(start + forest_tensorflow.sum_of_trees(self._forest, values))

    def scalar_scores(self, features: list[list[expr.Expr]]) -> list[expr.Expr]:
        columns = tuple(in_scalars.fill(self.matrix, features))
        forest = self._forest
        totals = [
            expr.Expr("sum_of_trees", columns, {"forest": forest, "output": output}) for output in range(forest.outputs)
        ]
        return forest.link.in_scalars(totals)

    @cached_property
    def text_start(self) -> TextStart:
        return TextStart(self.matrix, self.spec.label)

    @cached_property
    def _forest(self) -> Forest:
        return Forest.parse([booster.model_to_string() for booster in self.boosters], self.spec.label)

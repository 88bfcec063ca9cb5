"""A scikit-learn estimator, as a `Network`."""

from typing import Any

import skl2onnx
from skl2onnx.common.data_types import FloatTensorType

from shardline.errors import SettingError
from shardline.export.networks.matrix_network import MatrixNetwork
from shardline.tensors.backends.arrow import Array
from shardline.tensors.backends.onnx import OPSETS, Builder, Name
from shardline.training import estimator
from shardline.training.recipe import KEY, ModelSpec, Recipe
from shardline.training.trained import Stored


class EstimatorNetwork(MatrixNetwork):
    def __init__(self, recipe: Recipe, spec: ModelSpec) -> None:
        super().__init__(recipe, spec)
        # This runs the user's module, which defines its classes and registers its converters.
        self.model = estimator.build(recipe, spec)

    def load(self, train: Stored) -> None:
        self.model = estimator.load(train, like=self.model)

    def predict(self, features: list[Array]) -> Array:
        return estimator.scores(self.model, self.inputs(features), self._label)

    def _onnx_scores(self, builder: Builder, matrix: Name) -> Name:
        label = self._label
        if label.classes:
            *_, found = builder.splice(self._graph(self.model, {"zipmap": False}), "estimator", [matrix])
            places = builder.tensor(estimator.class_places(self.model, label))
            return builder.node("MatMul", builder.cast(found, "float32"), places)
        regressor, offset = estimator.centred(self.model)
        found, *_ = builder.splice(self._graph(regressor, None), "estimator", [matrix])
        values = builder.cast(builder.node("Reshape", found, builder.tensor([-1, 1])), "float64")
        return builder.divide(builder.add(values, builder.constant(offset - label.mean)), builder.constant(label.std))

    def _graph(self, model: Any, options: dict[str, bool] | None) -> Any:
        inputs = [("feature_0", FloatTensorType([None, len(self._matrix.names)]))]
        opsets = {opset.domain: opset.version for opset in OPSETS}
        try:
            return skl2onnx.convert_sklearn(model, initial_types=inputs, options=options, target_opset=opsets).graph
        except (RuntimeError, ValueError, TypeError, NameError, AttributeError) as error:
            cause = str(error).strip().splitlines()[0][:300]
            raise SettingError(KEY, f"skl2onnx cannot convert the {type(model).__name__}: {cause}") from None

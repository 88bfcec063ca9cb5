"""What a network is in either framework."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

from shardline.errors import SettingError
from shardline.models.offers import NamedWeights, NeuralNetwork, PlainLayers, ScalarFormula, Stored

if TYPE_CHECKING:
    from onnx import GraphProto

    from shardline.models.layer_graph import LayerGraph
    from shardline.models.networks.weights import LayerWeights
    from shardline.shards.rows import Rows
    from shardline.tensors.backends.arrow import Array
    from shardline.tensors.expr import Expr


class Network(NeuralNetwork, NamedWeights, PlainLayers, ScalarFormula):
    graph_of_weights: Callable[[LayerWeights], LayerGraph] | None = None
    """Set by a family that offers `PlainLayers`."""

    @abstractmethod
    def layer_weights(self) -> LayerWeights:
        """Only for a built-in network."""

    def to_layer_graph(self) -> LayerGraph:
        assert self.graph_of_weights
        return self.graph_of_weights(self.layer_weights())

    def to_onnx(self, opset: int) -> GraphProto:
        from shardline.models.layer_graph import in_onnx

        if self.graph_of_weights is None:
            return self.convert_to_onnx(opset)
        try:
            layers = self.to_layer_graph()
        except SettingError:  # A plug-in's task may make its scores with an operation that only the frameworks have.
            return self.convert_to_onnx(opset)
        return in_onnx.to_onnx(layers, self.spec)

    @abstractmethod
    def convert_to_onnx(self, opset: int) -> GraphProto:
        """`to_onnx` by the framework's converter, for layers that Shardline does not know."""

    def scalar_scores(self, features: list[list[Expr]]) -> list[Expr]:
        """Only for `linear`."""
        from shardline.models.layer_graph import in_scalars

        return in_scalars.scores(self.to_layer_graph(), features)

    @abstractmethod
    def call_model(self, rows: Rows) -> Array:
        """What `model` itself returns for its named inputs, in whatever shape."""

    def load(self, stored: Stored) -> None:
        from shardline.training.npz import WEIGHTS, unpack

        self.restore(unpack(stored.read(WEIGHTS)))

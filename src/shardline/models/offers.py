"""A trained model as the exports see it, and the interfaces that it may offer to them.

An export format names the one interface that it needs, and a family lists those that its models have. So neither
knows of the other. A plug-in may define an interface of its own, as another subclass of `Predictor`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Protocol

from shardline.lazy import np

if TYPE_CHECKING:
    from onnx import GraphProto

    from shardline.models.layer_graph import LayerGraph
    from shardline.shards.loading import Shards
    from shardline.tensors.backends.arrow import Array
    from shardline.tensors.expr import Expr
    from shardline.training.model_spec import ModelSpec

_ROWS_AT_ONCE = 1024


class Stored(Protocol):
    """The files of a trained model: a train artifact, or a `Fit` that is not written yet."""

    def read(self, path: str) -> bytes: ...


class Predictor(ABC):
    """The part of a model that follows the features, on the CPU. Its methods take the shards' features in order."""

    spec: ModelSpec
    model: Any
    """The library's own object, which `load_trained` hands to the user."""

    @abstractmethod
    def load(self, stored: Stored) -> None:
        """Take what training has learnt."""

    @abstractmethod
    def inputs(self, features: list[Array]) -> Any:
        """What `model` takes."""

    @abstractmethod
    def predict(self, features: list[Array]) -> Array:
        """The scores: probabilities, or the label in standard deviations from its mean as [rows, 1]."""

    def validation_scores(self, shards: Shards) -> Array:
        """The scores of the validation split's rows in the shards' order, from a model that has not learnt them."""
        batches = shards.batches("validation", _ROWS_AT_ONCE)
        fields = shards.schema.inputs
        return np.concatenate([self.predict([rows[field.name] for field in fields]) for rows in batches])


class OnnxGraph(Predictor):
    @abstractmethod
    def to_onnx(self, opset: int) -> GraphProto:
        """A graph of `predict`, whose inputs are feature_0, feature_1, ..."""


class TensorFlowFunction(Predictor):
    @abstractmethod
    def in_tensorflow(self, *features: Any) -> Any:
        """`predict`, on tensors."""

    def tensorflow_variables(self) -> list[Any]:
        """Those that `in_tensorflow` reads."""
        return []


class NamedWeights(Predictor):
    """All that it has learnt is in some arrays."""

    @abstractmethod
    def named_weights(self) -> dict[str, Array]:
        """Under names that sort in the order which `restore` needs, if it needs one."""

    @abstractmethod
    def restore(self, weights: dict[str, Array]) -> None:
        """The reverse of `named_weights`."""


class ScalarFormula(Predictor):
    """Its scores can be written out number by number, for the formats that have no tensors."""

    @abstractmethod
    def scalar_scores(self, features: list[list[Expr]]) -> list[Expr]:
        """`predict` for one row, in the primitives of `tensors.scalars`. Each feature comes as a flat list."""


class NeuralNetwork(OnnxGraph):
    """Its graph is a network's layers, and holds no trees."""


class PlainLayers(Predictor):
    """A network whose layers Shardline knows."""

    @abstractmethod
    def to_layer_graph(self) -> LayerGraph:
        """`predict` as simple steps, whose inputs are the features by name."""


class KerasModel(TensorFlowFunction):
    """`model` is a `keras.Model`, and `inputs` gives a dict of arrays."""


class TorchModule(Predictor):
    """`model` is a `torch.nn.Module`, and `inputs` gives a dict of tensors."""

    @abstractmethod
    def to_torch_program(self) -> Any:
        """`predict` as an `ExportedProgram` that takes what `inputs` gives."""


class LightGbmBooster(Predictor):
    """`model` is a `lightgbm.Booster`."""


class SklearnEstimator(Predictor):
    """`model` is a scikit-learn estimator."""

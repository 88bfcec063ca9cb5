"""A trained model of any library, as the exports and the parity check see it: the part that follows the features."""

from pkgutil import resolve_name
from typing import Any, Protocol

from shardline.errors import import_extra
from shardline.tensors.backends.arrow import Array
from shardline.training.checkpoint import Arrays
from shardline.training.recipe import ModelSpec, Recipe
from shardline.training.trained import Stored

_KINDS = {
    "tensorflow": "keras_network:KerasNetwork",
    "torch": "torch_network:TorchNetwork",
    "lightgbm": "tree_network:TreeNetwork",
    "sklearn": "estimator_network:EstimatorNetwork",
}
EXTRAS = {"torch": ("onnxscript", "torch"), "sklearn": ("skl2onnx", "sklearn")}
"""A module that a library's models need, and the extra that installs it."""


class Network(Protocol):
    """Built again from its recipe, to compute on the CPU."""

    model: Any
    """The library's own object."""

    def load(self, train: Stored) -> None:
        """Take what training has learnt."""

    def inputs(self, features: list[Array]) -> Any:
        """What `model` takes, from the shards' features in order."""

    def predict(self, features: list[Array]) -> Array:
        """From the features in order to probabilities, or to the label in standard deviations as [batch, 1]."""

    def to_onnx(self, opset: int) -> Any:
        """A graph of `predict`, whose inputs are feature_0, feature_1, ..."""


class InTensorFlow(Network, Protocol):
    variables: list[Any]

    def __call__(self, *features: Any) -> Any:
        """`predict`, on tensors."""


class Weighted(Network, Protocol):
    def named_weights(self) -> Arrays:
        """Under names that sort in the order which `restore` needs, if it needs one."""

    def restore(self, weights: Arrays) -> None: ...


def blank(recipe: Recipe, spec: ModelSpec) -> Network:
    library = recipe.settings.library
    if extra := EXTRAS.get(library):
        import_extra(extra[0], f"`train.framework: {library}`", extra[1])
    return resolve_name(f"{__name__}.{_KINDS[library]}")(recipe, spec)

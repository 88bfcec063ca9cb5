"""The trained network, as the exports and the parity check see it. Runs in a process of its own."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

from shardline import progress
from shardline.errors import SettingError, import_extra
from shardline.export.formats import FORMATS
from shardline.features.backends.arrow import Array
from shardline.features.plan import Plan
from shardline.shards.loading import Shards
from shardline.store.artifact import Artifact
from shardline.training import trained
from shardline.training.recipe import ModelSpec


class Network(Protocol):
    """Built again from its recipe, in float32 on the CPU, and given the best epoch's weights."""

    variables: list[Any]

    def __call__(self, *features: Any) -> Any:
        """From the features in order to probabilities, or to the label in standard deviations as [batch, 1]."""

    def predict(self, features: list[Array]) -> Array:
        """`__call__`, on NumPy arrays."""

    def to_onnx(self, opset: int) -> Any:
        """A graph of `__call__`, whose inputs are feature_0, feature_1, ..."""


def export(transform: Artifact, train: Artifact, formats: Sequence[str], folder: Path, features: list[Array]) -> Array:
    """Write each format into `folder`. Returns what the trainer's own model gives for `features`."""
    plan, (recipe, weights) = Plan.of(transform), trained.load(train)
    if recipe.settings.framework == "torch":
        if any(FORMATS[name].tensorflow for name in formats):
            raise SettingError(("export",), f"{train.uri} holds a PyTorch model, which exports to onnx alone")
        import_extra("onnxscript", "exporting a PyTorch model", "torch")
        kind = import_module("shardline.export.torch_network").TorchNetwork
    else:
        kind = import_module("shardline.export.keras_network").KerasNetwork
    network: Network = kind(recipe, ModelSpec.of(Shards(transform)), weights)
    with recipe.blaming():
        for name in formats:
            progress.update(f"writing {name}")
            import_module(FORMATS[name].writer).write(plan, network, folder / FORMATS[name].path)
        return network.predict(features)

"""A PyTorch model as the trainer and the exports use it."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from shardline.errors import SettingError
from shardline.models.networks.network import Network
from shardline.models.networks.torch_backend.weights import read_weights
from shardline.models.networks.weights import LayerWeights
from shardline.models.offers import TorchModule
from shardline.shards.rows import Rows
from shardline.tasks.backends.torch import TorchOps
from shardline.tasks.base import task_of
from shardline.tensors.backends.arrow import Array
from shardline.training.model_spec import ModelSpec
from shardline.training.npz import Arrays
from shardline.training.recipe import MODEL_KEY

# The exporters take a dimension of 0 or 1 for a constant.
_EXAMPLE_ROWS = 3


class Logits(nn.Module):
    """From the features in order to [batch, outputs], or to [batch, members, outputs]."""

    def __init__(self, model: nn.Module, spec: ModelSpec) -> None:
        super().__init__()
        self.model = model
        self._named = spec.named
        self._outputs = spec.outputs

    def forward(self, *features: Tensor) -> Tensor:
        logits = self.model(self._named(features)).float()
        if logits.ndim == 1:
            logits = logits[:, None]
        if logits.shape[-1] == 1 and self._outputs == 2:  # The positive class's logit alone.
            return torch.cat([torch.zeros_like(logits), logits], -1)
        return logits


class _Scores(nn.Module):
    """From the features in order to what `Predictor.predict` gives."""

    def __init__(self, logits: Logits, spec: ModelSpec) -> None:
        super().__init__()
        self.network = logits
        self._activate = task_of(spec.label).activate
        self._ops = TorchOps()

    def forward(self, *features: Tensor) -> Tensor:
        scores = self._activate(self._ops, self.network(*features))
        is_ensemble = scores.ndim == 3
        return scores.mean(1) if is_ensemble else scores


class _ScoresByName(nn.Module):
    def __init__(self, scores: _Scores, spec: ModelSpec) -> None:
        super().__init__()
        self.network = scores
        self._in_order = spec.in_order

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        return self.network(*self._in_order(features))


class TorchNetwork(Network, TorchModule):
    def __init__(self, make_model: Callable[[], nn.Module], spec: ModelSpec, seed: int) -> None:
        random.seed(seed)
        np.random.seed(seed)
        torch.manual_seed(seed)
        self.model = make_model()
        self.spec = spec
        self.logits = Logits(self.model, spec)
        self._scores = _Scores(self.logits, spec).eval()

    def call_model(self, rows: Rows) -> Array:
        with torch.no_grad():
            return self.model(tensors_of(rows)).float().numpy()

    def inputs(self, features: list[Array]) -> dict[str, Tensor]:
        return tensors_of(self.spec.named(features))

    def predict(self, features: list[Array]) -> Array:
        with torch.no_grad():
            return self._scores(*map(torch.tensor, features)).numpy()

    def named_weights(self) -> Arrays:
        return values_of(self.model.state_dict())

    def layer_weights(self) -> LayerWeights:
        return read_weights(self.model, self.spec)

    def restore(self, weights: Arrays) -> None:
        self.model.load_state_dict(tensors_of(weights))

    def to_torch_program(self) -> Any:
        example = self.inputs(self._example())
        batch = torch.export.Dim("batch")
        shapes = {name: {0: batch} for name in example}
        return torch.export.export(_ScoresByName(self._scores, self.spec), (example,), dynamic_shapes=(shapes,))

    def convert_to_onnx(self, opset: int) -> Any:
        example = tuple(map(torch.tensor, self._example()))
        batch = torch.export.Dim("batch")
        try:
            program = torch.onnx.export(
                self._scores,
                example,
                input_names=[f"feature_{index}" for index in range(len(example))],
                opset_version=opset,
                dynamic_shapes=(tuple({0: batch} for _ in example),),
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).strip().splitlines()[0]
            raise SettingError(MODEL_KEY, f"PyTorch cannot export the model to ONNX: {cause}") from None
        assert program
        needed_opset = program.model.opset_imports[""]
        if needed_opset != opset:  # The exporter only warns.
            raise SettingError(MODEL_KEY, f"the model needs ONNX opset {needed_opset}, and exports use {opset}")
        return program.model_proto.graph

    def _example(self) -> list[Array]:
        return [np.zeros((_EXAMPLE_ROWS, *field.shape), field.dtype) for field in self.spec.features]


def values_of(tensors: dict[str, Tensor]) -> Arrays:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}


def tensors_of(arrays: Arrays) -> dict[str, Tensor]:
    return {name: torch.tensor(values) for name, values in arrays.items()}

"""A PyTorch model, as a `Network`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from shardline.errors import SettingError
from shardline.tensors.backends.arrow import Array
from shardline.training import trained
from shardline.training.checkpoint import Arrays
from shardline.training.recipe import KEY, ModelSpec, Recipe
from shardline.training.torch_model import TorchModel, tensors_of, values_of
from shardline.training.trained import Stored


class TorchNetwork(nn.Module):
    def __init__(self, recipe: Recipe, spec: ModelSpec) -> None:
        super().__init__()
        self.network, self._regression = TorchModel(recipe, spec), spec.label.task == "regression"
        self._named, self.in_order = spec.named, spec.in_order
        # The exporter takes a dimension of 0 or 1 for a constant.
        self.example = [np.zeros((3, *field.shape), field.dtype) for field in spec.features]
        self.eval()

    @property
    def model(self) -> nn.Module:
        return self.network.model

    def load(self, train: Stored) -> None:
        self.restore(trained.weights(train))

    def restore(self, weights: Arrays) -> None:
        self.model.load_state_dict(tensors_of(weights))

    def named_weights(self) -> Arrays:
        return values_of(self.model.state_dict())

    def forward(self, *features: Tensor) -> Tensor:
        scores = self.network(*features)
        scores = scores if self._regression else scores.softmax(-1)
        return scores.mean(1) if scores.ndim == 3 else scores

    def inputs(self, features: list[Array]) -> dict[str, Tensor]:
        return tensors_of(self._named(features))

    def predict(self, features: list[Array]) -> Array:
        with torch.no_grad():
            return self(*map(torch.tensor, features)).numpy()

    def to_onnx(self, opset: int) -> Any:
        example, batch = tuple(map(torch.tensor, self.example)), torch.export.Dim("batch")
        try:
            program = torch.onnx.export(
                self,
                example,
                input_names=[f"feature_{index}" for index in range(len(example))],
                opset_version=opset,
                dynamic_shapes=(tuple({0: batch} for _ in example),),
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).strip().splitlines()[0]
            raise SettingError(KEY, f"PyTorch cannot export the model to ONNX: {cause}") from None
        assert program
        model = program.model_proto
        if (found := program.model.opset_imports[""]) != opset:  # The exporter only warns.
            raise SettingError(KEY, f"the model needs ONNX opset {found}, and exports use {opset}")
        return model.graph

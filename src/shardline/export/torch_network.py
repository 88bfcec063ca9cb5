"""A trained PyTorch model, as a `Network`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from shardline.errors import SettingError
from shardline.features.backends.arrow import Array
from shardline.training.checkpoint import Arrays
from shardline.training.recipe import KEY, ModelSpec, Recipe
from shardline.training.torch_model import TorchModel, tensors_of


class TorchNetwork(nn.Module):
    def __init__(self, recipe: Recipe, spec: ModelSpec, weights: Arrays) -> None:
        super().__init__()
        self.network, self._regression = TorchModel(recipe, spec), spec.label.task == "regression"
        self.network.model.load_state_dict(tensors_of(weights))
        # The exporter takes a dimension of 0 or 1 for a constant.
        self._example = [np.zeros((3, *field.shape), field.dtype) for field in spec.features]
        self.eval()

    def forward(self, *features: Tensor) -> Tensor:
        scores = self.network(*features)
        return scores if self._regression else scores.softmax(1)

    def predict(self, features: list[Array]) -> Array:
        with torch.no_grad():
            return self(*map(torch.tensor, features)).numpy()

    def to_onnx(self, opset: int) -> Any:
        example, batch = tuple(map(torch.tensor, self._example)), torch.export.Dim("batch")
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

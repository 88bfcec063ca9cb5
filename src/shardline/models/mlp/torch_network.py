"""`mlp` in PyTorch."""

import torch
from torch import Tensor, nn

from shardline.models.networks.scaling import Scaling
from shardline.models.networks.settings import LayerSettings
from shardline.models.networks.torch_backend import parts
from shardline.training.model_spec import ModelSpec


class MlpModule(nn.Module):
    def __init__(self, spec: ModelSpec, scaling: Scaling, settings: LayerSettings) -> None:
        super().__init__()
        self.embeddings = parts.Embeddings(spec)
        self.numbers = parts.Numbers(spec, scaling)
        widths = [self.embeddings.width + self.numbers.width, *settings.hidden]
        self.layers = parts.hidden_layers(widths, nn.SiLU, settings.dropout)
        self.layers.append(parts.dense(widths[-1], spec.outputs))

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        inputs = self.embeddings(features)
        if self.numbers.width:
            inputs.append(self.numbers.squashed(self.numbers(features)))
        return self.layers(torch.cat(inputs, 1))

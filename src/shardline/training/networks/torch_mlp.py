"""A multilayer perceptron with an embedding for each category."""

import torch
from torch import Tensor, nn

from shardline.spec.train import TrainSettings
from shardline.training.networks import torch_parts as parts
from shardline.training.recipe import ModelSpec
from shardline.training.scaling import Scaling


class Mlp(nn.Module):
    def __init__(self, spec: ModelSpec, settings: TrainSettings, scaling: Scaling) -> None:
        super().__init__()
        self.embeddings, self.numbers = parts.Embeddings(spec), parts.Numbers(spec, scaling)
        widths = [self.embeddings.width + self.numbers.width, *settings.hidden]
        self.layers = parts.hidden_layers(widths, nn.SiLU, settings.dropout)
        self.layers.append(parts.dense(widths[-1], spec.outputs))

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        inputs = self.embeddings(features)
        if self.numbers.width:
            inputs.append(self.numbers.squashed(self.numbers(features)))
        return self.layers(torch.cat(inputs, 1))


build = Mlp

"""TabM-mini with piecewise-linear embeddings, as in `keras_tabm`."""

import torch
from torch import Tensor, nn

from shardline.spec.train import TrainSettings
from shardline.training.networks import layout
from shardline.training.networks import torch_parts as parts
from shardline.training.recipe import ModelSpec
from shardline.training.scaling import Scaling


class TabM(nn.Module):
    def __init__(self, spec: ModelSpec, settings: TrainSettings, scaling: Scaling) -> None:
        super().__init__()
        self.embeddings = parts.Embeddings(spec)
        self.pieces = _PiecewiseLinear(spec, scaling, settings.seed) if scaling.centre else None
        self.adapter = nn.Parameter(torch.tensor(layout.first_adapter(spec, scaling, settings.members, settings.seed)))
        widths = [self.adapter.shape[1], *settings.hidden]
        self.layers, bound = parts.hidden_layers(widths, nn.ReLU, settings.dropout), widths[-1] ** -0.5
        self.heads = _Separate(torch.empty(settings.members, widths[-1], spec.outputs).uniform_(-bound, bound))

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        inputs = self.embeddings(features)
        if self.pieces:
            inputs.append(self.pieces(features))
        return self.heads(self.layers(torch.cat(inputs, 1)[:, None] * self.adapter))


class _PiecewiseLinear(nn.Module):
    start: Tensor
    slope: Tensor

    def __init__(self, spec: ModelSpec, scaling: Scaling, seed: int) -> None:
        super().__init__()
        self.numbers = parts.Numbers(spec, scaling)
        self.linear = _Separate(torch.tensor(layout.first_number_embeddings(scaling, seed)))
        for name, values in zip(("start", "slope"), scaling.pieces(), strict=True):
            self.register_buffer(name, torch.tensor(values), persistent=False)

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        numbers = self.numbers(features)
        pieces = ((numbers[..., None] - self.start) * self.slope).clamp(0, 1)
        return self.linear(torch.cat([self.numbers.squashed(numbers)[..., None], pieces], 2)).flatten(1)


class _Separate(nn.Module):
    """Several linear layers side by side, from [batch, layers, inputs] to [batch, layers, outputs]."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(weight), nn.Parameter(torch.zeros_like(weight[:, 0]))

    def forward(self, values: Tensor) -> Tensor:
        return (values.transpose(0, 1) @ self.weight).transpose(0, 1) + self.bias


build = TabM

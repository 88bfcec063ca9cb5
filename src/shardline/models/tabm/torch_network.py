"""`tabm` in PyTorch."""

import torch
from torch import Tensor, nn

from shardline.models.networks.scaling import Scaling
from shardline.models.networks.torch_backend import parts
from shardline.models.tabm import initial_weights
from shardline.models.tabm.settings import TabMSettings
from shardline.training.model_spec import ModelSpec


class TabMModule(nn.Module):
    def __init__(self, spec: ModelSpec, scaling: Scaling, settings: TabMSettings, seed: int) -> None:
        super().__init__()
        self.embeddings = parts.Embeddings(spec)
        self.pieces = _PiecewiseLinear(spec, scaling, seed) if scaling.centre else None
        self.adapter = nn.Parameter(torch.tensor(initial_weights.adapter(spec, scaling, settings.members, seed)))
        widths = [self.adapter.shape[1], *settings.hidden]
        self.layers = parts.hidden_layers(widths, nn.ReLU, settings.dropout)
        bound = widths[-1] ** -0.5
        self.heads = _ParallelLinear(torch.empty(settings.members, widths[-1], spec.outputs).uniform_(-bound, bound))

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        inputs = self.embeddings(features)
        if self.pieces:
            inputs.append(self.pieces(features))
        by_member = torch.cat(inputs, 1)[:, None] * self.adapter
        return self.heads(self.layers(by_member))


class _PiecewiseLinear(nn.Module):
    """Each number's embedding, side by side."""

    start: Tensor
    slope: Tensor

    def __init__(self, spec: ModelSpec, scaling: Scaling, seed: int) -> None:
        super().__init__()
        self.numbers = parts.Numbers(spec, scaling)
        self.linear = _ParallelLinear(torch.tensor(initial_weights.number_embeddings(scaling, seed)))
        start, slope = scaling.pieces()
        self.register_buffer("start", torch.tensor(start), persistent=False)
        self.register_buffer("slope", torch.tensor(slope), persistent=False)

    def forward(self, features: dict[str, Tensor]) -> Tensor:
        numbers = self.numbers(features)
        pieces = ((numbers[..., None] - self.start) * self.slope).clamp(0, 1)
        encoded = torch.cat([self.numbers.squashed(numbers)[..., None], pieces], 2)
        return self.linear(encoded).flatten(1)


class _ParallelLinear(nn.Module):
    """Several linear layers side by side, from [batch, layers, inputs] to [batch, layers, outputs]."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight)
        self.bias = nn.Parameter(torch.zeros_like(weight[:, 0]))

    def forward(self, values: Tensor) -> Tensor:
        return (values.transpose(0, 1) @ self.weight).transpose(0, 1) + self.bias

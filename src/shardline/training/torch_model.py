"""A PyTorch model as the trainer and the export both use it."""

import random

import numpy as np
import torch
from torch import Tensor, nn

from shardline.training.checkpoint import Arrays
from shardline.training.recipe import ModelSpec, Recipe


class TorchModel(nn.Module):
    def __init__(self, recipe: Recipe, spec: ModelSpec) -> None:
        super().__init__()
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(recipe.settings.seed)
        self._named, self._outputs = spec.named, spec.outputs
        self.model = recipe.build(spec, nn.Module)
        self.eval()
        if recipe.settings.module:  # Which also makes the weights of lazy layers.
            with torch.no_grad():
                recipe.check(spec, lambda rows: self.model(tensors_of(rows)).float().numpy())

    def forward(self, *features: Tensor) -> Tensor:
        """From the features in order to [batch, outputs], or to [batch, members, outputs]."""
        scores = self.model(self._named(features)).float()
        scores = scores[:, None] if scores.ndim == 1 else scores
        if scores.shape[-1] == 1 and self._outputs == 2:  # The positive class's logit alone.
            return torch.cat([torch.zeros_like(scores), scores], -1)
        return scores

    def pooled(self, scores: Tensor) -> Tensor:
        """An ensemble's scores as those of one model: the mean value, or logits of the mean probabilities."""
        if scores.ndim == 2:
            return scores
        return scores.mean(1) if self._outputs == 1 else scores.log_softmax(2).logsumexp(1)


def values_of(tensors: dict[str, Tensor]) -> Arrays:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}


def tensors_of(arrays: Arrays) -> dict[str, Tensor]:
    return {name: torch.tensor(values) for name, values in arrays.items()}

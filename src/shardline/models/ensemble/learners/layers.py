"""Dense layers with ReLU and dropout, and AdamW, in NumPy.

A step takes about a millisecond, so a framework's overhead and start would take most of a short budget.
scikit-learn's perceptron has no dropout and no falling rate.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from shardline.tensors.backends.arrow import Array

Layer = tuple[Array, Array]
"""Weights as `[inputs, outputs]`, and a bias."""

_MOMENTUM = 0.9
_SQUARES_MOMENTUM = 0.99
_EPSILON = 1e-7
# Added to each gradient. A dead unit's moments would otherwise decay into subnormal numbers, which are very slow.
_LEAST_GRADIENT = 1e-15
# Dropout takes its masks from a stock of this many rows, since drawing each anew costs as much as the layer does.
_MASKS = 2048


class Layers:
    """All weights lie in one float32 array, so that an update is a few calls."""

    def __init__(self, sizes: Sequence[int], dropout: float, random: np.random.Generator) -> None:
        self._sizes = sizes
        self._random = random
        count = sum((inputs + 1) * outputs for inputs, outputs in itertools.pairwise(sizes))
        self.weights = np.zeros(count, np.float32)
        self._gradient = np.zeros_like(self.weights)
        self._moment = np.zeros_like(self.weights)
        self._squares = np.zeros_like(self.weights)
        self.layers = self._views(self.weights)
        self._layer_gradients = self._views(self._gradient)
        for weights, _ in self.layers:
            weights[:] = random.uniform(-1, 1, weights.shape) / np.sqrt(len(weights))

        self._kept_scale = 1 / (1 - dropout)
        is_kept = random.random((_MASKS, max(sizes[1:]))) >= dropout
        self._masks = (is_kept * self._kept_scale).astype(np.float32)

    def forward(self, inputs: Array, training: bool = False) -> list[Array]:
        """The inputs, then the output of each layer."""
        activations = [inputs]
        for weights, bias in self.layers[:-1]:
            hidden = activations[-1] @ weights
            hidden += bias
            np.maximum(hidden, 0, out=hidden)
            if training:
                start = self._random.integers(_MASKS - len(hidden))
                hidden *= self._masks[start : start + len(hidden), : len(bias)]
            activations.append(hidden)
        weights, bias = self.layers[-1]
        return [*activations, activations[-1] @ weights + bias]

    def backward(self, activations: Sequence[Array], output_gradient: Array) -> Array:
        """The gradient of all weights, from a `forward` in training and the loss's gradient at its output."""
        gradient = output_gradient
        for index in reversed(range(len(self.layers))):
            of_weights, of_bias = self._layer_gradients[index]
            np.matmul(activations[index].T, gradient, out=of_weights)
            np.sum(gradient, axis=0, out=of_bias)
            if index > 0:
                weights, _ = self.layers[index]
                gradient = gradient @ weights.T
                gradient *= activations[index] > 0
                gradient *= self._kept_scale
        return self._gradient

    def update(self, gradient: Array, rate: float, weight_decay: float) -> None:
        """One step of AdamW. The rate's warm-up stands in for the correction of the moments' bias."""
        gradient += _LEAST_GRADIENT
        self._moment *= _MOMENTUM
        self._moment += (1 - _MOMENTUM) * gradient
        self._squares *= _SQUARES_MOMENTUM
        self._squares += (1 - _SQUARES_MOMENTUM) * np.square(gradient)
        self.weights *= 1 - rate * weight_decay
        self.weights -= rate * self._moment / (np.sqrt(self._squares) + _EPSILON)

    def _views(self, flat: Array) -> list[Layer]:
        layers = []
        start = 0
        for inputs, outputs in itertools.pairwise(self._sizes):
            end = start + (inputs + 1) * outputs
            block = flat[start:end].reshape(inputs + 1, outputs)
            layers.append((block[:-1], block[-1]))
            start = end
        return layers

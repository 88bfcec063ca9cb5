"""Greedy selection, and the perceptron's arithmetic."""

import math

import numpy as np
import pytest

from shardline.models.ensemble import blend
from shardline.models.ensemble.learners.layers import Layers

TRUTH, *ERRORS = np.random.default_rng(0).normal(size=(5, 20_000))


def squared_error(scores):
    return float(np.mean((scores - TRUTH) ** 2))


def test_independent_errors_are_weighed_by_their_inverse_variance():
    scores = {4: TRUTH + ERRORS[0], 7: TRUTH + math.sqrt(3) * ERRORS[1]}
    chosen = blend.select(scores, squared_error)
    assert chosen.weights == pytest.approx({4: 0.75, 7: 0.25}, abs=0.02)
    assert chosen.loss == pytest.approx(squared_error(chosen.weights[4] * scores[4] + chosen.weights[7] * scores[7]))


def test_a_member_must_gain_more_than_its_penalty():
    scores = {0: TRUTH + ERRORS[0], 1: TRUTH + 3 * ERRORS[1]}  # The second lowers the loss by a tenth.
    assert set(blend.select(scores, squared_error, lambda members: 0.05 * len(members)).weights) == {0, 1}
    assert set(blend.select(scores, squared_error, lambda members: 0.2 * len(members)).weights) == {0}


def test_trials_that_may_not_stand_together_do_not():
    scores = {number: TRUTH + errors for number, errors in enumerate(ERRORS)}
    chosen = blend.select(scores, squared_error, lambda members: math.inf if len(members) > 2 else 0)
    assert list(chosen.weights.values()) == pytest.approx([0.5, 0.5], abs=0.05)


@pytest.mark.parametrize("dropout", [0, 0.3])
def test_the_gradient_is_that_of_finite_differences(dropout):
    inputs = np.random.default_rng(1).normal(size=(16, 5))

    def at(shift):
        """Half the sum of the squared outputs, and its gradient. The seed gives each call the same masks."""
        network = Layers([5, 8, 8, 2], dropout, np.random.default_rng(0))
        network.weights += 0.05 + shift  # No unit then lies at ReLU's corner.
        activations = network.forward(inputs, training=True)
        return np.sum(activations[-1] ** 2) / 2, network.backward(activations, activations[-1])

    _, gradient = at(0)
    steps = 1e-3 * np.eye(len(gradient), dtype=np.float32)
    differences = [(at(step)[0] - at(-step)[0]) / 2e-3 for step in steps]
    assert np.median(np.abs(differences - gradient)) < 1e-4 < np.median(np.abs(gradient))
    assert np.corrcoef(differences, gradient)[0, 1] > 0.9999

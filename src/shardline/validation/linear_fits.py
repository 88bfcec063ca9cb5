"""Small linear models for the search for formulas. Importing scikit-learn would take longer than the whole search."""

import numpy as np

from shardline.tensors.backends.arrow import Array

_NEWTON_STEPS = 25


def standardised(terms: Array, rows: Array | slice) -> Array:
    """The columns with mean 0 and deviation 1 over `rows`, and a last column of ones."""
    means = np.ma.masked_invalid(terms[rows]).mean(axis=0).filled(0)
    centred = terms - means
    # Scaled down first, so that no square overflows.
    largest = np.nan_to_num(np.abs(centred[rows])).max(axis=0)
    scaled = centred / np.where(largest > 0, largest, 1)
    deviations = np.nan_to_num(scaled[rows]).std(axis=0)
    return np.column_stack([scaled / np.where(deviations > 0, deviations, 1), np.ones(len(terms))])


def least_squares_weights(terms: Array, target: Array) -> Array:
    return np.linalg.lstsq(terms, target - target.mean(), rcond=1e-10)[0]


def logistic_weights(terms: Array, target: Array) -> Array:
    """By Newton's method with no penalty, so that it ends between classes that can be separated."""
    is_positive = target == target.max()
    weights = np.zeros(terms.shape[1])
    for _ in range(_NEWTON_STEPS):
        probabilities = (1 + np.tanh(terms @ weights / 2)) / 2  # The sigmoid, in a form that cannot overflow.
        if ((probabilities > 0.5) == is_positive).all():
            break
        gradient = terms.T @ (is_positive - probabilities)
        curvature = (terms.T * (probabilities * (1 - probabilities))) @ terms
        weights += np.linalg.lstsq(curvature, gradient, rcond=1e-14)[0]
    return weights

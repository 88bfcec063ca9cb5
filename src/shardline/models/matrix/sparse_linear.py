"""A regularised linear model on sparse columns, with each row's scores out of fold.

For classes it adds up a linear support vector machine and naive Bayes, scaled so that the sum is a logit. That is
about as quick for a hundred classes as logistic regression is for a few, and the two err on different rows. For any
other label it is ridge regression.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import optimize, sparse, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC

from shardline.models.matrix.table import Table
from shardline.tensors.backends.arrow import Array

Learner = Callable[[sparse.csr_array, Table], Array]
"""Fits weights as `[columns of the input, scores]`. The bias is fitted later, out of fold."""

# Each from the strongest penalty to the weakest.
_SVM_COSTS = (0.1, 0.3, 1.0, 3.0)
_RIDGE_PENALTIES = (30.0, 10.0, 3.0, 1.0, 0.3)
_SVM_TOLERANCE = 0.1  # liblinear's own default.
_BAYES_SMOOTHING = 0.1
# Keeps the scales and the bias finite where the rows are few, or the classes are wholly apart.
_BLEND_PENALTY = 0.01
_MOST_CELLS_BLENDED = 1_000_000


@dataclass(frozen=True)
class SparseLinear:
    """The lists have an entry for each block of columns. The scores are the sum of the blocks', and the bias."""

    weights: list[Array]
    """Fitted on all rows."""
    held_out: list[Array]
    """Each row's scores, by weights that were fitted on the other folds."""
    bias: Array

    @classmethod
    def fit(cls, blocks: Sequence[sparse.csr_array], table: Table, folds: Array, seed: int) -> "SparseLinear":
        learners = _best_learners(_Fold(blocks, table, folds == folds.max()), seed)
        held_out = np.zeros((len(learners), len(blocks), len(table), _score_count(table)), np.float32)
        for number in np.unique(folds):
            fold = _Fold(blocks, table, folds == number)
            held_out[:, :, folds == number] = [fold.scores(learner) for learner in learners]

        values = sparse.hstack(blocks, format="csr")
        blend = _Blend.fit(held_out.sum(axis=1), table)
        weights = blend.of(np.array([learner(values, table) for learner in learners]))
        scores = blend.of(held_out)
        bias = blend.bias
        if table.label.is_one_class and len(bias) == 2:
            weights = np.diff(weights)
            scores = np.diff(scores)
            bias = np.diff(bias)
        return cls(_by_block(weights, blocks), list(scores), bias)


class _Fold:
    """Some rows that are held out, and the others."""

    def __init__(self, blocks: Sequence[sparse.csr_array], table: Table, is_held_out: Array) -> None:
        self.learnt = table[~is_held_out]
        self.held_out = table[is_held_out]
        self._learnt_values = sparse.hstack([block[~is_held_out] for block in blocks], format="csr")
        self._held_out_blocks = [_as_if_new(block[is_held_out], block[~is_held_out]) for block in blocks]

    def scores(self, learner: Learner) -> Array:
        """Of the held-out rows, as `[blocks, rows, scores]`."""
        blocks = self._held_out_blocks
        weights = _by_block(learner(self._learnt_values, self.learnt), blocks)
        return np.array([block @ own for block, own in zip(blocks, weights, strict=True)])


def _as_if_new(rows: sparse.csr_array, learnt: sparse.csr_array) -> sparse.csr_array:
    """The rows without the columns that `learnt` lacks, and with their norms as before.

    A new row's unknown terms have no weight and take none of its norm, and scores out of fold must be like its scores.
    """
    known = sparse.csr_array(rows * (learnt.sum(axis=0) > 0))
    squares = known.power(2).sum(axis=1)
    ratios = np.divide(rows.power(2).sum(axis=1), squares, out=np.zeros_like(squares), where=squares > 0)
    return sparse.csr_array(known * np.sqrt(ratios)[:, None])


def _by_block(weights: Array, blocks: Sequence[sparse.csr_array]) -> list[Array]:
    return np.split(weights, np.cumsum([block.shape[1] for block in blocks])[:-1])


@dataclass(frozen=True)
class _Blend:
    """A scale for each learner, and a bias for each score."""

    scales: Array
    bias: Array
    loss: float

    @classmethod
    def fit(cls, scores: Array, table: Table) -> "_Blend":
        """On held-out scores, as `[learners, rows, scores]`."""
        if not table.label.is_one_class:
            errors = _targets(table) - scores.sum(axis=0)
            bias = _weights(table) @ errors / (_weights(table).sum() or 1)
            return cls(np.ones(len(scores)), bias, float(_weights(table) @ np.square(errors - bias).sum(axis=1)))

        learners, rows, classes = scores.shape
        sample = slice(0, rows, 1 + rows * classes // _MOST_CELLS_BLENDED)
        start = np.append(np.ones(learners), np.zeros(classes))
        bounds = [(0, None)] * learners + [(None, None)] * classes
        arguments = (scores[:, sample], table.labels[sample], _weights(table)[sample])
        best = optimize.minimize(_log_loss, start, arguments, "L-BFGS-B", jac=True, bounds=bounds, tol=1e-6)
        return cls(best.x[:learners], best.x[learners:], best.fun)

    def of(self, by_learner: Array) -> Array:
        return np.tensordot(self.scales, by_learner, 1)


def _log_loss(parameters: Array, scores: Array, labels: Array, weights: Array) -> tuple[float, Array]:
    """The penalised loss of the scales and then the bias, and its gradient."""
    scales, bias = np.split(parameters, [len(scores)])
    log_probabilities = special.log_softmax(np.tensordot(scales, scores, 1) + bias, axis=1)
    true_cells = (np.arange(len(labels)), labels)
    errors = np.exp(log_probabilities)
    errors[true_cells] -= 1
    errors *= weights[:, None]
    loss = -weights @ log_probabilities[true_cells] + _BLEND_PENALTY * (parameters @ parameters) / 2
    gradient = np.append(np.tensordot(scores, errors, 2), errors.sum(axis=0)) + _BLEND_PENALTY * parameters
    return float(loss), gradient


def _best_learners(fold: _Fold, seed: int) -> list[Learner]:
    """With the penalty that does best on this fold."""
    fixed: list[Learner] = []
    choices: list[Learner] = [partial(_ridge, penalty) for penalty in _RIDGE_PENALTIES]
    if fold.learnt.label.is_one_class:
        fixed = [_naive_bayes]
        choices = [partial(_svm, cost, seed) for cost in _SVM_COSTS]
    fixed_scores = [fold.scores(learner).sum(axis=0) for learner in fixed]
    losses = []
    for choice in choices:
        scores = np.array([fold.scores(choice).sum(axis=0), *fixed_scores])
        losses.append(_Blend.fit(scores, fold.held_out).loss)
    return [choices[int(np.argmin(losses))], *fixed]


def _svm(cost: float, seed: int, values: sparse.csr_array, table: Table) -> Array:
    weights = np.zeros((values.shape[1], _score_count(table)))
    weighted = np.flatnonzero(_weights(table))  # liblinear loses a class whose rows all weigh 0.
    if len(np.unique(table.labels[weighted])) < 2:
        return weights
    model = LinearSVC(C=cost, dual=True, tol=_SVM_TOLERANCE, random_state=seed % 2**32)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The folds judge the weights as they are.
        warnings.filterwarnings("ignore", "The number of unique classes")
        model.fit(values[weighted], table.labels[weighted], _weights(table)[weighted])
    is_binary = len(model.classes_) == 2
    weights[:, model.classes_] = model.coef_.T * ([-1, 1] if is_binary else 1)
    return weights


def _naive_bayes(values: sparse.csr_array, table: Table) -> Array:
    """How much likelier each column is in each class than in the others, as a logarithm.

    The classes are given equal totals. Otherwise the smoothing would make every rare column speak for the small ones.
    """
    classes = np.arange(_score_count(table))
    totals = np.bincount(table.labels, _weights(table) * values.sum(axis=1), len(classes))
    if not totals.any():
        return np.zeros((values.shape[1], len(classes)))
    balance = np.divide(totals.mean(), totals, out=np.zeros_like(totals), where=totals > 0)
    model = MultinomialNB(alpha=_BAYES_SMOOTHING, fit_prior=False)
    model.partial_fit(values, table.labels, classes, _weights(table) * balance[table.labels])
    weights: Array = (model.feature_log_prob_ - model.feature_log_prob_.mean(axis=0)).T
    return weights


def _ridge(penalty: float, values: sparse.csr_array, table: Table) -> Array:
    if not _weights(table).any():
        return np.zeros((values.shape[1], _score_count(table)))
    model = Ridge(penalty, solver="sparse_cg", tol=1e-3).fit(values, _targets(table), _weights(table))
    weights: Array = model.coef_.reshape(-1, values.shape[1]).T
    return weights


def _targets(table: Table) -> Array:
    targets = table.targets().astype(np.float64)
    return targets if targets.ndim > 1 else targets[:, None]


def _score_count(table: Table) -> int:
    return int(_targets(table[:0]).shape[1])


def _weights(table: Table) -> Array:
    return np.ones(len(table)) if table.weights is None else table.weights.astype(np.float64)

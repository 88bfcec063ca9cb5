"""Shapley values of a row's columns, from a model's answers to mixtures of that row and background rows.

The `shap` package would add 190 MB of Numba and LLVM to the images, and draws its orders from one stream for a whole
batch, so that a row's result would depend on its place there.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shardline.tensors.backends.arrow import Array

_SEED = 0
_ALWAYS_EXACT_COLUMNS = 6

Evaluate = Callable[[Array, Array], Array]
"""Gives the model's answer to each mixture, from the `background` and `own` of some mixtures."""


@dataclass(frozen=True)
class Mixtures:
    """The mixtures to score for a row, and how its contributions follow from them. Every row has the same.

    A step leads from one mixture to another that differs only in taking one more column from the row. A column's
    contribution is the weighted mean of the change that its steps make. So it is exactly 0 if none makes any.
    """

    background: Array
    """For each mixture, the place of its background row."""
    own: Array
    """As [mixtures, columns]: whether the value is the row's own, or else the background row's."""
    before: Array
    """As [columns, steps]: the mixture at which each step starts."""
    after: Array
    """As [columns, steps]: the mixture at which each step ends."""
    weights: Array
    """As [columns, steps]. A column's add up to 1."""
    is_exact: bool

    @classmethod
    def of(cls, columns: int, background_rows: int, orders: int) -> "Mixtures":
        """All of them if that costs little, or else those on `orders` walks to each background row and back."""
        if columns <= _ALWAYS_EXACT_COLUMNS or 2**columns <= 2 * orders * (columns + 1):
            return _all_subsets(columns, background_rows)
        return _random_orders(columns, background_rows, orders)

    def __len__(self) -> int:
        return len(self.background)

    def contributions(self, differs: Array, evaluate: Evaluate) -> Array:
        """One row's, by column. `differs` says where it is unlike the background, as [background rows, columns].

        Mixtures that are equal, because the row shares a value with the background, are scored once.
        """
        own = self.own & differs[self.background]
        distinct, places = _distinct(self.background, own)
        answers = evaluate(self.background[distinct], own[distinct])[places]
        changes = answers[self.after] - answers[self.before]
        contributions: Array = (changes * self.weights).sum(axis=1)
        return contributions


def _all_subsets(columns: int, background_rows: int) -> Mixtures:
    """Shapley's formula. A subset's number has a bit for each column."""
    subsets = np.arange(2**columns)
    bits = 2 ** np.arange(columns)
    own = (subsets[:, None] & bits) > 0
    without = np.array([subsets[~own[:, column]] for column in range(columns)])
    subsets_of_size = np.array([math.comb(columns - 1, size) for size in range(columns)])
    weights = 1 / (columns * subsets_of_size[own.sum(axis=1)[without]])
    before = np.hstack([without + row * len(subsets) for row in range(background_rows)])
    return Mixtures(
        background=np.repeat(np.arange(background_rows), len(subsets)),
        own=np.tile(own, (background_rows, 1)),
        before=before,
        after=before + bits[:, None],
        weights=np.tile(weights, background_rows) / background_rows,
        is_exact=True,
    )


def _random_orders(columns: int, background_rows: int, orders: int) -> Mixtures:
    """Walks from a background row to the row, a column at a time.

    Each order is also walked in reverse, which makes the result exact for interactions of up to two columns.
    """
    random = np.random.default_rng(_SEED)
    forward = random.permuted(np.tile(np.arange(columns), (orders * background_rows, 1)), axis=1)
    turns = np.vstack([forward, columns - 1 - forward])  # As [walks, columns]: when each column is taken.
    walks = np.arange(len(turns))
    stops = np.arange(columns + 1)
    own = turns[:, None, :] < stops[:, None]
    before = turns.T + walks * len(stops)
    return Mixtures(
        background=np.repeat(walks % background_rows, len(stops)),
        own=own.reshape(-1, columns),
        before=before,
        after=before + 1,
        weights=np.full(before.shape, 1 / len(walks)),
        is_exact=False,
    )


def _distinct(background: Array, own: Array) -> tuple[Array, Array]:
    """The places of the distinct mixtures, and for each mixture the place of its equal among those."""
    keys = np.hstack([background.astype(np.uint32)[:, None].view(np.uint8), np.packbits(own, axis=1)])
    as_scalars = keys.view(f"V{keys.shape[1]}").ravel()
    _, distinct, places = np.unique(as_scalars, return_index=True, return_inverse=True)
    return distinct, places

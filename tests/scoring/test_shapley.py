"""Shapley values of plain functions, beside the definition: the mean change over every order of the columns."""

from itertools import permutations

import numpy as np
import pytest

from shardline.scoring.shapley import Mixtures


def by_definition(function, row, background):
    orders = np.array(list(permutations(range(len(row)))))
    totals = np.zeros(len(row))
    for other in background:
        mixed = np.tile(other, (len(orders), 1))
        for columns in orders.T:
            before = function(mixed)
            mixed[np.arange(len(orders)), columns] = row[columns]
            np.add.at(totals, columns, function(mixed) - before)
    return totals / len(orders) / len(background)


def explain(function, row, background, orders=1):
    def evaluate(places, own):
        return function(np.where(own, row, background[places]))

    return Mixtures.of(len(row), len(background), orders).contributions(background != row, evaluate)


def tangled(rows):
    """It ignores the first column, unless that is the only one."""
    used = rows[:, -max(1, rows.shape[1] - 1) :]
    return np.tanh(used.sum(axis=1)) + used.max(axis=1) * used[:, 0]


def drawn(columns, background_rows=8):
    """Whole numbers, so that the row shares some values with the background."""
    rows = np.random.default_rng(columns).integers(-2, 3, (background_rows + 1, columns)).astype(float)
    return rows[0], rows[1:]


@pytest.mark.parametrize(("columns", "orders"), [(1, 1), (2, 1), (6, 1), (7, 8)])
def test_few_columns_are_exact(columns, orders):
    row, background = drawn(columns)
    assert Mixtures.of(columns, len(background), orders).is_exact
    expected = by_definition(tangled, row, background)
    np.testing.assert_allclose(explain(tangled, row, background, orders), expected, atol=1e-10)


def test_sampling_is_exact_for_interactions_of_two_columns():
    row, background = drawn(7)
    weights = np.random.default_rng(0).normal(size=(7, 7))

    def quadratic(rows):
        return ((rows @ weights) * rows).sum(axis=1)

    assert not Mixtures.of(7, len(background), 1).is_exact
    expected = by_definition(quadratic, row, background)
    np.testing.assert_allclose(explain(quadratic, row, background), expected, atol=1e-10)


def test_sampling_adds_up_gives_an_ignored_column_nothing_and_gains_from_effort():
    row, background = drawn(12, background_rows=32)
    exact = explain(tangled, row, background, orders=200)
    errors = []
    for orders in (1, 64):
        sampled = explain(tangled, row, background, orders)
        assert sampled[0] == 0
        assert sampled.sum() == pytest.approx(tangled(row[None])[0] - tangled(background).mean(), abs=1e-12)
        errors.append(np.abs(sampled - exact).sum() / np.abs(exact).sum())
    assert 0 < errors[1] < errors[0] / 3
    assert errors[0] < 0.2

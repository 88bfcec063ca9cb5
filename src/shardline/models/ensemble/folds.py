"""Cutting rows into folds that keep apart what the pipeline's split keeps apart."""

import numpy as np

from shardline.errors import SettingError
from shardline.models.matrix.table import Table
from shardline.tensors.backends.arrow import Array
from shardline.wording import counted

_KEY = ("train", "folds")


def assign_folds(table: Table, folds: int, seed: int) -> Array:
    """Each row's fold, from 0. A unit's rows share one, and each fold has a unit that has some weight.

    A unit is a key or a group if the rows have any, else a moment if they have times, else a row. With times, each fold
    is a stretch of time. Otherwise units are dealt out at random, and each class evenly.
    """
    keys, unit_name = _unit_keys(table)
    _, first_rows, unit_of_row = np.unique(keys, return_index=True, return_inverse=True)
    sizes = np.bincount(unit_of_row, None if table.weights is None else table.weights > 0)
    weighted = np.flatnonzero(sizes)
    if len(weighted) < folds:
        problem = f"the train and validation splits have {counted(len(weighted), unit_name)}, too few for {folds} folds"
        raise SettingError(_KEY, f"{problem}; use the model `gbdt`")

    fold_of_unit = np.arange(len(sizes)) % folds
    if table.times is not None:
        order = weighted[np.argsort(table.times[first_rows[weighted]], kind="stable")]
        fold_of_unit[order] = _stretches(sizes[order], folds)
    else:
        order = np.random.default_rng(seed).permutation(weighted)
        if table.label.is_one_class:
            order = order[np.argsort(table.labels[first_rows[order]], kind="stable")]
        fold_of_unit[order] = np.arange(len(order)) % folds
    fold_of_row: Array = fold_of_unit[unit_of_row]
    return fold_of_row


def has_keys_or_times(table: Table) -> bool:
    """Whether those decide the folds."""
    return table.groups is not None or table.times is not None


def _unit_keys(table: Table) -> tuple[Array, str]:
    """A number that the rows of a unit share, and what a unit is called."""
    if table.kept_together is not None:
        return table.kept_together, "distinct key"
    if table.times is not None:
        return table.times, "distinct time"
    return np.arange(len(table)), "row"


def _stretches(sizes: Array, folds: int) -> Array:
    """The fold of each of some units in order, so that the folds have about as many rows."""
    rows_through = np.cumsum(sizes)
    starts = [0]
    for fold in range(1, folds):
        even = int(np.searchsorted(rows_through, rows_through[-1] * fold / folds, side="right"))
        latest = len(sizes) - (folds - fold)  # Each later fold needs a unit too.
        starts.append(min(max(even, starts[-1] + 1), latest))
    return np.searchsorted(starts, np.arange(len(sizes)), side="right") - 1

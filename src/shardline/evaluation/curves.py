"""What the report draws of the predictions, as plain data of bounded size."""

from typing import Any

import numpy as np
from sklearn import metrics

from shardline.features.schema import Label
from shardline.tensors.backends.arrow import Array

_POINTS, _GROUPS, _MOST_CLASSES = 200, 10, 12


def curves(label: Label, truth: Array, predicted: Array) -> dict[str, Any]:
    if label.task == "regression":
        drawn = np.random.default_rng(0).permutation(len(truth))[: 3 * _POINTS]
        residuals = np.column_stack([predicted[drawn], (truth - predicted)[drawn]])
        return {"calibration": _calibration(predicted, truth), "residuals": residuals.tolist()}
    chosen = predicted.argmax(axis=1)
    if label.task == "multiclass":
        calibration = _calibration(predicted.max(axis=1), chosen == truth)
        return {"calibration": calibration, "confusion": _confusion(label, truth.astype(int), chosen)}
    found = {"calibration": _calibration(predicted[:, 1], truth)}
    if np.ptp(truth):
        roc = np.column_stack(metrics.roc_curve(truth, predicted[:, 1])[:2])
        spaced = np.searchsorted(roc.sum(axis=1), np.linspace(0, 2, _POINTS))
        found["roc"] = roc[np.unique(spaced.clip(max=len(roc) - 1))].tolist()
    return found


def _calibration(predicted: Array, observed: Array) -> Any:
    """The rows in tenths by their prediction. Equal predictions stay together."""
    edges = np.unique(np.quantile(predicted, np.linspace(0, 1, _GROUPS + 1)[1:-1]))
    places = np.unique(np.searchsorted(edges, predicted), return_inverse=True)[1]
    rows = np.bincount(places)
    means = [np.bincount(places, values) / rows for values in (predicted, observed)]
    error = float(np.abs(means[0] - means[1]) @ rows / rows.sum())
    return {"predicted": means[0].tolist(), "observed": means[1].tolist(), "rows": rows.tolist(), "error": error}


def _confusion(label: Label, truth: Array, chosen: Array) -> dict[str, Any]:
    """Among the most common classes."""
    shown = np.sort(np.argsort(-np.bincount(truth, minlength=len(label.classes)), kind="stable")[:_MOST_CLASSES])
    rows = [np.bincount(chosen[truth == one], minlength=len(label.classes))[shown].tolist() for one in shown]
    return {"classes": [label.classes[one] for one in shown], "rows": rows}

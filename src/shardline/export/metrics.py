"""The usual metrics for each task. One that the rows do not define is None."""

import numpy as np
from sklearn import metrics

from shardline.features.backends.arrow import Array
from shardline.features.schema import Label

Metrics = dict[str, float | None]


def constant_prediction(label: Label, rows: int) -> Array:
    """The best that can be done with no features: the train split's mean, or its classes' shares."""
    if label.task == "regression":
        return np.full(rows, label.mean)
    return np.broadcast_to(np.array(label.counts) / sum(label.counts), (rows, len(label.counts)))


def measure(label: Label, truth: Array, predicted: Array) -> Metrics:
    """The first metric is the task's main one."""
    found = _regression(truth, predicted) if label.task == "regression" else _classes(label, truth, predicted)
    return {name: None if value is None else float(value) for name, value in found.items()}


def _regression(truth: Array, value: Array) -> Metrics:
    return {
        "rmse": metrics.root_mean_squared_error(truth, value),
        "mae": metrics.mean_absolute_error(truth, value),
        "r2": metrics.r2_score(truth, value) if np.ptp(truth) else None,
    }


def _classes(label: Label, truth: Array, probabilities: Array) -> Metrics:
    truth, chosen = truth.astype(int), probabilities.argmax(axis=1)
    present, right = np.unique(truth), probabilities[np.arange(len(truth)), truth].astype(float)
    accuracy, log_loss = np.mean(truth == chosen), -np.log(np.maximum(right, 1e-15)).mean()
    ranked = [1] if label.task == "binary" else present
    auc = (
        np.mean([metrics.roc_auc_score(truth == n, probabilities[:, n]) for n in ranked]) if len(present) > 1 else None
    )
    if label.task == "multiclass":
        macro_f1 = metrics.f1_score(truth, chosen, average="macro", zero_division=0)
        return {"accuracy": accuracy, "macro_f1": macro_f1, "auc": auc, "log_loss": log_loss}
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(truth, chosen, average="binary", zero_division=0)
    return {
        "auc": auc,
        "average_precision": metrics.average_precision_score(truth, probabilities[:, 1]) if truth.any() else None,
        "accuracy": accuracy,
        "precision": precision,
        "recall": recall,
        "f1": f1,
        "log_loss": log_loss,
    }

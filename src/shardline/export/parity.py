"""Proof that an export gives what the trainer gives."""

from pathlib import Path

import numpy as np

from shardline.compute import forks, process
from shardline.errors import GateError
from shardline.export.base import Tensors, format_named
from shardline.export.hard_rows import feeds
from shardline.features.plan import Plan
from shardline.store.artifact import Artifact
from shardline.store.details import Parity
from shardline.tasks.base import task_of
from shardline.tasks.decision import Calibrator
from shardline.tasks.label import Label
from shardline.tensors.backends.arrow import Array

TOLERANCE = 1e-5
REAL_ROWS = 1000
# A linear model follows an extreme input far out, where float32 has no digits left. There the difference is relative.
_FAR_OUT = 10
# A sum of many trees near a label of 1e12 is rounded at each step, in the trainer as in the export.
_ROUNDINGS = 64
_MOST_INPUTS_SHOWN = 30


def features(transform: Artifact, tensors: Tensors) -> list[Array]:
    """What the shards would hold for raw rows."""
    return [values for _, values in Plan.of(transform).serving.run(feeds(tensors))]


def check(format: str, folder: Path, tensors: Tensors, expected: Array, label: Label) -> float:
    """Load a format that takes raw rows in a process of its own, and `compare` it."""
    library = forks.shared_library(format_named(format).libraries)
    outputs = process.call(score, format, folder, tensors, library=library)
    return compare(format, as_scores(format, outputs, label), expected, tensors, label)


def score(name: str, folder: Path, tensors: Tensors) -> dict[str, Array]:
    format = format_named(name)
    return format.load(folder / format.path)(tensors)


def as_scores(format: str, outputs: dict[str, Array], label: Label) -> Array:
    task = task_of(label)
    contradiction = task.contradiction(outputs)
    if contradiction:
        raise GateError(f"the {format} export {contradiction}")
    return task.to_scores(outputs[task.predictions_name])


def compare(format: str, scores: Array, expected: Array, tensors: Tensors, label: Label) -> float:
    """Returns the largest difference from the trainer, unless that is too large.

    If the label has a calibration, `scores` must have been through it, and `expected` not.
    """
    if np.shape(scores) != expected.shape:
        raise GateError(
            f"the {format} export gives scores of the shape {np.shape(scores)}, and the trainer {expected.shape}, "
            "so it was not written"
        )
    differences = _differences(scores, expected, label.calibrator)
    by_row = np.nan_to_num(differences, nan=np.inf).max(axis=1)
    limit = TOLERANCE + _ROUNDINGS * np.spacing(abs(label.mean)) / label.std
    largest = float(by_row.max())
    if largest <= limit:
        return largest

    amount = f"{largest:.2g} {task_of(label).scores_unit}".rstrip()
    shown = list(tensors)[:_MOST_INPUTS_SHOWN]
    worst_row = ", ".join(f"{name}={str(tensors[name][by_row.argmax()])!r}" for name in shown)
    raise GateError(
        f"the {format} export differs from the trainer by up to {amount} (limit {limit:.2g}) on "
        f"{(by_row > limit).sum():,} of {len(scores):,} rows, so it was not written. The worst: {worst_row}"
    )


def record(rows: int, differences: dict[str, float]) -> Parity:
    """What the export keeps of the comparison, from each format's largest difference."""
    formats = map(format_named, differences)
    stand_ins = {format.name: format.stand_in for format in formats if format.stand_in}
    return Parity(rows=rows, tolerance=TOLERANCE, largest_difference=differences, stand_ins=stand_ins)


def _differences(scores: Array, expected: Array, calibrator: Calibrator | None) -> Array:
    """In the units of the trainer's scores."""
    if calibrator:
        return np.abs(scores - calibrator(expected)) / _steepness(calibrator, expected)
    size = np.abs(expected)
    return np.abs(scores - expected) / np.where(size > _FAR_OUT, size, 1)


def _steepness(calibrator: Calibrator, scores: Array) -> Array:
    """For each row, how many times the calibration enlarges a rounding of its scores, but at least 1."""
    is_likeliest = np.arange(scores.shape[1]) == scores.argmax(axis=1, keepdims=True)
    nudge = np.where(is_likeliest, TOLERANCE, -TOLERANCE)
    change = np.abs(calibrator(scores + nudge) - calibrator(scores - nudge))
    return np.maximum(change.max(axis=1, keepdims=True) / (2 * TOLERANCE), 1)

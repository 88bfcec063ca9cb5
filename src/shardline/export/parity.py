"""Proof that an export gives what the trainer gives, on real rows and on those most likely to differ."""

from collections.abc import Callable, Iterator
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pyarrow as pa

from shardline.compute import process
from shardline.errors import GateError
from shardline.export.formats import FORMATS, Tensors
from shardline.features.plan import Plan
from shardline.features.schema import Label
from shardline.spec.ops import Bucketize
from shardline.store.artifact import Artifact
from shardline.tensors import expr, inputs
from shardline.tensors.backends import arrow
from shardline.tensors.backends.arrow import Array, Text
from shardline.tensors.inputs import Input

TOLERANCE = 1e-5
REAL_ROWS = 1000
# A linear model follows an extreme input far out, where float32 has no digits left. There the difference is relative.
_ROUNDINGS = 64
_FAR_OUT = 10
# With more inputs than this, a row changes several, or the cells would grow with the square of the columns.
_MOST_LANES = 100

# A column that is read both as a category and as a number must still parse.
_UNSEEN_TEXT, _UNSEEN_NUMBER = "never seen: ü漢\n", "-987654321"


def rows(plan: Plan, real: Tensors) -> dict[str, Array]:
    """The real rows, then copies of them with missing, unseen, extreme and bucket-edge values put in."""
    count = len(next(iter(real.values())))
    changes: list[dict[str, object]] = [{input.name: _awkward(input)[0] for input in plan.inputs}]
    wanted = {input.name: _awkward(input) for input in plan.inputs}
    for name, edge in _edges(plan, real):
        wanted[name].append(edge)
    for lane in range(_MOST_LANES):
        names = list(wanted)[lane::_MOST_LANES]
        for values in zip_longest(*(wanted[name] for name in names)):
            changes.append({name: value for name, value in zip(names, values, strict=True) if value is not None})
    picks = np.append(np.arange(count), np.arange(len(changes)) % count)
    tensors = {name: values[picks] for name, values in real.items()}
    for row, change in enumerate(changes, count):
        for name, value in change.items():
            tensors[name][row] = value
    return tensors


def feeds(tensors: Tensors) -> Callable[[str], Array | Text]:
    """Raw tensors as the back end that wrote the shards takes them."""

    def feed(name: str) -> Array | Text:
        if (values := tensors[name]).dtype != object:
            return values
        text = inputs.as_text(pa.array(values.ravel(), pa.string()))
        return Text(text.codes.reshape(values.shape), text.dictionary)

    return feed


def features(transform: Artifact, tensors: Tensors) -> list[Array]:
    """What the shards would hold for raw rows."""
    return [values for _, values in Plan.of(transform).serving.run(feeds(tensors))]


def check(format: str, folder: Path, tensors: Tensors, expected: Array, label: Label) -> float:
    """Load a format that takes raw rows in a fresh process, and `compare` it."""
    outputs = process.call(score, format, folder, tensors)
    return compare(format, as_scores(format, outputs, label), expected, tensors, label)


def as_scores(format: str, outputs: dict[str, Array], label: Label) -> Array:
    if label.task == "regression":
        return ((outputs["value"] - label.mean) / label.std)[:, None]
    if (outputs["label"] != np.array(label.classes, object)[outputs["probabilities"].argmax(axis=1)]).any():
        raise GateError(f"the {format} export names other classes than its probabilities do")
    return outputs["probabilities"]


def compare(format: str, found: Array, expected: Array, tensors: Tensors, label: Label) -> float:
    """Returns the largest difference from the trainer, unless that is too large."""
    unit, size = "" if label.classes else " standard deviations", np.abs(expected)
    differences = np.abs(found - expected) / np.where(size > _FAR_OUT, size, 1)
    differences = np.nan_to_num(differences, nan=np.inf).max(axis=1)
    # A sum of many trees near a label of 1e12 is rounded at each step, in the trainer as in the export.
    limit = TOLERANCE + _ROUNDINGS * np.spacing(abs(label.mean)) / label.std
    worst = float(differences.max())
    if worst > limit:
        row = {name: values[differences.argmax()] for name, values in list(tensors.items())[:30]}
        raise GateError(
            f"the {format} export differs from the trainer by up to {worst:.2g}{unit} (limit {limit:.2g}) on "
            f"{(differences > limit).sum():,} of {len(found):,} rows, so it was not written. The worst: "
            + ", ".join(f"{name}={str(value)!r}" for name, value in row.items())
        )
    return worst


def score(format: str, folder: Path, tensors: Tensors) -> dict[str, Array]:
    return FORMATS[format].load(folder / FORMATS[format].path)(tensors)


def _awkward(input: Input) -> list[object]:
    """The missing value first."""
    if input.dtype == "string":
        return ["", _UNSEEN_TEXT if input.element == "text" else _UNSEEN_NUMBER]
    return [np.nan, inputs.MISSING_NUMBER, -1e9, 1e12]


def _edges(plan: Plan, real: Tensors) -> Iterator[tuple[str, float]]:
    """The raw values just below and above each bucket edge, found by bisection over float32.

    Where a feature reads several columns, each is varied in turn, with the others as in the first real row.
    """
    numeric = {input.name for input in plan.inputs if input.dtype == "float64"}
    for node, value in zip(plan.nodes, plan.serving.values, strict=True):
        if not isinstance(node.op, Bucketize):
            continue
        names = [part.attrs["name"] for part in expr.ordered([value.expr]) if part.primitive == "feed"]
        wanted = np.arange(1, value.size - 1)
        for name in sorted(numeric.intersection(names)) if len(wanted) else ():
            tensors = {other: real[other][np.zeros_like(wanted)] for other in names}
            low, high = np.full(len(wanted), -0x7F7FFFFF), np.full(len(wanted), 0x7F7FFFFF)
            for _ in range(32):
                middle = (low + high) // 2
                tensors[name].T[...] = _nth_float(middle)
                (ids,) = arrow.run([value.expr], feeds(tensors))
                reached = ids.reshape(len(wanted), -1)[:, 0] >= wanted
                low, high = np.where(reached, low, middle), np.where(reached, middle, high)
            below, above = _nth_float(low), _nth_float(high)
            for edge in np.unique([below, above, np.floor(below), np.ceil(above)]):
                yield name, float(edge)


def _nth_float(places: Array) -> Array:
    """float32's values in ascending order, counted from 0."""
    return np.copysign(np.abs(places).astype(np.int32).view(np.float32), places).astype(np.float64)

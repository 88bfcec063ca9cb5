"""Working out the task and the classes from the label's values, and encoding them."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute import arrays
from shardline.errors import SettingError, unknown
from shardline.features import inputs, weights
from shardline.features.backends import arrow
from shardline.features.backends.arrow import Array
from shardline.features.schema import Label
from shardline.features.statistics import Counts, Moments
from shardline.spec.features import LabelSettings

_MOST_CLASSES = 50_000
_MOST_GUESSED_CLASSES = 20
_POSITIVE = ("1", "true", "yes", "y", "t")
_LARGEST = float(np.finfo(np.float32).max)
_KEY = ("label",)


def check(settings: LabelSettings, schema: pa.Schema, unseen: Collection[str] = ()) -> None:
    if settings.column not in schema.names:
        raise SettingError((*_KEY, "column"), unknown("column", settings.column, schema.names))
    kind = schema.field(settings.column).type
    described = inputs.describe(kind)
    if not described or described[1]:
        raise SettingError(_KEY, f"column {settings.column!r} is {kind}, which cannot be a label")
    if settings.task == "regression" and described[0] == "text" and settings.column not in unseen:
        raise SettingError((*_KEY, "task"), f"regression needs numbers, but {settings.column!r} is text")
    if settings.weight:
        weights.check(settings.weight, schema, typed=settings.weight not in unseen)


def is_labelled(values: pa.Array) -> Array:
    if arrays.is_text(values.type):
        text = inputs.as_text(values)
        return text.map(arrays.mask(pc.not_equal(text.dictionary, "")))
    labelled: Array = np.abs(inputs.as_numbers(values)) <= _LARGEST
    return labelled


def summarise(values: pa.Array, settings: LabelSettings) -> dict[str, Any]:
    """Plain data about one chunk's labels. `classes` is None where there are too many to be classes."""
    values = values.filter(is_labelled(values))
    numeric = not arrays.is_text(values.type)
    most = _MOST_GUESSED_CLASSES if numeric and settings.task in (None, "regression") else _MOST_CLASSES
    classes = None
    if len(values.unique()) <= most:
        counts = Counts([]).merge(Counts([]).summarise(inputs.as_text(values)))
        classes = dict(zip(*counts.to_pydict().values(), strict=True))
    moments = Moments([]).summarise(inputs.as_numbers(values) if numeric else np.empty(0))
    return {"rows": len(values), "classes": classes, "moments": moments.to_pylist()}


def fit(settings: LabelSettings, kind: pa.DataType, summaries: Mapping[str, list[dict[str, Any]]]) -> Label:
    """From the summaries by split. The classes are those of all splits, so that every row can be encoded."""
    column, every = settings.column, [summary for split in summaries.values() for summary in split]
    if not any(summary["rows"] for summary in summaries["train"]):
        raise SettingError(_KEY, f"column {column!r} has no value in the train split")
    listed = all(summary["classes"] is not None for summary in every)
    names = {name for summary in every for name in summary["classes"] or ()}
    counts = dict.fromkeys(names, 0)
    for summary in summaries["train"]:
        for name, count in (summary["classes"] or {}).items():
            counts[name] += count
    if listed and len(seen := [name for name in names if counts[name]]) == 1:
        raise one_class(column, seen[0], "row" if len(names) == 1 else "row of the train split")

    numeric = not arrays.is_text(kind)
    task = settings.task
    if task is None:
        few = listed and len(names) <= _MOST_GUESSED_CLASSES and all(name.lstrip("-").isdigit() for name in names)
        two = settings.positive is not None or (listed and len(names) == 2)
        task = "binary" if two else "multiclass" if few or not numeric else "regression"
    if task == "regression":
        rows = [row for summary in summaries["train"] for row in summary["moments"]]
        (moments,) = Moments([]).merge(pa.Table.from_pylist(rows)).to_pylist()
        return Label(column=column, task=task, mean=moments["mean"], std=moments["std"] or 1)
    if not listed or len(names) > _MOST_CLASSES:
        raise SettingError(_KEY, f"column {column!r} has too many distinct values to be classes")
    classes = sorted(names, key=lambda name: _order(name) if numeric else (0, name))
    if task == "binary":
        classes = _positive_last(classes, settings)
    return Label(column=column, task=task, classes=tuple(classes), counts=tuple(counts[name] for name in classes))


def one_class(column: str, value: object, where: str = "row") -> SettingError:
    return SettingError(_KEY, f"column {column!r} has one class, {value!r}, in every {where}; a model needs two")


def encode(values: pa.Array, label: Label) -> Array:
    """float64: each class's place, or the value itself. NaN for no label, and -1 for a class that is not known."""
    if label.task == "regression":
        return np.where(is_labelled(values), inputs.as_numbers(values), np.nan)
    places = arrow.lookup(inputs.as_text(values), pa.array(label.classes), np.arange(len(label.classes)), -1)
    return np.where(is_labelled(values), places, np.nan)


def _order(name: str) -> tuple[float, str]:
    try:
        return float(name), name
    except ValueError:
        return 0, name


def _positive_last(classes: list[str], settings: LabelSettings) -> list[str]:
    if len(classes) != 2:
        shown = ", ".join(map(repr, classes[:6])) + ", ..." * (len(classes) > 6)
        raise SettingError(_KEY, f"a binary label has two classes, but {settings.column!r} has {shown}")
    if settings.positive is None:
        return sorted(classes, key=lambda name: name.lower() in _POSITIVE)
    for spelling in (str, lambda name: name.lower().removesuffix(".0")):
        if [spelling(name) for name in classes].count(positive := spelling(settings.positive)) == 1:
            return sorted(classes, key=lambda name: spelling(name) == positive)
    raise SettingError((*_KEY, "positive"), unknown("class", settings.positive, classes))

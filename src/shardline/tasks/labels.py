"""Working out the task and the classes from the label's values, and encoding them."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute import arrays
from shardline.errors import SettingError, unknown
from shardline.features import weights
from shardline.features.schema import Label
from shardline.spec.features import LabelSettings
from shardline.spec.train import TrainSettings
from shardline.tasks import class_names, regression_label
from shardline.tensors import inputs
from shardline.tensors.backends import arrow
from shardline.tensors.backends.arrow import Array
from shardline.tensors.statistics import Counts

MOST_CLASSES = 50_000
MOST_CLASSES_FOR_TREES = 2_000
"""LightGBM grows a tree for each class in each round, and holds three numbers for each class of each row."""
MOST_CLASSES_FOR_ESTIMATORS = 5_000
"""A scikit-learn estimator's export holds a matrix of classes by classes."""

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
    if settings.weight:
        weights.check(settings.weight, schema, typed=settings.weight not in unseen)


def is_labelled(values: pa.Array) -> Array:
    if arrays.is_text(values.type):
        text = inputs.as_text(values)
        return text.map(arrays.mask(pc.not_equal(text.dictionary, "")))
    labelled: Array = np.abs(inputs.as_numbers(values)) <= _LARGEST
    return labelled


def able_models(label: Label, candidates: Sequence[TrainSettings]) -> list[TrainSettings]:
    """The candidates that take as many classes as the label has. It is an error if none does."""
    able = [train for train in candidates if len(label.classes) <= most_classes(train)]
    if not able:
        train = candidates[0]
        raise SettingError(
            ("train", "model"),
            f"{train.model} takes up to {most_classes(train):,} classes, and the label {label.column!r} has "
            f"{len(label.classes):,}; group the rare ones with `source.derive`, or use `mlp` or `linear`, which take "
            f"{MOST_CLASSES:,}",
        )
    return able


def most_classes(train: TrainSettings) -> int:
    limits = {"lightgbm": MOST_CLASSES_FOR_TREES, "sklearn": MOST_CLASSES_FOR_ESTIMATORS}
    return limits.get(train.library, MOST_CLASSES)


def summarise(values: pa.Array, settings: LabelSettings) -> dict[str, Any]:
    """Plain data about one chunk's labels. With too many to be classes, `classes` holds only the commonest texts."""
    values = values.filter(is_labelled(values))
    numeric = not arrays.is_text(values.type)
    most = _MOST_GUESSED_CLASSES if numeric and settings.task in (None, "regression") else MOST_CLASSES
    listed = len(values.unique()) <= most
    classes = {}
    if listed or not numeric:
        counts = Counts([]).merge(Counts([]).summarise(inputs.as_text(values)))
        commonest = counts.sort_by([("count", "descending")]).slice(0, most)
        classes = dict(zip(*commonest.to_pydict().values(), strict=True))
    numbers = regression_label.summarise(inputs.as_numbers(values)) if numeric else None
    return {"rows": len(values), "listed": listed, "classes": classes, "numbers": numbers}


def fit(
    settings: LabelSettings, kind: pa.DataType, summaries: Mapping[str, list[dict[str, Any]]]
) -> tuple[Label, list[str]]:
    """The label and warnings, from the summaries by split.

    The classes are those of all splits, so that every row can be encoded.
    """
    column = settings.column
    if not any(summary["rows"] for summary in summaries["train"]):
        raise SettingError(_KEY, f"column {column!r} has no value in the train split")
    every = [summary for split in summaries.values() for summary in split]
    listed = all(summary["listed"] for summary in every)
    names = _rows_by_class(every)
    counts = _rows_by_class(summaries["train"])
    if listed and len(counts) == 1:
        raise one_class(column, next(iter(counts)), "row" if len(names) == 1 else "row of the train split")

    numeric = not arrays.is_text(kind)
    task = settings.task
    if task is None:
        few = listed and len(names) <= _MOST_GUESSED_CLASSES and all(name.lstrip("-").isdigit() for name in names)
        two = settings.positive is not None or (listed and len(names) == 2)
        task = "binary" if two else "multiclass" if few or not numeric else "regression"
    if task == "regression" and not numeric:
        raise SettingError((*_KEY, "task"), f"regression needs numbers, but {class_names.not_numbers(column, names)}")
    if task == "regression":
        return regression_label.fit(column, [summary["numbers"] for summary in summaries["train"]])

    problem = None if numeric else class_names.problem(column, names)
    if not listed or len(names) > MOST_CLASSES:
        too_many = f"column {column!r} has too many distinct values to be classes; the limit is {MOST_CLASSES:,}"
        raise SettingError(_KEY, problem or too_many)
    # A task that the file names, and that these classes suit, says that they are meant.
    suited = "binary" if task == "binary" and len(names) == 2 else "multiclass"
    if problem and settings.task != suited:
        raise SettingError(_KEY, f"{problem}. To keep the classes as they are, set `label.task` to `{suited}`")
    classes = sorted(names, key=lambda name: _order(name) if numeric else (0, name))
    if task == "binary":
        classes = _positive_last(classes, settings)
    label = Label(column=column, task=task, classes=tuple(classes), counts=tuple(counts[name] for name in classes))
    return label, [problem] if problem else []


def one_class(column: str, value: object, where: str = "row") -> SettingError:
    return SettingError(_KEY, f"column {column!r} has one class, {value!r}, in every {where}; a model needs two")


def encode(values: pa.Array, label: Label) -> Array:
    """float64: each class's place, or the value itself. NaN for no label, and -1 for a class that is not known."""
    if label.task == "regression":
        return np.where(is_labelled(values), inputs.as_numbers(values), np.nan)
    places = arrow.lookup(inputs.as_text(values), pa.array(label.classes), np.arange(len(label.classes)), -1)
    return np.where(is_labelled(values), places, np.nan)


def _rows_by_class(summaries: list[dict[str, Any]]) -> Counter[str]:
    rows: Counter[str] = Counter()
    for summary in summaries:
        rows.update(summary["classes"])
    return rows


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

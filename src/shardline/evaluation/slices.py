"""How a model does on the rows that have each of a column's values."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.evaluation.results import Slice
from shardline.evaluation.scoring import Sample
from shardline.tasks.metrics import Metric
from shardline.tasks.truth import Truth
from shardline.tasks.uncertainty import interval
from shardline.tensors import inputs
from shardline.tensors.backends.arrow import Array, Text

_MOST_SLICES = 10
_QUARTILES = (0.25, 0.5, 0.75)

_Group = tuple[str, Array]
"""A name, and a mask of the rows."""


def slices_of(column: str, metric: Metric, sample: Sample) -> list[Slice]:
    """Rows that have groups are sliced by whole groups, each with the value of its row with the highest label."""
    values = arrays.whole(sample.table[column])
    if sample.truth.groups is not None:
        values = values.take(_leading_rows(sample.truth))
    slices = []
    for name, in_group in _groups(values):
        if not in_group.any():
            continue
        truth = sample.truth[in_group]
        predicted = sample.predicted[in_group]
        value = metric(truth, predicted)
        slices.append(Slice(slice=name, rows=len(truth), value=value, interval=interval(metric, truth, predicted)))
    return slices


def _leading_rows(truth: Truth) -> Array:
    """For each row, the first of those in its group that have the highest label."""
    group_of_row, _ = truth.units()
    highest_first = np.argsort(-truth.labels, kind="stable")
    _, firsts = np.unique(group_of_row[highest_first], return_index=True)
    leaders: Array = highest_first[firsts]
    return leaders[group_of_row]


def _groups(values: pa.Array) -> Iterator[_Group]:
    text = inputs.as_text(values)
    is_missing = text.map(np.array([not name for name in text.dictionary.to_pylist()]))
    if arrays.is_text(values.type):
        yield from _groups_of_texts(text, is_missing)
    elif not is_missing.all():
        yield from _groups_of_numbers(inputs.as_numbers(values), text, is_missing)
    yield "(missing)", is_missing


def _groups_of_texts(text: Text, is_missing: Array) -> Iterator[_Group]:
    """The most common values, and all the others together."""
    codes, counts = np.unique(text.codes[~is_missing], return_counts=True)
    common = codes[np.argsort(-counts, kind="stable")][:_MOST_SLICES]
    for code in common:
        yield text.dictionary[code].as_py(), text.codes == code
    yield "(others)", ~np.isin(text.codes, common) & ~is_missing


def _groups_of_numbers(numbers: Array, text: Text, is_missing: Array) -> Iterator[_Group]:
    """Each value, or of many the quarters. `text` is how they are written."""
    present = numbers[~is_missing]
    are_few = len(np.unique(text.codes[~is_missing])) <= _MOST_SLICES
    edges = np.unique(present if are_few else np.quantile(present, _QUARTILES, method="lower"))
    groups = np.where(is_missing, -1, np.searchsorted(edges, numbers))
    for group in np.unique(groups[~is_missing]):
        in_group = groups == group
        codes = text.codes[in_group]
        lowest = text.dictionary[codes[numbers[in_group].argmin()]].as_py()
        highest = text.dictionary[codes[numbers[in_group].argmax()]].as_py()
        name = lowest if lowest == highest else f"{lowest} to {highest}"
        yield name, in_group

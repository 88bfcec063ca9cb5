"""The columns in which predictions are written."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.tasks.base import Output, Task
from shardline.tensors.backends.arrow import Array

if TYPE_CHECKING:  # A server explains nothing, and need not import it.
    from shardline.scoring.explaining import Explanations


def table(
    kept: Mapping[str, arrays.Column],
    slices: Sequence[Mapping[str, Array]],
    task: Task,
    explanations: "Explanations | None" = None,
) -> pa.Table:
    """The kept columns, a model's outputs, which come a slice of rows at a time, and then any explanations."""
    outputs = {output.name: _column(output, joined(slices, output.name)) for output in task.written_outputs}
    columns = task.readable_columns(outputs)
    if explanations:
        columns |= explanations.columns()
    return _beside(kept, columns)


def joined(slices: Sequence[Mapping[str, Array]], name: str) -> Array:
    """One output, for the rows of all slices."""
    return np.concatenate([outputs[name] for outputs in slices]) if slices else np.empty(0)


def with_flat_columns(predictions: pa.Table, task: Task) -> pa.Table:
    """The predictions for a format that has no lists, such as with a column for each class's probability."""
    columns = dict(zip(predictions.column_names, predictions.columns, strict=True))
    flat = task.flat_columns(predictions)
    widened = _beside(columns, flat)
    # They follow the outputs, and so come before any explanations.
    last_output = table({}, [], task).column_names[-1]
    end_of_outputs = predictions.column_names.index(last_output) + 1
    names = widened.column_names[: len(columns)]
    return widened.select([*names[:end_of_outputs], *flat, *names[end_of_outputs:]])


def _column(output: Output, tensor: Array) -> pa.Array:
    """A value for each row, or a flat list if the output has a shape."""
    values = tensor.ravel()
    if output.dtype == "string":
        values = values.astype(object)
    column = pa.array(values, pa.type_for_alias(output.dtype))
    if not output.shape:
        return column
    offsets = np.arange(0, len(column) + 1, math.prod(output.shape), dtype=np.int32)
    return pa.ListArray.from_arrays(pa.array(offsets), column)


def _beside(kept: Mapping[str, arrays.Column], outputs: Mapping[str, pa.Array]) -> pa.Table:
    columns = dict(zip(_free_names(kept, outputs), kept.values(), strict=True))
    return pa.Table.from_pydict(columns | dict(outputs))


def _free_names(kept: Iterable[str], outputs: Iterable[str]) -> list[str]:
    """A kept column that is named like an output gets the prefix `source_`."""
    reserved = set(outputs)
    taken = {*kept, *reserved}
    names = []
    for name in kept:
        new = name
        while name in reserved and new in taken:
            new = f"source_{new}"
        taken.add(new)
        names.append(new)
    return names

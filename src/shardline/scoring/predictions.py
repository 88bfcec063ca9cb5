"""The columns in which predictions are written."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.tasks.base import Output, Task
from shardline.tensors.backends.arrow import Array


def table(kept: Mapping[str, arrays.Column], slices: Sequence[Mapping[str, Array]], task: Task) -> pa.Table:
    """The kept columns, and then a model's outputs, which come a slice of rows at a time."""
    columns = {}
    for output in task.written_outputs:
        tensors = [outputs[output.name] for outputs in slices]
        columns[output.name] = _column(output, np.concatenate(tensors) if tensors else np.empty(0))
    return _beside(kept, task.readable_columns(columns))


def with_flat_columns(predictions: pa.Table, task: Task) -> pa.Table:
    """The predictions for a format that has no lists, such as with a column for each class's probability."""
    columns = dict(zip(predictions.column_names, predictions.columns, strict=True))
    return _beside(columns, task.flat_columns(predictions))


def _column(output: Output, tensor: Array) -> pa.Array:
    """A value for each row, or a flat list if the output has a shape."""
    values = tensor.ravel()
    if output.dtype == "string":
        values = values.astype(object)
    column = pa.array(values, pa.type_for_alias(output.dtype))
    if not output.shape:
        return column
    lists = pa.FixedSizeListArray.from_arrays(column, int(np.prod(output.shape)))
    return lists.cast(pa.list_(column.type))


def _beside(kept: Mapping[str, arrays.Column], outputs: Mapping[str, pa.Array]) -> pa.Table:
    columns = dict(zip(_free_names(kept, outputs), kept.values(), strict=True))
    return pa.table(columns | dict(outputs))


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

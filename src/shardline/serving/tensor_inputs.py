"""The two things that an Open Inference request's inputs can be.

The export's own tensors are what Triton takes: typed, derived and joined already. Any others are the source's columns,
as in `/predict`.
"""

import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import numpy as np

from shardline.serving.refusals import RequestError
from shardline.serving.rows import RowScorer, Scored
from shardline.serving.wire_tensors import TEXT, InputTensor
from shardline.tensors.backends.arrow import Array
from shardline.tensors.inputs import LARGEST, Input

SentRows = Callable[[], Iterator[dict[str, Any]]]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def are_exported_inputs(tensors: Sequence[InputTensor], scorer: RowScorer) -> bool:
    """Whether they have the names of the export's inputs, and hold text where those do."""
    given = {tensor.name: tensor.datatype == TEXT for tensor in tensors}
    return given == {input.name: input.dtype == "string" for input in scorer.model.description.inputs}


def score_exported_inputs(arrays: Mapping[str, Array], scorer: RowScorer) -> tuple[Scored, SentRows]:
    inputs = scorer.model.description.inputs
    tensors = {input.name: _as_input(arrays[input.name], input) for input in inputs}

    def sent_rows() -> Iterator[dict[str, Any]]:
        return _rows_of({input.column: _cells(tensors[input.name], input) for input in inputs})

    return scorer.score_tensors(tensors), sent_rows


def score_source_columns(arrays: Mapping[str, Array], scorer: RowScorer) -> tuple[Scored, SentRows]:
    of_lists = {column.name for column in scorer.columns if column.shape}
    columns = {name: (values if name in of_lists else _squeezed(values)).tolist() for name, values in arrays.items()}
    return scorer.score_columns(columns), partial(_rows_of, columns)


def _squeezed(values: Array) -> Array:
    """Many clients give a column of single values the shape `[rows, 1]`."""
    return values[:, 0] if values.shape[1:] == (1,) else values


def _as_input(values: Array, input: Input) -> Array:
    if not input.shape:
        values = _squeezed(values)
    if values.shape[1:] != input.shape:
        problem = f"its shape is {list(values.shape)}, but the model takes {[-1, *input.shape]}"
        raise RequestError.at(problem, None, input.name)
    if input.dtype == "string":
        return _filled(values, "")
    try:
        return values.astype(np.float64)  # None becomes NaN.
    except OverflowError:
        row = np.argwhere(np.abs(_filled(values, 0)) > sys.float_info.max)[0][0]
        raise RequestError.at("the number is too large for 64 bits", int(row), input.name) from None


def _filled(objects: Array, value: Any) -> Array:
    """With this value in place of None."""
    if None not in objects.ravel().tolist():  # Much quicker than comparing in NumPy.
        return objects
    return np.where(np.equal(objects, np.array(None)), value, objects)


def _rows_of(columns: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
    for cells in zip(*columns.values(), strict=True):
        yield dict(zip(columns, cells, strict=True))


def _cells(tensor: Array, input: Input) -> list[Any]:
    """An input's rows as a JSON source would spell them."""
    cells: list[Any] = np.frompyfunc(lambda value: _cell(value, input), 1, 1)(tensor).tolist()
    return cells


def _cell(value: Any, input: Input) -> Any:
    if isinstance(value, str):
        return value or None
    if math.isnan(value) or abs(value) >= LARGEST:
        return None
    if input.element == "bool":
        return bool(value)
    if input.element == "int" and value.is_integer():
        return int(value)
    if input.element not in ("time", "date"):
        return value
    try:
        time = _EPOCH + timedelta(seconds=value)
    except OverflowError:
        return None
    return time.date() if input.element == "date" else time

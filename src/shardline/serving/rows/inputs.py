"""A column as one of the model's input tensors, with a count of the categories that the model does not know."""

import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from types import NoneType
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute import arrays
from shardline.errors import InputError
from shardline.export.model import as_array
from shardline.scoring import census
from shardline.scoring.categories import Categories
from shardline.serving.rows.errors import RowError, renumbering, unexpected
from shardline.serving.rows.parts import in_order
from shardline.serving.rows.values import ValueReader
from shardline.tables.row_text import python_value
from shardline.tensors.backends.arrow import Array, Text
from shardline.tensors.inputs import Input, as_numbers

MOST_REMEMBERED = 4096
"""How many distinct values of a column are kept with what they became."""

_LONGEST_REMEMBERED = 100
_NUMBERS = {int, float, NoneType}
_TEXTS = {str, NoneType}


class Tensor(NamedTuple):
    values: Array
    unknown: int = 0
    """How many of them are categories that the model does not know."""


class _Cell(NamedTuple):
    """What one value became."""

    value: Any
    is_unknown: bool


def _tensor_of(cells: Sequence[_Cell], dtype: type) -> Tensor:
    return Tensor(np.array([cell.value for cell in cells], dtype), [cell.is_unknown for cell in cells].count(True))


class _Memory:
    """Remembers what single values became, since Arrow takes far longer over a few values than a dict does.

    Threads share it without a lock. At worst, they work a value out twice.
    """

    def __init__(self, dtype: type) -> None:
        self._dtype = dtype
        self._cells: dict[Hashable, _Cell] = {}

    def tensor(self, keys: Sequence[Hashable], work_out: Callable[[list[int]], list[_Cell]]) -> Tensor:
        """`work_out` is given one row for each key that is new."""
        try:
            cells = list(map(self._cells.__getitem__, keys))
        except KeyError:
            cells = self._with_new_cells(keys, work_out)
        return _tensor_of(cells, self._dtype)

    def _with_new_cells(self, keys: Sequence[Hashable], work_out: Callable[[list[int]], list[_Cell]]) -> list[_Cell]:
        remembered = self._cells  # Another thread may replace it, but never takes a key out of it.
        first_rows: dict[Hashable, int] = {}
        for row, key in enumerate(keys):
            if key not in remembered:
                first_rows.setdefault(key, row)
        rows = list(first_rows.values())
        with renumbering(rows):
            new = dict(zip(first_rows, work_out(rows) if rows else [], strict=True))
        self._remember(new)
        return [new[key] if key in new else remembered[key] for key in keys]

    def _remember(self, new: dict[Hashable, _Cell]) -> None:
        if len(self._cells) + len(new) > MOST_REMEMBERED:
            self._cells = {}
        short = ((key, cell) for key, cell in new.items() if len(str(key)) <= _LONGEST_REMEMBERED)
        self._cells.update(list(islice(short, MOST_REMEMBERED)))


class InputMaker:
    """Makes one input of a typed column."""

    def __init__(self, input: Input, known: Categories | None) -> None:
        self.input = input
        self.known = known
        self.dtype = object if input.dtype == "string" else np.float64
        self._memory = _Memory(self.dtype)

    def tensor(self, values: pa.Array) -> Tensor:
        if not self.input.shape:
            if self.input.dtype == "string" and values.type in (pa.string(), pa.int64()):
                return self._memory.tensor(values.to_pylist(), lambda rows: self.cells(values.take(rows)))
            if self.input.dtype == "float64" and pa.types.is_primitive(values.type):
                return Tensor(as_numbers(values))
        tensor, are_unknown = self.made_of(values)
        return Tensor(tensor, int(are_unknown.sum()))

    def as_given(self, tensor: Array) -> Tensor:
        """A tensor that the caller has made. Nothing in it is respelled."""
        if self.known is None or self.input.dtype != "string":
            return Tensor(tensor)
        return Tensor(tensor, tensor.size - sum(map(self._known_or_missing.__contains__, tensor.ravel().tolist())))

    @cached_property
    def _known_or_missing(self) -> frozenset[str]:
        return frozenset(["", *self.known.values.to_pylist()] if self.known else [])

    def cells(self, values: pa.Array) -> list[_Cell]:
        tensor, are_unknown = self.made_of(values)
        return list(map(_Cell, tensor.tolist(), are_unknown.tolist()))

    def made_of(self, values: pa.Array) -> tuple[Array, Array]:
        """The tensor, and which of its cells are unknown categories."""
        shape = (len(values), *self.input.shape)
        if self.input.shape and values.null_count:
            return self._with_missing_rows(values, shape)
        if self.input.shape and not self.input.padded:
            self._check_lengths(values)
        table = pa.Table.from_arrays([values], [self.input.column])
        try:
            tensor, _ = census.take(table, self.input, self.known, respell=True)
        except InputError:
            self._refuse_first_misfit(values)
        if not isinstance(tensor, Text) or self.known is None:
            return as_array(tensor), np.zeros(shape, bool)
        return tensor.to_numpy(), tensor.map(census.are_unknown(tensor.dictionary, self.known))

    def _with_missing_rows(self, values: pa.Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """A null stands for a list whose items are all missing."""
        tensor = np.full(shape, "" if self.input.dtype == "string" else np.nan, self.dtype)
        are_unknown = np.zeros(shape, bool)
        present = np.flatnonzero(arrays.is_valid(values))
        if len(present):
            with renumbering(present.tolist()):
                tensor[present], are_unknown[present] = self.made_of(values.take(present))
        return tensor, are_unknown

    def _check_lengths(self, values: pa.Array) -> None:
        """A list must be whole, nested as the input is or flat. Otherwise it would be padded to fit the other rows."""
        lists = values.storage if isinstance(values, pa.ExtensionArray) else values
        is_nested = arrays.is_list(lists.type) and arrays.is_list(lists.type.value_type)
        rows = np.arange(len(values))
        for length in self.input.shape if is_nested else [math.prod(self.input.shape)]:
            if not arrays.is_list(lists.type):
                raise self._misfit(0, values)
            is_wrong = arrays.mask(pc.not_equal(pc.list_value_length(lists), length))
            if is_wrong.any():
                raise self._misfit(int(rows[is_wrong.argmax()]), values)
            rows = np.repeat(rows[arrays.is_valid(lists)], length)
            lists = lists.flatten()

    def _refuse_first_misfit(self, values: pa.Array) -> NoReturn:
        """Arrow does not say which value it could not convert, so halving finds it."""
        if len(values) > 1:
            half = len(values) // 2
            self.made_of(values[:half])
            with renumbering(range(half, len(values))):
                self.made_of(values[half:])
        raise self._misfit(0, values)

    def _misfit(self, row: int, values: pa.Array) -> RowError:
        expected = "a text" if self.input.dtype == "string" else "a number"
        if self.input.padded:
            expected = f"a list in which each item is {expected}"
        elif self.input.shape:
            expected = f"a list of shape {list(self.input.shape)} in which each item is {expected}"
        return unexpected(row, self.input.column, python_value(values[row]), expected)


class InputReader:
    """Makes one input straight of a request's values."""

    def __init__(self, reader: ValueReader, maker: InputMaker) -> None:
        self.maker = maker
        self._reader = reader
        self._memory = _Memory(maker.dtype)
        self._has_shape = bool(maker.input.shape)
        column = reader.column
        is_plain_number = column.kind in ("int", "float") and not column.float32 and not len(reader.null_numbers)
        self._takes_numbers_as_they_are = is_plain_number and maker.input.dtype == "float64"

    def tensor(self, values: Sequence[Any]) -> Tensor:
        if self._has_shape:
            return self._lists(values)
        types = set(map(type, values))
        if self._takes_numbers_as_they_are and not types <= {str}:
            with suppress(OverflowError):  # An integer beyond every float.
                return self._numbers(values, types)
        return self._remembered(values, types)

    def _numbers(self, values: Sequence[Any], types: set[type]) -> Tensor:
        """Only what is not a number yet, such as a blank, needs reading."""
        if types <= _NUMBERS:
            return Tensor(np.array(values, np.float64))
        numbers = np.array([value if type(value) in _NUMBERS else None for value in values], np.float64)
        others = [row for row, value in enumerate(values) if type(value) not in _NUMBERS]
        with renumbering(others):
            numbers[others] = self._remembered([values[row] for row in others], types - _NUMBERS).values
        return Tensor(numbers)

    def _remembered(self, values: Sequence[Any], types: set[type]) -> Tensor:
        if list in types or dict in types:  # They may be of any size and depth.
            return _tensor_of(self._cells(values), self.maker.dtype)
        # Python takes 1, 1.0 and true for one key.
        keys = values if types <= _TEXTS else [(repr(value),) for value in values]
        return self._memory.tensor(keys, lambda rows: self._cells([values[row] for row in rows]))

    def _cells(self, values: Sequence[Any]) -> list[_Cell]:
        cells: dict[int, _Cell] = {}
        for part in self._reader.read(values):
            with renumbering(part.rows):
                cells.update(zip(part.rows, self.maker.cells(part.values), strict=True))
        return [cells[row] for row in range(len(values))]

    def _lists(self, values: Sequence[Any]) -> Tensor:
        pieces = []
        unknown = 0
        for part in self._reader.read(values):
            with renumbering(part.rows):
                tensor = self.maker.tensor(part.values)
            pieces.append((part.rows, tensor.values))
            unknown += tensor.unknown
        return Tensor(in_order(pieces), unknown)

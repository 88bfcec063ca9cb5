"""Rewriting expressions so that columns which go through the same primitives do so as one matrix.

An export pays for each node when it is traced, written, loaded and run, so a wide table must not have a dozen for every
column. NumPy runs the expressions as they were written: it holds one feature's steps at a time, and the parity check
compares the rewritten ones with it.

A column is an expression with one value for each row. A matrix has the shape [columns, batch], so that each column
stays in one piece of memory. The back ends of the exports have these primitives for it:

    stack_columns(*columns)            the matrix
    pick_columns(matrix, places)       a matrix of some of its columns
    split_columns(matrix, count)       its parts, which only `column_of` takes
    column_of(parts, index)            one column
    lookup_each(*columns, lookups)     `lookup` of each column with attributes of its own, for `output` to take
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np

from shardline.tensors import expr
from shardline.tensors.expr import Expr
from shardline.tensors.inputs import Input

# With fewer, putting the columns together and taking them apart would cost more nodes than it saves.
FEWEST_COLUMNS = 4

_ARITHMETIC = {"add", "subtract", "multiply", "divide", "absolute", "floor", "log1p", "sin", "exp", "sqrt", "maximum"}
_ELEMENTWISE = _ARITHMETIC | {"less", "equal", "is_nan", "where", "clip", "cast"}
# These also make a column of a column, but text is dear to copy, and each column has edges of its own.
_ONE_COLUMN_AT_A_TIME = {"parse_number", "fill_text", "hash_bucket", "search_sorted"}

Group = tuple[Expr, ...]
"""Calls that differ only in their feeds, constants and tables."""


def stacked(outputs: Iterable[Expr], inputs: Iterable[Input]) -> list[Expr]:
    """Expressions with the same values as the outputs, whose feeds are these inputs."""
    outputs = list(outputs)
    rewriter = _Rewriter()
    for group in _groups(outputs, inputs):
        rewriter.add(group)
    return [rewriter.alone(output) for output in outputs]


def _groups(outputs: Sequence[Expr], inputs: Iterable[Input]) -> list[Group]:
    """All calls, each group after those of its arguments. A call that is no column or number has one to itself."""
    column_types = {input.name: input.dtype for input in inputs if not input.shape}
    groups: dict[Hashable, list[Expr]] = {}
    first_alike: dict[Expr, Expr] = {}
    for call in expr.ordered(outputs):
        kind = _kind(call, column_types)
        if kind is None or any(arg not in first_alike for arg in call.args):
            groups[call] = [call]
            continue
        group = groups.setdefault((kind, *(first_alike[arg] for arg in call.args)), [])
        group.append(call)
        first_alike[call] = group[0]
    return [tuple(group) for group in groups.values()]


def _kind(call: Expr, column_types: Mapping[str, str]) -> Hashable | None:
    """What the calls of a group share beside their arguments. None unless it is a number, or keeps a column one."""
    primitive = call.primitive
    attrs = call.attrs
    if primitive == "feed":
        return column_types.get(attrs["name"])
    if primitive == "constant":
        return primitive if np.ndim(attrs["value"]) == 0 else None
    if all(arg.primitive == "constant" for arg in call.args):
        return None
    if primitive in _ELEMENTWISE:
        return primitive, *attrs.values()
    if primitive == "lookup":
        return primitive, attrs["default"]
    if primitive == "gather":
        return primitive if attrs["table"].ndim == 1 else None
    return primitive if primitive in _ONE_COLUMN_AT_A_TIME else None


class _Rewriter:
    """Holds the new expression of each call, by itself or as a place in a matrix."""

    def __init__(self) -> None:
        self._alone: dict[Expr, Expr] = {}
        self._matrices: dict[Group, Expr] = {}
        self._places: dict[Expr, tuple[Expr, int]] = {}
        """The matrix that computes a call, and its place there."""
        self._parts: dict[Expr, Expr] = {}
        """The `split_columns` of each such matrix."""

    def add(self, group: Group) -> None:
        """The groups of its arguments must have been added."""
        first = group[0]
        is_wide = len(group) >= FEWEST_COLUMNS
        if is_wide and first.primitive in _ELEMENTWISE:
            self._add_matrix(group, Expr(first.primitive, self._arguments(group), first.attrs))
        elif is_wide and first.primitive == "gather":
            (ids,) = self._arguments(group)
            self._add_matrix(group, _gather_end_to_end([call.attrs["table"] for call in group], ids))
        elif is_wide and first.primitive == "lookup":
            columns = tuple(self.alone(call.args[0]) for call in group)
            results = Expr("lookup_each", columns, {"lookups": [call.attrs for call in group]})
            for index, call in enumerate(group):
                self._alone[call] = expr.output(results, index)
        else:
            for call in group:
                self._alone[call] = Expr(call.primitive, tuple(map(self.alone, call.args)), call.attrs)

    def alone(self, call: Expr) -> Expr:
        """The new expression of one call."""
        if call not in self._alone:
            matrix, place = self._places[call]
            self._alone[call] = Expr("column_of", (self._parts[matrix],), {"index": place})
        return self._alone[call]

    def _add_matrix(self, group: Group, matrix: Expr) -> None:
        self._matrices[group] = matrix
        self._parts[matrix] = Expr("split_columns", (matrix,), {"count": len(group)})
        for place, call in enumerate(group):
            self._places[call] = (matrix, place)

    def _arguments(self, group: Group) -> tuple[Expr, ...]:
        """A matrix of the calls' first arguments, one of their second, and so on."""
        matrices = []
        for args in zip(*(call.args for call in group), strict=True):
            if args not in self._matrices:
                self._matrices[args] = self._together(args)
            matrices.append(self._matrices[args])
        return tuple(matrices)

    def _together(self, calls: Group) -> Expr:
        """The matrix of some calls of one group, in any order and with any repeats."""
        first = calls[0]
        if first.primitive == "constant":
            return _constant_by_column([call.attrs["value"] for call in calls])
        if first not in self._places:
            return Expr("stack_columns", tuple(map(self.alone, calls)))
        matrix, _ = self._places[first]
        places = np.array([self._places[call][1] for call in calls], np.int64)
        return Expr("pick_columns", (matrix,), {"places": places})


def _constant_by_column(values: Sequence[float]) -> Expr:
    numbers = np.array(values, np.float64)
    bits = numbers.view(np.int64)  # Unlike the numbers, these are equal for NaN, and differ for 0 and -0.
    if (bits == bits[0]).all():
        return expr.constant(values[0])
    return expr.constants(numbers[:, None])


def _gather_end_to_end(tables: Sequence[np.ndarray], ids: Expr) -> Expr:
    """`gather` of each column of a matrix from a table of its own."""
    starts = np.cumsum([0, *map(len, tables[:-1])])
    shifted = expr.cast(ids, "float64") + expr.constants(starts[:, None])
    return expr.gather(np.concatenate(tables), expr.cast(shifted, "int64"))

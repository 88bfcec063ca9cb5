"""A plan's nodes, and the expressions that they come to."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from shardline.errors import Key, SettingError
from shardline.features.module import Module
from shardline.ops.base import LABEL_FEED, Arguments, Op, State, Unsuitable, Value
from shardline.spec.ops import AsWritten
from shardline.tasks.base import task_of
from shardline.tasks.label import Field, Label
from shardline.tensors import expr
from shardline.tensors.backends import arrow
from shardline.tensors.backends.arrow import Array, Text
from shardline.tensors.expr import Expr
from shardline.tensors.inputs import MISSING_NUMBER, Input
from shardline.tensors.statistics import Statistic

Feeds = Callable[[str], Array | Text]
"""Gives the tensor of a feed, by its name."""

_KINDS_IN_WORDS = {"number": "numbers", "text": "text", "id": "ids"}


class Node(BaseModel, frozen=True):
    """An op on the results of earlier nodes, or a raw column."""

    op: Annotated[Op, AsWritten]
    args: tuple[int, ...] = ()
    """The indices of the nodes that it takes."""
    as_text: bool = False
    """For a raw column: whether it is read as categories."""
    key: Key = ()
    """Its place in the pipeline file."""
    state: State | None = None
    """None until it is fitted, and for an op that needs no fitting."""

    @property
    def feature_name(self) -> str:
        """The name in the pipeline file under which it was first asked for."""
        _, _, name, *_ = self.key
        return str(name)


class Graph:
    """A plan as expressions. Unfitted nodes count as fitted on no rows, which is enough to check their types."""

    def __init__(
        self,
        inputs: Sequence[Input],
        nodes: Sequence[Node],
        features: Mapping[str, int],
        label: Label,
        module: Module | None,
        training: bool,
    ) -> None:
        self._inputs_by_column = {input.column: input for input in inputs}
        self._inputs_by_name = {input.name: input for input in inputs}
        self._features = features
        self._task = task_of(label)
        self._module = module
        self._training = training
        self._states_of_no_rows: dict[tuple[object, ...], State] = {}

        self.values: list[Value] = []
        """The result of each node."""
        self.statistics: dict[int, Statistic] = {}
        """What each unfitted node needs, by its index."""
        for index, node in enumerate(nodes):
            try:
                self.values.append(self._apply(index, node))
            except Unsuitable as problem:
                raise SettingError(node.key, f"{node.op.name} {problem}") from None

        self.outputs = {name: _as_feature(self.values[index]) for name, index in features.items()}
        """The expression of each feature."""
        if module:
            results = expr.run_module(module, [self.values[arg].expr for arg in module.args])
            for index, field in enumerate(module.fields):
                self.outputs[field.name] = expr.output(results, index)

    def run(self, feeds: Feeds) -> Iterator[tuple[str, Array]]:
        """The features, computed one at a time."""
        return zip(self.outputs, arrow.run(list(self.outputs.values()), feeds), strict=True)

    def fields(self) -> Iterator[Field]:
        """The type and shape of each feature."""
        for name, index in self._features.items():
            value = self.values[index]
            if value.kind == "id":
                padding = value.missing if value.padded else None
                yield Field(
                    name=name, dtype="int64", shape=value.shape, size=value.size, padding=padding, terms=value.terms
                )
            else:
                yield Field(name=name, dtype="float32", shape=value.shape)
        if self._module:
            yield from self._module.fields

    def arguments(self, node: Node) -> Arguments:
        """What a node's op is applied to."""
        values = [self.values[arg] for arg in node.args]
        if node.op.raw_column is not None:
            values = [_raw_value(self._inputs_by_column[node.op.raw_column], node.as_text)]
        return Arguments(tuple(values), self._task, self._training)

    def _apply(self, index: int, node: Node) -> Value:
        op = node.op
        args = self.arguments(node)
        for value in args.values:
            if value.kind not in op.takes:
                taken = " or ".join(_KINDS_IN_WORDS[kind] for kind in op.takes)
                raise Unsuitable(f"takes {taken}, not {_KINDS_IN_WORDS[value.kind]}")
        if node.state is not None:
            return op.apply(node.state, args)

        statistic = op.statistic(args)
        if statistic is None:
            return op.apply({}, args)
        self.statistics[index] = statistic
        return op.apply(self._fit_on_no_rows(op, args, statistic), args)

    def _fit_on_no_rows(self, op: Op, args: Arguments, statistic: Statistic) -> State:
        """With no rows, columns of one type give an op the same state. So a wide table has few to work out."""
        key = (type(op), repr(op), *(_type_of(value) for value in args.values))
        if key not in self._states_of_no_rows:
            summary = statistic.summarise(*arrow.run(statistic.of, self._no_rows))
            self._states_of_no_rows[key] = op.fit(statistic.finish(summary))
        return self._states_of_no_rows[key]

    def _no_rows(self, feed: str) -> Array | Text:
        input = self._inputs_by_name.get(feed)
        if feed == LABEL_FEED:
            return np.empty((0, *self._task.label.shape))
        if input is None:
            return np.empty(0)  # The draw.
        if input.dtype == "string":
            return Text(np.empty((0, *input.shape), np.int32), pa.array([""]))
        return np.empty((0, *input.shape))


def _raw_value(input: Input, as_text: bool) -> Value:
    raw = expr.feed(input.name)
    if as_text:
        return Value(raw, "text", input.shape, input.padded)
    # A column that is also read as categories is fed as text.
    numbers = expr.parse_number(raw) if input.dtype == "string" else raw
    return Value(
        expr.finite_or_nan(numbers),
        "number",
        input.shape,
        input.padded,
        whole=input.element in ("int", "bool"),
        time=input.element in ("time", "date"),
        unbounded=expr.where(expr.equal(numbers, MISSING_NUMBER), np.nan, numbers),
    )


def _type_of(value: Value) -> tuple[object, ...]:
    """All that is known of a value but its expressions."""
    return tuple(Expr if isinstance(fact, Expr) else fact for fact in vars(value).values())


def _as_feature(value: Value) -> Expr:
    """Features are ids or finite float32. A number that is still missing becomes 0."""
    if value.kind == "id":
        return value.expr
    return expr.to_float32(expr.fill_nan(value.expr, 0))

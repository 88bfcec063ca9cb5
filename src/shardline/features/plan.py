"""The plan: how raw columns become features, with all that was fitted. Plain data, and no pickle.

It is a list of nodes, each an op on earlier nodes or a raw column, so features share what they have in common.
"""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from shardline.compute import arrays
from shardline.compute.farmhash import scramble
from shardline.errors import Key, SettingError
from shardline.features.module import Module
from shardline.features.schema import Field, Label, Schema
from shardline.ops import OPS
from shardline.ops.arithmetic import finite
from shardline.ops.base import DRAW_FEED, LABEL_FEED, Op, State, Unsuitable, Value
from shardline.spec.ops import AnyOp, Column
from shardline.store import files
from shardline.store.artifact import Artifact
from shardline.store.documents import check_format
from shardline.tasks import labels
from shardline.tensors import expr, inputs
from shardline.tensors.backends import arrow
from shardline.tensors.backends.arrow import Array, Text
from shardline.tensors.expr import Expr
from shardline.tensors.inputs import Input
from shardline.tensors.statistics import Statistic

FORMAT_VERSION = 1
_PLAN = "plan/plan.json"
_WORDS = {"number": "numbers", "text": "text", "id": "ids"}


class Node(BaseModel, frozen=True):
    op: AnyOp
    args: tuple[int, ...] = ()
    as_text: bool = False
    """For a raw column: whether it is read as categories."""
    key: Key = ()
    """Its place in the pipeline file."""
    state: State | None = None
    """None until it is fitted."""


class Plan(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    inputs: tuple[Input, ...]
    nodes: tuple[Node, ...]
    features: dict[str, int]
    """The node that gives each feature."""
    extras: tuple[str, ...] = ()
    """The features that were added to keep the order of a column's values, and that no setting names."""
    label: Label
    module: Module | None = None
    """The user's `preprocessing_fn`, whose outputs are further features."""

    def changed(self, **fields: Any) -> "Plan":
        return Plan(**{name: getattr(self, name) for name in Plan.model_fields} | fields)

    @property
    def columns(self) -> list[str]:
        return [input.column for input in self.inputs]

    @cached_property
    def serving(self) -> "Graph":
        return Graph(self, training=False)

    @cached_property
    def training(self) -> "Graph":
        """Differs from `serving` only in ops that must hide a train row's own label from it."""
        return Graph(self, training=True)

    @cached_property
    def shard_schema(self) -> Schema:
        return Schema(features=tuple(self.serving.fields()), label=self.label)

    def feeds(self, table: pa.Table, first_row: int = 0) -> Callable[[str], Array | Text]:
        """Each feed's tensor, made when it is asked for. `first_row` is the table's place in the train split."""
        by_name = {input.name: input for input in self.inputs}

        def feed(name: str) -> Array | Text:
            if name == LABEL_FEED:
                return labels.encode(arrays.whole(table[self.label.column]), self.label)
            if name == DRAW_FEED:
                # From the row's place, not its content: that holds the label, which would then decide the fold.
                return (scramble(np.arange(first_row, first_row + len(table), dtype=np.uint64) + 1) >> 11) / 2**53
            return inputs.tensor(table, by_name[name])

        return feed

    def transform(self, table: pa.Table) -> dict[str, Array]:
        """The features of raw rows, as an exported model computes them."""
        return dict(self.serving.run(self.feeds(table)))

    def pruned(self) -> "Plan":
        """Without the nodes and inputs that no feature needs."""
        needed = {*self.features.values(), *(self.module.args if self.module else ())}
        for index in reversed(range(len(self.nodes))):
            needed.update(self.nodes[index].args if index in needed else ())
        places = {old: new for new, old in enumerate(sorted(needed))}
        nodes = [
            self.nodes[old].model_copy(update={"args": tuple(places[arg] for arg in self.nodes[old].args)})
            for old in places
        ]
        columns = {node.op.column for node in nodes if isinstance(node.op, Column)}
        return self.changed(
            inputs=[input for input in self.inputs if input.column in columns],
            nodes=nodes,
            features={name: places[node] for name, node in self.features.items()},
            module=self.module and self.module.model_copy(update={"args": [places[arg] for arg in self.module.args]}),
        )

    def features_of(self, column: str) -> list[str]:
        """The features that read a column."""
        reading: set[int] = set()
        for index, node in enumerate(self.nodes):
            if node.op == Column(column=column) or not reading.isdisjoint(node.args):
                reading.add(index)
        return [name for name, node in self.features.items() if node in reading]

    def without(self, names: Collection[str]) -> "Plan":
        """Without some features, and all that only they need."""
        features = {name: node for name, node in self.features.items() if name not in names}
        return self.changed(features=features, extras=[name for name in self.extras if name in features]).pruned()

    def carrying(self, column: str) -> tuple["Plan", str]:
        """With one more feature that holds a number column as it is, and that feature's name."""
        name, taken = column, {field.name for field in self.shard_schema.fields}
        while name in taken:
            name += "_"
        own = Input(column=column, name="/carried", dtype="float64", element="float")
        raw = self.inputs if column in self.columns else (*self.inputs, own)
        nodes, features = [*self.nodes, Node(op=Column(column=column))], self.features | {name: len(self.nodes)}
        return self.changed(inputs=raw, nodes=nodes, features=features), name

    def files(self) -> Iterator[tuple[str, Any]]:
        """The paths and contents that store the plan."""
        nodes = []
        yield from self.module.contents.items() if self.module else ()
        for index, node in enumerate(self.nodes):
            if node.state and "table" in node.state:
                path, sink = f"plan/table-{index}.parquet", pa.BufferOutputStream()
                pq.write_table(node.state["table"], sink, use_dictionary=False)
                yield path, sink.getvalue()
                node = node.model_copy(update={"state": node.state | {"table": path}})
            nodes.append(node)
        yield _PLAN, files.to_json(self.changed(nodes=nodes).model_dump(mode="json"))

    @classmethod
    def read(cls, content: Callable[[str], bytes]) -> "Plan":
        """The reverse of `files`."""
        document = json.loads(content(_PLAN))
        check_format("the plan", document.get("format_version"), FORMAT_VERSION)
        for node in document["nodes"]:
            if (state := node["state"]) and "table" in state:
                state["table"] = pq.ParquetFile(pa.BufferReader(content(state["table"]))).read(use_threads=False)
        if module := document["module"]:
            module["contents"] = {path: content(path) for path in module["paths"]}
        return cls.model_validate(document)

    @classmethod
    def of(cls, transform: Artifact) -> "Plan":
        return cls.read(transform.read)


@lru_cache(maxsize=2)
def load(folder: str) -> Plan:
    """The plan in a folder that never changes. Workers call this, so that vocabularies stay out of Beam's graph."""
    return Plan.read(lambda path: files.read(files.join(folder, path)))


class Graph:
    """A plan as expressions. Unfitted nodes count as fitted on no rows, which is enough to check their types."""

    def __init__(self, plan: Plan, training: bool) -> None:
        self._plan = plan
        self._inputs = {input.column: input for input in plan.inputs}
        self._by_name = {input.name: input for input in plan.inputs}
        self.values: list[Value] = []
        self.ops: dict[int, Op[Any]] = {}
        self.statistics: dict[int, Statistic] = {}
        """What each unfitted node needs."""
        for index, node in enumerate(plan.nodes):
            try:
                self.values.append(self._value(index, node, training))
            except Unsuitable as problem:
                raise SettingError(node.key, f"{node.op.name} {problem}") from None
        self.outputs = {name: _output(self.values[node]) for name, node in plan.features.items()}
        if module := plan.module:
            results = expr.run_module(module, [self.values[arg].expr for arg in module.args])
            self.outputs |= {field.name: expr.output(results, index) for index, field in enumerate(module.fields)}

    def run(self, feeds: Callable[[str], Array | Text]) -> Iterator[tuple[str, Array]]:
        """The features, computed one at a time."""
        return zip(self.outputs, arrow.run(list(self.outputs.values()), feeds), strict=True)

    def fields(self) -> Iterator[Field]:
        for name, node in self._plan.features.items():
            value = self.values[node]
            if value.base == "id":
                padding = value.missing if value.padded else None
                yield Field(name=name, dtype="int64", shape=value.shape, size=value.size, padding=padding)
            else:
                yield Field(name=name, dtype="float32", shape=value.shape)
        yield from self._plan.module.fields if self._plan.module else ()

    def _value(self, index: int, node: Node, training: bool) -> Value:
        if isinstance(node.op, Column):
            return _raw(self._inputs[node.op.column], node.as_text)
        op = self.ops[index] = OPS[node.op.name](node.op, self._plan.label, training)
        args = [self.values[arg] for arg in node.args]
        for arg in args:
            if arg.base not in op.takes:
                raise Unsuitable(f"takes {' or '.join(_WORDS[base] for base in op.takes)}, not {_WORDS[arg.base]}")
        state = node.state
        if state is None and (statistic := op.statistic(*args)):
            self.statistics[index] = statistic
            state = op.fit(statistic.finish(statistic.summarise(*self._no_rows(statistic.of))))
        return op.apply(state or {}, *args)

    def _no_rows(self, exprs: Sequence[Expr]) -> Iterator[Any]:
        def feed(name: str) -> Array | Text:
            input = self._by_name.get(name)
            empty = np.empty((0, *input.shape) if input else 0)
            return Text(empty.astype(np.int32), pa.array([""])) if input and input.dtype == "string" else empty

        return arrow.run(exprs, feed)


def _raw(input: Input, as_text: bool) -> Value:
    raw = expr.feed(input.name)
    if as_text:
        return Value(raw, "text", input.shape, input.padded)
    numbers = expr.parse_number(raw) if input.dtype == "string" else raw
    unbounded = expr.where(expr.equal(numbers, inputs.MISSING_NUMBER), np.nan, numbers)
    whole, time = input.element in ("int", "bool"), input.element in ("time", "date")
    return Value(finite(numbers), "number", input.shape, input.padded, whole=whole, time=time, unbounded=unbounded)


def _output(value: Value) -> Expr:
    """Features are ids or finite float32. A number that is still missing becomes 0."""
    return value.expr if value.base == "id" else expr.to_float32(expr.fill_nan(value.expr, 0))

"""The plan: how raw columns become features, with all that was fitted. It is stored as plain data, with no pickle.

It is a list of nodes, each an op on earlier nodes or a raw column, so features share what they have in common.
"""

import json
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from shardline.compute import arrays
from shardline.compute.farmhash import scramble
from shardline.features.graph import Feeds, Graph, Node
from shardline.features.module import Module
from shardline.features.schema import Schema
from shardline.ops.base import DRAW_FEED, LABEL_FEED, State
from shardline.registry import PluginError
from shardline.spec.ops import INSTALLED_OPS, split_op
from shardline.store import files
from shardline.store.artifact import Artifact
from shardline.store.documents import check_format
from shardline.tasks import groups
from shardline.tasks.base import task_of
from shardline.tasks.label import Label
from shardline.tensors import inputs
from shardline.tensors.backends.arrow import Array, Text
from shardline.tensors.inputs import Input

FORMAT_VERSION = 1
_DOCUMENT = "plan/plan.json"
_FLOAT64_DIGITS = 53


class Plan(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    inputs: tuple[Input, ...]
    nodes: tuple[Node, ...]
    features: dict[str, int]
    """The index of the node that gives each feature."""
    extras: tuple[str, ...] = ()
    """The features that were added to keep the order of a column's values, and that no setting names."""
    label: Label
    module: Module | None = None
    """The user's `preprocessing_fn`, whose outputs are further features."""

    # Running it

    @cached_property
    def serving(self) -> Graph:
        """The expressions that an exported model computes."""
        return Graph(self.inputs, self.nodes, self.features, self.label, self.module, training=False)

    @cached_property
    def training(self) -> Graph:
        """Differs from `serving` only in ops that must hide a train row's own label from it."""
        return Graph(self.inputs, self.nodes, self.features, self.label, self.module, training=True)

    def feeds(self, table: pa.Table, first_row: int = 0) -> Feeds:
        """Each feed's tensor, made when it is asked for. `first_row` is the table's place in the train split."""
        inputs_by_name = {input.name: input for input in self.inputs}

        def feed(name: str) -> Array | Text:
            if name == LABEL_FEED:
                return task_of(self.label).encode(arrays.whole(table[self.label.column]))
            if name == DRAW_FEED and self.group_columns:  # A group's rows must not learn of each other's labels.
                return groups.draws(groups.of_rows(table, self.group_columns), seed=0)
            if name == DRAW_FEED:
                return _draws(first_row, len(table))
            return inputs.tensor(table, inputs_by_name[name])

        return feed

    def transform(self, table: pa.Table) -> dict[str, Array]:
        """The features of raw rows, as an exported model computes them."""
        return dict(self.serving.run(self.feeds(table)))

    # Asking about it

    @property
    def columns(self) -> list[str]:
        return [input.column for input in self.inputs]

    @property
    def group_columns(self) -> tuple[str, ...]:
        """Those that make the label's groups, if it has any. They are read only in training."""
        return task_of(self.label).grouped_by

    @cached_property
    def shard_schema(self) -> Schema:
        return Schema(features=tuple(self.serving.fields()), label=self.label)

    @property
    def added_spreads(self) -> set[str]:
        """Those of the `extras` that were added because the data crowded a column's values, whatever its type."""
        return {name for name in self.extras if self.nodes[self.features[name]].op.evens_out}

    def features_of(self, column: str) -> list[str]:
        """The features that read a column."""
        readers: set[int] = set()
        for index, node in enumerate(self.nodes):
            if node.op.raw_column == column or not readers.isdisjoint(node.args):
                readers.add(index)
        return [name for name, index in self.features.items() if index in readers]

    def known_texts(self) -> dict[str, pa.Array]:
        """The distinct categories that the ops know, by raw column. One that is only hashed, for example, has none."""
        chunks: dict[str, list[pa.Array]] = defaultdict(list)
        for node in self.nodes:
            known = node.op.known_categories(node.state) if node.state else None
            if known is not None and pa.types.is_string(known.type):
                chunks[self._first_column_of(node)] += known.chunks
        return {column: pa.chunked_array(texts, pa.string()).unique() for column, texts in chunks.items()}

    def _first_column_of(self, node: Node) -> str:
        while node.op.raw_column is None:
            node = self.nodes[node.args[0]]
        return node.op.raw_column

    # Changed copies

    def changed(self, **fields: Any) -> "Plan":
        """A copy with other values in some fields. `model_copy` would keep the cached graphs."""
        current = {name: getattr(self, name) for name in Plan.model_fields}
        return Plan(**current | fields)

    def with_states(self, states: Mapping[int, State]) -> "Plan":
        """With some more nodes fitted, given their states by index."""
        nodes = list(self.nodes)
        for index, state in states.items():
            nodes[index] = nodes[index].model_copy(update={"state": state})
        return self.changed(nodes=nodes)

    def pruned(self) -> "Plan":
        """Without the nodes and inputs that no feature needs."""
        needed = set(self.features.values())
        if self.module:
            needed.update(self.module.args)
        for index in reversed(range(len(self.nodes))):
            if index in needed:
                needed.update(self.nodes[index].args)

        new_index = {old: new for new, old in enumerate(sorted(needed))}
        nodes = []
        for index in sorted(needed):
            node = self.nodes[index]
            nodes.append(node.model_copy(update={"args": tuple(new_index[arg] for arg in node.args)}))
        module = self.module
        if module:
            module = module.model_copy(update={"args": [new_index[arg] for arg in module.args]})
        columns = {node.op.raw_column for node in nodes}
        return self.changed(
            inputs=[input for input in self.inputs if input.column in columns],
            nodes=nodes,
            features={name: new_index[index] for name, index in self.features.items()},
            module=module,
        )

    def without(self, names: Collection[str]) -> "Plan":
        """Without some features, and all that only they need."""
        features = {name: index for name, index in self.features.items() if name not in names}
        extras = [name for name in self.extras if name in features]
        return self.changed(features=features, extras=extras).pruned()

    # Storing it

    def files(self) -> Iterator[tuple[str, Any]]:
        """The paths and contents that store the plan. A state's `table` goes into a Parquet file of its own."""
        if self.module:
            yield from self.module.contents.items()
        states = {}
        for index, node in enumerate(self.nodes):
            if node.state and "table" in node.state:
                path = f"plan/table-{index}.parquet"
                sink = pa.BufferOutputStream()
                pq.write_table(node.state["table"], sink, use_dictionary=False)
                yield path, sink.getvalue()
                states[index] = node.state | {"table": path}
        yield _DOCUMENT, files.to_json(self.with_states(states).model_dump(mode="json"))

    @classmethod
    def read(cls, content: Callable[[str], bytes]) -> "Plan":
        """The reverse of `files`, given a function that reads each path."""
        document = json.loads(content(_DOCUMENT))
        check_format("the plan", document.get("format_version"), FORMAT_VERSION)
        for node in document["nodes"]:
            _check_installed(node["op"])
            state = node["state"]
            if state and "table" in state:
                state["table"] = pq.ParquetFile(pa.BufferReader(content(state["table"]))).read(use_threads=False)
        module = document["module"]
        if module:
            module["contents"] = {path: content(path) for path in module["paths"]}
        return cls.model_validate(document)

    @classmethod
    def of(cls, transform: Artifact) -> "Plan":
        return cls.read(transform.read)

    def share(self, scratch: str) -> str:
        """Store the plan in a new folder under `scratch`, from which workers can `load` it. Returns that folder."""
        folder = files.join(scratch, uuid.uuid4().hex)
        for path, content in self.files():
            files.write(files.join(folder, path), content)
        return folder


@lru_cache(maxsize=2)
def load(folder: str) -> Plan:
    """The plan in a folder that never changes. Workers call this, so that vocabularies stay out of Beam's graph."""
    return Plan.read(lambda path: files.read(files.join(folder, path)))


def _check_installed(written_op: Any) -> None:
    name, _ = split_op(written_op)
    if name not in INSTALLED_OPS:
        raise PluginError(f"the plan uses the op {name!r}, which is not installed; install the package that adds it")


def _draws(first_row: int, rows: int) -> Array:
    """A random number from 0 up to 1 for each row.

    It comes from the row's place, not from its content: that holds the label, which would then decide a row's fold.
    """
    row_numbers = np.arange(first_row, first_row + rows, dtype=np.uint64) + 1
    return (scramble(row_numbers) >> (64 - _FLOAT64_DIGITS)) / 2**_FLOAT64_DIGITS

"""Turning chains of ops into the nodes of a plan, with the vocabularies that a pipeline file may leave out."""

from collections.abc import Sequence
from typing import cast

import pyarrow as pa

from shardline.errors import Key, SettingError, unknown
from shardline.features.graph import Node
from shardline.ops.base import Kind, Op
from shardline.ops.bucketize import Bucketize
from shardline.ops.column import Column
from shardline.ops.vocabulary import Vocabulary
from shardline.spec.features import FeatureSettings
from shardline.spec.ops import OpSettings
from shardline.tensors import inputs
from shardline.tensors.inputs import ColumnLayout, Input


class NodeBuilder:
    """Collects nodes. Its methods return a node's index, and add no node that is there already."""

    def __init__(self, settings: FeatureSettings, schema: pa.Schema, label: str) -> None:
        self.nodes: list[Node] = []
        self._settings = settings
        self._schema = schema
        self._label = label
        self._kinds: list[Kind] = []
        """What each node gives."""
        self._indices: dict[tuple[str, str, tuple[int, ...], bool], int] = {}

    def column_feature(self, column: str, chain: Sequence[OpSettings], key: Key, first_place: int = 0) -> int:
        """A column taken through a chain. `first_place` is the place of the chain's first op under `key`."""
        ops = _as_ops(chain)
        element = self._layout(column, key).element
        as_text = element == "text" or (element in ("int", "float") and _wants_categories(ops))
        start = self._node(Column(column=column), (), key, as_text)
        return self._extend(start, ops, key, first_place)

    def added_feature(self, chain: Sequence[OpSettings], key: Key) -> int:
        """A feature under `add`, whose first op names its columns."""
        first, *rest = _as_ops(chain)
        if first.raw_column is not None:
            return self.column_feature(first.raw_column, rest, key, first_place=1)
        first_key = (*key, 0)
        read = self._column_as_ids if _takes_only_ids(first) else self.raw_column
        args = tuple(read(column, first_key) for column in first.operands)
        return self._extend(self._node(first, args, first_key), rest, key, first_place=1)

    def raw_column(self, column: str, key: Key) -> int:
        """A column as what it holds: text or numbers."""
        as_text = self._layout(column, key).element == "text"
        return self._node(Column(column=column), (), key, as_text)

    def inputs(self, output_names: Sequence[str]) -> tuple[Input, ...]:
        """The columns that the nodes read, in the schema's order. No tensor is named like an output."""
        columns = [node.op.raw_column for node in self.nodes if node.op.raw_column is not None]
        tensor_names = inputs.tensor_names(dict.fromkeys(columns), reserved=output_names)
        read_as_text = {node.op.raw_column for node in self.nodes if node.as_text}
        return tuple(
            self._layout(column, ()).as_input(column, tensor_names[column], as_text=column in read_as_text)
            for column in self._schema.names
            if column in tensor_names
        )

    def _column_as_ids(self, column: str, key: Key) -> int:
        listed = _as_ops(self._settings.columns.get(column, ()))
        if listed and listed[-1].gives == "id":
            return self.column_feature(column, listed, ("features", "columns", column))
        is_discrete = self._layout(column, key).element in ("text", "int", "bool", "date")
        return self.column_feature(column, [Vocabulary() if is_discrete else Bucketize()], key)

    def _extend(self, last: int, ops: Sequence[Op], key: Key, first_place: int) -> int:
        for place, op in enumerate(ops, first_place):
            if _takes_only_ids(op) and self._kinds[last] != "id":
                last = self._node(Vocabulary(), (last,), (*key, place))
            last = self._node(op, (last,), (*key, place))
        if self._kinds[last] == "text":  # A model cannot take text.
            last = self._node(Vocabulary(), (last,), key)
        return last

    def _node(self, op: Op, args: tuple[int, ...], key: Key, as_text: bool = False) -> int:
        # An op with a list among its settings has no hash.
        identity = (op.name, op.model_dump_json(exclude_defaults=True), args, as_text)
        if identity not in self._indices:
            self._indices[identity] = len(self.nodes)
            self.nodes.append(Node(op=op, args=args, as_text=as_text, key=key))
            self._kinds.append(self._kind_of(self.nodes[-1]))
        return self._indices[identity]

    def _kind_of(self, node: Node) -> Kind:
        if node.op.gives:
            return node.op.gives
        if node.args:
            return self._kinds[node.args[0]]
        return "text" if node.as_text else "number"

    def _layout(self, column: str, key: Key) -> ColumnLayout:
        """How a column is laid out. It is an error if no feature can use it."""
        if self._schema.get_field_index(column) < 0:
            raise SettingError(key, unknown("column", column, self._schema.names))
        if column == self._label:
            raise SettingError(key, f"{column!r} is the label, so no feature may use it")
        arrow_type = self._schema.field(column).type
        layout = inputs.describe(arrow_type)
        if layout is None:
            raise SettingError(key, f"there are no features for {column!r}, which is {arrow_type}")
        return layout


def _as_ops(chain: Sequence[OpSettings]) -> Sequence[Op]:
    """The settings hold whole ops, but `spec` lies below `ops` and cannot name their class."""
    return cast(Sequence[Op], chain)


def _takes_only_ids(op: Op) -> bool:
    return op.takes == ("id",)


def _wants_categories(ops: Sequence[Op]) -> bool:
    """Whether a number column is to be read as text. The first op that does not suit both ways decides."""
    for op in ops:
        suits_both = op.gives is None and "text" in op.takes and "number" in op.takes
        if op.categorical or not suits_both:
            return op.categorical
    return False

"""From the `features` section and the columns' types to a plan that is ready to fit."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from shardline.errors import Key, SettingError, unknown
from shardline.features.plan import Node, Plan
from shardline.features.schema import Label
from shardline.ops import OPS
from shardline.spec import ops
from shardline.spec.features import FeatureSettings
from shardline.spec.ops import OpSettings
from shardline.tensors import expr, inputs
from shardline.tensors.inputs import Input

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key)$|^(index|row_?number|unnamed_1|unnamed: 0)$)|[a-z](Id|ID)$")
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_GIVE_IDS = (ops.Vocabulary, ops.Bucketize, ops.Hash, ops.Cross)
_VOCABULARY = ops.Vocabulary(min_count=2, top_k=100_000)


@dataclass
class Design:
    plan: Plan
    unless_identifier: dict[str, int] = field(default_factory=dict)
    """Default features to drop if their vocabulary node shows that values hardly ever repeat."""
    unless_complete: dict[str, int] = field(default_factory=dict)
    """Default indicators to drop if the given node counted a value in every row."""
    notices: list[str] = field(default_factory=list)
    module_args: list[int] = field(default_factory=list)


def is_named_like_id(name: str) -> bool:
    return bool(_ID_NAME.search(name))


def default_chain(name: str, kind: pa.DataType) -> tuple[OpSettings, ...] | None:
    """The ops for a column that is not listed, or None if its type has none."""
    if (described := inputs.describe(kind)) is None:
        return None
    element, shape, padded = described
    if element == "text" or (element == "int" and (padded or (not shape and is_named_like_id(name)))):
        return (_VOCABULARY,)
    if element == "date":
        return (ops.Calendar(parts=("year", "month", "day", "weekday")),)
    return (ops.Calendar(),) if element == "time" else (ops.ZScore(),)


def design(
    settings: FeatureSettings,
    schema: pa.Schema,
    label: Label,
    unused: Collection[str | None] = (),
    unseen: Collection[str] = (),
    for_module: Sequence[str] = (),
) -> Design:
    """Columns in `unused` get no feature unless they are listed. Those in `unseen` have had no value to type.

    The plan also gets a node for each raw column in `for_module`.
    """
    named = {*settings.columns, *(name for chain in settings.add.values() for name in chain[0].operands)}
    # Integers suit every op, as numbers or as categories.
    schema = pa.schema(f.with_type(pa.int64()) if f.name in unseen and f.name in named else f for f in schema)
    names = set(schema.names)  # Arrow makes the list anew each time.
    for index, name in enumerate(settings.exclude):
        if name not in names:
            raise SettingError(("features", "exclude", index), unknown("column", name, schema.names))
    for section in ("columns", "module_inputs"):
        for name in getattr(settings, section):
            if name not in names:
                raise SettingError(("features", section, name), unknown("column", name, schema.names))
    builder = _Builder(settings, schema, label)
    features: dict[str, int] = {}
    identifiers, indicators, notices = {}, {}, []
    extras: list[str] = []
    taken = {*names, *settings.add}
    for column in schema:
        name, key = column.name, ("features", "columns", column.name)
        if name in settings.columns:
            features[name] = builder.feature(name, settings.columns[name], key)
        elif settings.module or name in (label.column, *settings.exclude, *unused):
            continue
        elif _PANDAS_INDEX.fullmatch(name) and pa.types.is_integer(column.type):
            notices.append(f"left out {name!r}: it is the row number that pandas saved")
        elif (chain := default_chain(name, column.type)) is None:
            notices.append(f"left out {name!r}: there are no features for {column.type}")
        else:
            features[name] = builder.feature(name, chain, key)
            if chain == (_VOCABULARY,):
                identifiers[name] = features[name]
            if not inputs.is_scalar(column.type):
                continue
            indicator = f"{name}_missing"
            if chain == (ops.ZScore(),) and indicator not in taken:
                features[indicator] = builder.feature(name, [ops.Missing()], key)
                indicators[indicator] = features[name]
            # The parts of a calendar drop the minutes, and a tree needs several splits for "after this moment".
            time = f"{name}_time"
            if isinstance(chain[0], ops.Calendar) and time not in taken:
                features[time] = builder.feature(name, [ops.ZScore()], key)
                extras.append(time)
    for name, chain in settings.add.items():
        if name in features or name == label.column:
            raise SettingError(("features", "add", name), "is the name of a column's own feature, or of the label")
        features[name] = builder.added(chain, ("features", "add", name))
    module_args = [builder.raw(name, ("features", "module")) for name in for_module]
    if not features and not settings.module:
        raise SettingError(("features",), "no column is left to be a feature")
    plan = Plan(inputs=builder.raw_inputs(), nodes=tuple(builder.nodes), features=features, extras=extras, label=label)
    _ = plan.training  # Building the graph checks each op against what it is given.
    return Design(plan, identifiers, indicators, notices, module_args)


def check_onnx(plan: Plan) -> None:
    if plan.module and plan.module.onnx_problem:
        remedy = "declare that feature under `features.columns` instead, or take `onnx` out of `export`"
        raise SettingError(("features", "module"), f"cannot go into ONNX: {plan.module.onnx_problem}; {remedy}")
    for node, value in zip(plan.nodes, plan.serving.values, strict=True):
        if any(part.primitive == "hash_bucket" for part in expr.ordered([value.expr])):
            remedy = "use `{vocabulary: {top_k: N}}`, or take `onnx` out of `export`"
            raise SettingError(node.key, f"standard ONNX cannot hash text; {remedy}")


class _Builder:
    def __init__(self, settings: FeatureSettings, schema: pa.Schema, label: Label) -> None:
        self.nodes: list[Node] = []
        self._settings, self._schema, self._label = settings, schema, label
        self._known: dict[tuple[OpSettings, tuple[int, ...], bool], int] = {}

    def feature(self, column: str, chain: Sequence[OpSettings], key: Key, first: int = 0) -> int:
        """The node for a column taken through a chain, whose first op has the index `first` in the file."""
        element = self._describe(column, key)[0]
        deciding = next((op for op in chain if not isinstance(op, ops.Impute)), None)
        categorical = deciding is not None and OPS[deciding.name].categorical
        as_text = element == "text" or (element in ("int", "float") and categorical)
        return self._extend(self._node(ops.Column(column=column), (), key, as_text), chain, key, first)

    def added(self, chain: Sequence[OpSettings], key: Key) -> int:
        start, place = chain[0], (*key, 0)
        if isinstance(start, ops.Column):
            return self.feature(start.column, chain[1:], key, first=1)
        if isinstance(start, ops.Cross):
            args = [self._ids(column, place) for column in start.operands]
        else:
            args = [self.raw(column, place) for column in start.operands]
        return self._extend(self._node(start, tuple(args), place), chain[1:], key, first=1)

    def raw_inputs(self) -> tuple[Input, ...]:
        raw = [(node.op.column, node.as_text) for node in self.nodes if isinstance(node.op, ops.Column)]
        names, text = inputs.tensor_names(dict(raw)), {column for column, as_text in raw if as_text}
        return tuple(
            Input(
                column=column,
                name=names[column],
                dtype="string" if column in text else "float64",
                **dict(zip(("element", "shape", "padded"), self._describe(column, ()), strict=True)),
            )
            for column in self._schema.names
            if column in names
        )

    def raw(self, column: str, key: Key) -> int:
        return self._node(ops.Column(column=column), (), key, self._describe(column, key)[0] == "text")

    def _ids(self, column: str, key: Key) -> int:
        listed = self._settings.columns.get(column, ())
        if listed and isinstance(listed[-1], _GIVE_IDS):
            return self.feature(column, listed, ("features", "columns", column))
        discrete = self._describe(column, key)[0] in ("text", "int", "bool", "date")
        return self.feature(column, [ops.Vocabulary() if discrete else ops.Bucketize()], key)

    def _extend(self, node: int, chain: Sequence[OpSettings], key: Key, first: int) -> int:
        for index, op in enumerate(chain, first):
            if isinstance(op, ops.OneHot) and not isinstance(self.nodes[node].op, _GIVE_IDS):
                node = self._node(ops.Vocabulary(), (node,), (*key, index))
            node = self._node(op, (node,), (*key, index))
        start = node
        while isinstance(self.nodes[start].op, ops.Impute):
            (start,) = self.nodes[start].args
        # A model cannot take text.
        return self._node(ops.Vocabulary(), (node,), key) if self.nodes[start].as_text else node

    def _node(self, op: OpSettings, args: tuple[int, ...], key: Key, as_text: bool = False) -> int:
        if (op, args, as_text) not in self._known:
            self._known[op, args, as_text] = len(self.nodes)
            self.nodes.append(Node(op=op, args=args, as_text=as_text, key=key))
        return self._known[op, args, as_text]

    def _describe(self, column: str, key: Key) -> tuple[inputs.Element, tuple[int, ...], bool]:
        if self._schema.get_field_index(column) < 0:
            raise SettingError(key, unknown("column", column, self._schema.names))
        if column == self._label.column:
            raise SettingError(key, f"{column!r} is the label, so no feature may use it")
        kind = self._schema.field(column).type
        if (described := inputs.describe(kind)) is None:
            raise SettingError(key, f"there are no features for {column!r}, which is {kind}")
        return described

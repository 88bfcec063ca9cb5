"""From the `features` section and the columns' types to a plan that is ready to fit."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from shardline.errors import SettingError, unknown
from shardline.features.chains import NodeBuilder
from shardline.features.plan import Plan
from shardline.ops.base import Op
from shardline.ops.calendar import Calendar
from shardline.ops.missing import Missing
from shardline.ops.vocabulary import Vocabulary
from shardline.ops.zscore import ZScore
from shardline.spec.features import FeatureSettings
from shardline.tasks.base import task_of
from shardline.tasks.label import Label
from shardline.tensors import expr, inputs

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key)$|^(index|row_?number|unnamed_1|unnamed: 0)$)|[a-z](Id|ID)$")
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")

EVERY_CATEGORY = Vocabulary(min_count=1, top_k=100_000)
"""For a model that learns even from a category that is seen once, as one that encodes categories out of fold does."""

_Role = Literal["category", "date", "time", "number"]
_DEFAULT_OPS: dict[_Role, Op] = {
    "category": Vocabulary(min_count=2, top_k=100_000),
    "date": Calendar(parts=("year", "month", "day", "weekday")),
    "time": Calendar(),
    "number": ZScore(),
}


@dataclass(frozen=True)
class Design:
    """An unfitted plan, and the default features in it that fitting may show to be useless."""

    plan: Plan
    unless_identifier: dict[str, int]
    """Features to drop if the given vocabulary node shows that values hardly ever repeat."""
    unless_complete: dict[str, int]
    """Indicators of missing values to drop if the given node counted a value in every row, or in none."""
    notices: list[str]
    module_args: list[int]
    """The nodes of the raw columns that the user's module takes."""


def design(
    settings: FeatureSettings,
    schema: pa.Schema,
    label: Label,
    unused: Collection[str | None] = (),
    unseen: Collection[str] = (),
    for_module: Sequence[str] = (),
    keeps_rare: bool = False,
) -> Design:
    """Design the features of a table, and check each op against what it is given.

    Columns in `unused` get no feature unless they are listed. Those in `unseen` have had no value to tell their type.
    The plan also gets a node for each raw column in `for_module`. With `keeps_rare`, a category that is not listed
    gets `EVERY_CATEGORY`.
    """
    _check_column_names(settings, schema)
    schema = _as_integers(schema, settings.used_columns.intersection(unseen))
    builder = NodeBuilder(settings, schema, label.column)
    defaults = _Defaults(builder, taken={*schema.names, *settings.add}, keeps_rare=keeps_rare)
    without_default = {label.column, *settings.exclude, *unused}

    features: dict[str, int] = {}
    for column in schema:
        if column.name in settings.columns:
            key = ("features", "columns", column.name)
            features[column.name] = builder.column_feature(column.name, settings.columns[column.name], key)
        elif not settings.module and column.name not in without_default:
            features |= defaults.features_of(column)
    for name, chain in settings.add.items():
        if name in features or name == label.column:
            raise SettingError(("features", "add", name), "is the name of a column's own feature, or of the label")
        features[name] = builder.added_feature(chain, ("features", "add", name))
    module_args = [builder.raw_column(name, ("features", "module")) for name in for_module]
    if not features and not settings.module:
        raise SettingError(("features",), "no column is left to be a feature")

    raw_inputs = builder.inputs([output.name for output in task_of(label).outputs])
    plan = Plan(inputs=raw_inputs, nodes=builder.nodes, features=features, extras=defaults.extras, label=label)
    _ = plan.training  # Building the graph is what checks the ops.
    return Design(plan, defaults.unless_identifier, defaults.unless_complete, defaults.notices, module_args)


def check_onnx(plan: Plan, format: str = "onnx") -> None:
    """Refuse a plan that ONNX cannot compute. `format` is the export format that would hold the ONNX model."""
    if plan.module and plan.module.onnx_problem:
        remedy = f"declare that feature under `features.columns` instead, or take `{format}` out of `export`"
        raise SettingError(("features", "module"), f"cannot go into ONNX: {plan.module.onnx_problem}; {remedy}")
    for node, value in zip(plan.nodes, plan.serving.values, strict=True):
        if expr.hashes_text([value.expr]):
            remedy = f"use `{{vocabulary: {{top_k: N}}}}`, or take `{format}` out of `export`"
            raise SettingError(node.key, f"standard ONNX cannot hash text; {remedy}")


def is_named_like_id(name: str) -> bool:
    return bool(_ID_NAME.search(name))


def _role(name: str, arrow_type: pa.DataType) -> _Role | None:
    """What a column that is not listed is taken for."""
    layout = inputs.describe(arrow_type)
    if layout is None:
        return None
    match layout.element:
        case "text":
            return "category"
        case "int" if layout.padded or (not layout.shape and is_named_like_id(name)):
            return "category"
        case "date" | "time":
            return layout.element
    return "number"


class _Defaults:
    """Makes the features of the columns that are not listed, and notes what `Design` tells of them."""

    def __init__(self, builder: NodeBuilder, taken: Collection[str], keeps_rare: bool) -> None:
        self._ops = dict(_DEFAULT_OPS)
        if keeps_rare:
            self._ops["category"] = EVERY_CATEGORY
        self._builder = builder
        self._taken = taken
        self.unless_identifier: dict[str, int] = {}
        self.unless_complete: dict[str, int] = {}
        self.extras: list[str] = []
        self.notices: list[str] = []

    def features_of(self, column: pa.Field) -> dict[str, int]:
        """The column's own feature and any that accompanies it, each with its node."""
        name = column.name
        if _PANDAS_INDEX.fullmatch(name) and pa.types.is_integer(column.type):
            self.notices.append(f"left out {name!r}: it is the row number that pandas saved")
            return {}
        role = _role(name, column.type)
        if role is None:
            self.notices.append(f"left out {name!r}: there are no features for {column.type}")
            return {}

        features = {name: self._feature(name, self._ops[role])}
        if role == "category":
            self.unless_identifier[name] = features[name]
        if not inputs.is_scalar(column.type):
            return features
        indicator = f"{name}_missing"
        if role == "number" and indicator not in self._taken:
            features[indicator] = self._feature(name, Missing())
            self.unless_complete[indicator] = features[name]
        # The parts of a calendar drop the minutes, and a tree needs several splits for "after this moment".
        moment = f"{name}_time"
        if role in ("date", "time") and moment not in self._taken:
            features[moment] = self._feature(name, _DEFAULT_OPS["number"])
            self.extras.append(moment)
        return features

    def _feature(self, column: str, op: Op) -> int:
        return self._builder.column_feature(column, [op], ("features", "columns", column))


def _check_column_names(settings: FeatureSettings, schema: pa.Schema) -> None:
    names = set(schema.names)
    for index, name in enumerate(settings.exclude):
        if name not in names:
            raise SettingError(("features", "exclude", index), unknown("column", name, schema.names))
    for section, listed in (("columns", settings.columns), ("module_inputs", settings.module_inputs)):
        for name in listed:
            if name not in names:
                raise SettingError(("features", section, name), unknown("column", name, schema.names))


def _as_integers(schema: pa.Schema, columns: Collection[str]) -> pa.Schema:
    """The schema with these columns as integers, which suit every op, as numbers or as categories."""
    return pa.schema(field.with_type(pa.int64()) if field.name in columns else field for field in schema)

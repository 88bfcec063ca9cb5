"""The primitives of a formula as MLeap's built-in transformers.

Those have no comparison, no choice between two columns and no rounding, so these are made of exact arithmetic.
"""

import math
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from shardline.export.formats.mleap import trees
from shardline.export.formats.mleap.bundle import Attribute, Stage, list_of, scalar_shape
from shardline.export.formula import Formula
from shardline.models.gbdt.forest import Forest
from shardline.tensors import expr
from shardline.tensors.backends.arrow import Array
from shardline.tensors.inputs import MISSING_NUMBER

Value = str | float
"""The name of a column, or a constant."""

# 29 is how many more bits float64 has than float32.
_VELTKAMP_FACTOR = 2.0**29 + 1


def stages_of(formula: Formula) -> list[Stage]:
    pipeline = _Pipeline()

    @cache
    def feed(name: str) -> Value:
        return name if formula.feeds[name].dtype == "string" else pipeline.parse_number(name)

    # A pipeline reports each input with the type that its last reader takes, which for these must be text.
    parsed = formula.calls_of("parse_number")
    values = list(expr.evaluate([*parsed, *formula.results], pipeline, feed))
    value_of = dict(zip(formula.results, values[len(parsed) :], strict=True))
    for output, cells in formula.outputs.items():
        if output.shape:
            pipeline.rename(pipeline.vector([value_of[cell] for cell in cells]), output.name)
        else:
            pipeline.rename(value_of[cells[0]], output.name)
    return pipeline.stages


def _unary(operation: str) -> Any:
    """A method of `_Pipeline` that is one `math_unary`."""
    return lambda self, x: self.stage("math_unary", x, operation={"string": operation})


def _binary(operation: str) -> Any:
    """A method of `_Pipeline` that is one `math_binary`."""
    return lambda self, x, y: self.math_binary(operation, x, y)


class _Pipeline:
    """Collects the stages. Each adds one column, whose name starts with an underscore, as no input's does."""

    def __init__(self) -> None:
        self.stages: list[Stage] = []
        self._matrices: dict[tuple[Value, ...], str] = {}

    def stage(self, op: str, x: Value, **attributes: Attribute) -> str:
        """Add a transformer of one column, and return the column that it gives."""
        return self._add(op, {"input": self._column(x)}, attributes)

    def math_binary(self, operation: str, x: Value, y: Value) -> str:
        inputs = {}
        attributes: dict[str, Attribute] = {"operation": {"string": operation}}
        for side, value in {"a": x, "b": y}.items():
            if isinstance(value, str) or not math.isfinite(value):
                inputs[f"input_{side}"] = self._column(value)
            else:
                attributes[f"d{side}"] = {"double": value}
        return self._add("math_binary", inputs, attributes)

    def vector(self, values: Sequence[Value]) -> str:
        inputs = {f"input{place}": self._column(value) for place, value in enumerate(values)}
        shapes = list_of("data_shape", [scalar_shape()] * len(values))
        return self._add("vector_assembler", inputs, {"input_shapes": shapes})

    def rename(self, column: Value, name: str) -> None:
        """Give an output its name."""
        for stage in self.stages:
            for ports in (stage.inputs, stage.outputs):
                ports.update({port: name for port in ports if ports[port] == column})

    # The primitives

    add = _binary("add")
    subtract = _binary("sub")
    multiply = _binary("mul")
    divide = _binary("div")
    maximum = _binary("max")
    absolute = _unary("abs")
    sin = _unary("sin")
    exp = _unary("exp")
    log = _unary("log")
    sqrt = _unary("sqrt")

    def constant(self, value: float) -> Value:
        return value

    def less(self, x: Value, y: Value) -> Value:
        if isinstance(x, str) or not math.isfinite(x):
            return self.less(0, self.subtract(y, x))
        return self.stage("binarizer", y, threshold={"double": x}, input_shapes={"data_shape": scalar_shape()})

    def equal(self, x: Value, y: Value) -> Value:
        return self.less(self.absolute(self.subtract(x, y)), math.ulp(0))

    def is_nan(self, x: Value) -> Value:
        return self.math_binary("sub", 1, self.less(-1, self.absolute(x)))

    def where(self, condition: Value, then: Value, otherwise: Value) -> Value:
        # Any number to the power of 0 is 1, even NaN. Multiplying by 0 would not be rid of a NaN.
        chosen = self.math_binary("pow", then, condition)
        other = self.math_binary("pow", otherwise, self.subtract(1, condition))
        return self.math_binary("mul", chosen, other)

    def fill_nan(self, x: Value, value: float) -> Value:
        if not math.isfinite(value):
            return self.where(self.is_nan(x), value, x)
        return self.stage("imputer", x, surrogate_value={"double": value}, strategy={"string": "constant"})

    def parse_number(self, raw: Value) -> Value:
        """MLeap casts a text itself. A null becomes the number that the features take for a missing one."""
        return self.fill_nan(raw, MISSING_NUMBER)

    def clip(self, x: Value, low: Value, high: Value) -> Value:
        return self.math_binary("min", self.maximum(x, low), high)

    def floor(self, x: Value) -> Value:
        fraction = self.math_binary("rem", x, 1)  # It has the sign of x.
        return self.math_binary("sub", self.subtract(x, fraction), self.less(fraction, 0))

    def round_to_float32(self, x: Value) -> Value:
        """Veltkamp's splitting. Below float32's normal range, which ends at 1e-38, it keeps too many digits."""
        scaled = self.multiply(x, _VELTKAMP_FACTOR)
        return self.math_binary("sub", scaled, self.subtract(scaled, x))

    def lookup(self, x: Value, ids: Mapping[Any, int], default: int) -> Value:
        if not isinstance(next(iter(ids)), str):
            keys = np.array(list(ids), np.float64)
            edges = np.union1d(keys, np.nextafter(keys, np.inf))  # Each key gets a bucket of its own.
            table = np.array([default, *(ids.get(edge, default) for edge in edges.tolist())], np.float64)
            return self.gather(self.search_sorted(x, edges), table)
        id_of_text = self.stage(
            "string_map",
            x,
            labels=list_of("string", list(ids)),
            values=list_of("double", list(ids.values())),
            handle_invalid={"string": "keep"},
            default_value={"double": default},
        )
        # A null has got the default, but must count as the empty text.
        return self.math_binary("add", id_of_text, self._if_null(x, ids.get("", default) - default))

    def gather(self, place: Value, table: Array) -> Value:
        is_nan = np.isnan(table)
        if is_nan.any():  # JSON cannot hold it.
            filled = self.gather(place, np.where(is_nan, 0, table))
            return self.where(self.gather(place, is_nan.astype(float)), math.nan, filled)
        attributes = {
            "boundaries": list_of("double", range(len(table))),
            "predictions": list_of("double", table.tolist()),
            "isotonic": {"boolean": True},
        }
        # At a boundary it gives that boundary's prediction, whether or not the predictions rise.
        return self._add("isotonic_regression", {"features": self._column(place)}, attributes, "prediction")

    def search_sorted(self, x: Value, edges: Array) -> Value:
        splits = [-sys.float_info.max, *edges.tolist(), sys.float_info.max]
        # Java's search puts -0.0 below 0.0. Adding 0 takes the sign away.
        return self.stage("bucketizer", self.add(x, 0), splits=list_of("double", splits))

    def take(self, place: Value, texts: Sequence[str]) -> Value:
        return self.stage("reverse_string_indexer", place, labels=list_of("string", texts))

    def sum_of_trees(self, *columns: Value, forest: Forest, output: int) -> Value:
        if columns not in self._matrices:
            self._matrices[columns] = self.vector(columns)
        total = self._next_name()
        self.stages.append(trees.sum_of_trees(forest, output, self._matrices[columns], len(columns), total))
        return total

    def _if_null(self, text: Value, amount: float) -> str:
        """The amount where a text is null, and else 0. Hashing into one bucket counts the values that are not null."""
        hashing: dict[str, Attribute] = {
            "num_features": {"long": 1},
            "input_names": list_of("string", [text]),
            "categorical_cols": list_of("string", [text]),
            "basic_types": list_of("basic_type", ["string"]),
            "input_shapes": list_of("data_shape", [scalar_shape(nullable=True)]),
        }
        count = self._add("feature_hasher", {"input0": self._column(text)}, hashing)
        coefficients = {"type": "tensor", "double": [-amount], "shape": {"dimensions": [{"size": 1, "name": ""}]}}
        line: dict[str, Attribute] = {"coefficients": coefficients, "intercept": {"double": amount}}
        return self._add("linear_regression", {"features": count}, line, "prediction")

    def _column(self, value: Value) -> str:
        """A constant becomes a column. JSON cannot hold NaN or an infinity, so those are computed."""
        if isinstance(value, str):
            return value
        if math.isfinite(value):
            return self.math_binary("add", value, 0)
        return self.math_binary("div", 0 if math.isnan(value) else math.copysign(1, value), 0)

    def _add(self, op: str, inputs: dict[str, str], attributes: Mapping[str, Attribute], port: str = "output") -> str:
        column = self._next_name()
        self.stages.append(Stage(op, inputs, {port: column}, attributes))
        return column

    def _next_name(self) -> str:
        return f"_{len(self.stages)}"

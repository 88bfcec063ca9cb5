"""The primitives of a formula as PMML's derived fields. What is NaN in the formula is missing in PMML."""

import math
from collections.abc import Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import Element

from shardline.export.formats.pmml import trees
from shardline.export.formats.pmml.elements import constant, element, number, operational_type
from shardline.models.gbdt.forest import Forest
from shardline.tensors.backends.arrow import Array

Value = str | float
"""The name of a field, or a constant."""


def _apply(function: str, *arguments: Value | Element, **attributes: str) -> Element:
    return element("Apply", *map(expression, arguments), function=function, **attributes)


def expression(value: Value | Element) -> Element:
    if isinstance(value, Element):
        return value
    return element("FieldRef", field=value) if isinstance(value, str) else constant(value)


def _if_present(values: Sequence[Value], then: Element, *otherwise: Value) -> Element:
    """With no `otherwise`, the result is missing if a value is. JPMML's functions refuse a missing value."""
    tests = [_apply("isNotMissing", value) for value in values if isinstance(value, str) or math.isnan(value)]
    if not tests:
        return then
    return _apply("if", tests[0] if len(tests) == 1 else _apply("and", *tests), then, *otherwise)


def _function(primitive: str, function: str) -> Any:
    """A method of `Fields` for a primitive that is one of PMML's functions."""

    def method(self: "Fields", *values: Value) -> Value:
        result = _apply(function, *values, invalidValueTreatment="asMissing")  # As that of 0 / 0 is.
        return self.derive(primitive, _if_present(values, result))

    return method


class Fields:
    """Collects a derived field for each step, and a model for each sum of trees."""

    def __init__(self) -> None:
        self.before_trees: list[Element] = []
        self.tree_models: list[Element] = []
        self.after_trees: list[Element] = []
        self._count = 0

    def derive(self, stem: str, definition: Element, data_type: str = "double") -> str:
        """Add a field, and return its name."""
        name = self._new_name(stem)
        optype = operational_type(data_type)
        self.after_trees.append(element("DerivedField", definition, name=name, optype=optype, dataType=data_type))
        return name

    def field(self, value: Value) -> str:
        """For the places where PMML takes no constant."""
        return value if isinstance(value, str) else self.derive("constant", constant(value))

    # The primitives

    add = _function("add", "+")
    subtract = _function("subtract", "-")
    multiply = _function("multiply", "*")
    divide = _function("divide", "/")
    absolute = _function("absolute", "abs")
    sin = _function("sin", "sin")
    exp = _function("exp", "exp")
    log = _function("log", "ln")
    sqrt = _function("sqrt", "sqrt")
    maximum = _function("maximum", "max")

    def constant(self, value: float) -> Value:
        return value

    def less(self, x: Value, y: Value) -> Value:
        return self.derive("less", _if_present([x, y], _apply("if", _apply("lessThan", x, y), 1, 0), 0))

    def equal(self, x: Value, y: Value) -> Value:
        return self.derive("equal", _if_present([x, y], _apply("if", _apply("equal", x, y), 1, 0), 0))

    def is_nan(self, x: Value) -> Value:
        return self.derive("missing", _apply("if", _apply("isMissing", x), 1, 0))

    def where(self, condition: Value, then: Value, otherwise: Value) -> Value:
        return self.derive("where", _apply("if", _apply("equal", condition, 1), then, otherwise))

    def fill_nan(self, x: Value, value: float) -> Value:
        return self.derive("fill", _apply("if", _apply("isMissing", x), value, x))

    def clip(self, x: Value, low: Value, high: Value) -> Value:
        return self.derive("clip", _if_present([x], _apply("min", _apply("max", x, low), high)))

    def floor(self, x: Value) -> Value:
        # PMML's own floor gives an integer, which has too few bits for a time in seconds.
        return self.derive("floor", _if_present([x], _apply("-", x, _apply("modulo", x, 1))))

    def round_to_float32(self, x: Value) -> Value:
        rounded = self.derive("float", expression(x), "float")
        return self.derive("double", expression(rounded))  # Or what follows would be computed in float32.

    def parse_number(self, text: Value) -> Value:
        return self.derive("number", expression(text))

    def lookup(self, x: Value, ids: Mapping[str | int, int], default: int) -> Value:
        rows = {str(key): str(value) for key, value in ids.items()}
        if_missing = rows.get("", str(default))  # Its row never matches, but stays: JPMML refuses an empty table.
        return self._map("lookup", x, rows, "double", defaultValue=str(default), mapMissingTo=if_missing)

    def gather(self, place: Value, table: Array) -> Value:
        rows = {str(key): number(value) for key, value in enumerate(table) if not math.isnan(value)}
        return self._map("gather", place, rows, "double")

    def take(self, place: Value, texts: Sequence[str]) -> Value:
        return self._map("class", place, {str(key): text for key, text in enumerate(texts)}, "string")

    def search_sorted(self, x: Value, edges: Array) -> Value:
        bins = []
        for place in range(len(edges) + 1):
            interval = element("Interval", closure="closedOpen")
            if place > 0:
                interval.set("leftMargin", number(edges[place - 1]))
            if place < len(edges):
                interval.set("rightMargin", number(edges[place]))
            bins.append(element("DiscretizeBin", interval, binValue=str(place)))
        return self.derive("bucket", element("Discretize", *bins, field=self.field(x), dataType="double"))

    def sum_of_trees(self, *columns: Value, forest: Forest, output: int) -> Value:
        """All these must come before any step that uses one."""
        names = [self.field(column) for column in columns]
        self.before_trees += self.after_trees
        self.after_trees = []
        total = self._new_name("trees")
        self.tree_models.append(trees.sum_of_trees(forest, output, names, total))
        return total

    def _map(self, stem: str, key: Value, rows: Mapping[str, str], data_type: str, **attributes: str) -> Value:
        table = element("InlineTable")
        for written_key, value in rows.items():
            table.append(element("row", element("data:input", text=written_key), element("data:output", text=value)))
        column = element("FieldColumnPair", field=self.field(key), column="data:input")
        mapping = element("MapValues", column, table, outputColumn="data:output", dataType=data_type, **attributes)
        return self.derive(stem, mapping, data_type)

    def _new_name(self, stem: str) -> str:
        """No input's name has parentheses."""
        self._count += 1
        return f"{stem}({self._count})"

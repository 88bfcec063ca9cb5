"""Avro's types as Arrow's. What Arrow has no plain type for is JSON text: a mixed union, or a record within itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from shardline.tables.row_text import as_json

ORIGINAL_NAME = "shardline.name"
"""A field's property that holds a name which Avro does not allow."""

PRIMITIVES = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "bytes": pa.binary(),
    "string": pa.string(),
}
LOGICAL = {
    "date": pa.date32(),
    "time-millis": pa.time32("ms"),
    "time-micros": pa.time64("us"),
    "timestamp-millis": pa.timestamp("ms", "UTC"),
    "timestamp-micros": pa.timestamp("us", "UTC"),
    "timestamp-nanos": pa.timestamp("ns", "UTC"),
    "local-timestamp-millis": pa.timestamp("ms"),
    "local-timestamp-micros": pa.timestamp("us"),
    "local-timestamp-nanos": pa.timestamp("ns"),
}
_DECIMAL128_DIGITS = 38


@dataclass(frozen=True)
class Translation:
    """The Arrow type for an Avro type."""

    type: pa.DataType
    adapter: Callable[[Any], Any] | None = None
    """What makes a value from fastavro that is not null fit the type, if anything has to."""

    def adapt(self, value: Any) -> Any:
        if value is None or self.adapter is None:
            return value
        return self.adapter(value)


_NamedTypes = dict[str, Translation]


def row_type(schema: Any) -> tuple[Translation, list[str]]:
    """The struct for a file's rows, and the columns' names. A file of anything but records has the column `value`."""
    row = _translate(schema, {})
    if not pa.types.is_struct(row.type):
        return Translation(pa.struct({"value": row.type}), lambda value: {"value": row.adapt(value)}), ["value"]
    if isinstance(schema, dict):
        names = [field.get(ORIGINAL_NAME, field["name"]) for field in schema["fields"]]
    else:  # It is a union of null and a record.
        names = [field.name for field in row.type]
    return Translation(row.type, row.adapt if row.adapter else None), names


def _translate(schema: Any, named: _NamedTypes) -> Translation:
    """`named` gathers the types that are defined, to which later ones may refer."""
    if isinstance(schema, list):
        return _union([_translate(choice, named) for choice in schema if choice != "null"])
    if isinstance(schema, dict):
        translation = _complex(schema, named)
        if "name" in schema:
            named[schema["name"]] = translation
        return translation
    if schema in PRIMITIVES:
        return Translation(PRIMITIVES[schema])
    return named.get(schema, Translation(pa.string(), as_json))


def _union(choices: list[Translation]) -> Translation:
    if not choices:
        return Translation(pa.null())
    if len(choices) == 1:
        return choices[0]
    kinds = [choice.type for choice in choices]
    if all(map(pa.types.is_integer, kinds)):
        return Translation(pa.int64())
    if all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in kinds):
        return Translation(pa.float64(), _exact_float)
    return Translation(pa.string(), _as_text)


def _complex(schema: dict[str, Any], named: _NamedTypes) -> Translation:
    kind = schema["type"]
    logical = schema.get("logicalType")
    if logical == "decimal" and kind in ("bytes", "fixed"):
        decimal = pa.decimal128 if schema["precision"] <= _DECIMAL128_DIGITS else pa.decimal256
        return Translation(decimal(schema["precision"], schema.get("scale", 0)))
    if logical in LOGICAL and kind in ("int", "long"):
        return Translation(LOGICAL[logical])
    if logical == "uuid" and kind == "string":
        return Translation(pa.string(), str)
    if kind == "enum":
        return Translation(pa.string())
    if kind == "fixed":
        return Translation(pa.binary())
    if kind == "array":
        return _array(_translate(schema["items"], named))
    if kind == "map":
        return _map(_translate(schema["values"], named))
    if kind in ("record", "error"):
        return _record({field["name"]: _translate(field["type"], named) for field in schema["fields"]})
    return _translate(kind, named)


def _array(item: Translation) -> Translation:
    def adapt_items(values: list[Any]) -> list[Any]:
        return [item.adapt(value) for value in values]

    return Translation(pa.list_(item.type), adapt_items if item.adapter else None)


def _map(item: Translation) -> Translation:
    def adapt_values(values: dict[str, Any]) -> dict[str, Any]:
        return {key: item.adapt(value) for key, value in values.items()}

    return Translation(pa.map_(pa.string(), item.type), adapt_values if item.adapter else None)


def _record(fields: dict[str, Translation]) -> Translation:
    adapted = {name: field for name, field in fields.items() if field.adapter}

    def adapt_fields(record: dict[str, Any]) -> dict[str, Any]:
        return record | {name: field.adapt(record[name]) for name, field in adapted.items()}

    kind = pa.struct({name: field.type for name, field in fields.items()})
    return Translation(kind, adapt_fields if adapted else None)


def _exact_float(number: int | float) -> float:
    if isinstance(number, int) and float(number) != number:
        raise ValueError(f"{number} is in a union with doubles, and no double equals it; store the field as one type")
    return float(number)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else as_json(value)

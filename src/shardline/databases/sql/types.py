"""The one Arrow type that each SQL type becomes, whichever driver delivers it.

sqlglot's `DataType.build` is not used: it refuses 2 of 53 names that are read here, `numeric(5,-2)` among them.
"""

from __future__ import annotations

import re
from functools import cache

from shardline.lazy import pa

_DECIMAL128_DIGITS = 38
_DECIMAL256_DIGITS = 76
_CLICKHOUSE_WRAPPER = re.compile(r"(?:nullable|lowcardinality)\((.*)\)")
_ARRAY = re.compile(r"(.*)\[\]|array\((.*)\)|(.*) array(?:\[\d+\])?")
_DECIMAL = re.compile(
    r"(?:numeric|decimal|number|dec)(?: ?\((?P<precision>\d+)(?:, ?(?P<scale>-?\d+))?\))?( unsigned)?"
)
_SIZES = re.compile(r" ?\([\d, ]*\)")


def time() -> pa.DataType:
    return pa.time64("us")


def duration() -> pa.DataType:
    return pa.duration("us")


def timestamp() -> pa.DataType:
    return pa.timestamp("us")


def timestamptz() -> pa.DataType:
    return pa.timestamp("us", "UTC")


def unsigned_bigint() -> pa.DataType:
    return pa.decimal128(20, 0)


def decimal(precision: int | None, scale: int | None) -> pa.DataType:
    """The exact type for a DECIMAL, or float64 for one that has no fixed scale or too many digits."""
    if not precision or precision < 0 or scale is None:
        return pa.float64()
    if scale < 0:  # It stands for zeros before the point.
        precision -= scale
        scale = 0
    precision = max(precision, scale)
    if precision <= _DECIMAL128_DIGITS:
        return pa.decimal128(precision, scale)
    if precision <= _DECIMAL256_DIGITS:
        return pa.decimal256(precision, scale)
    return pa.float64()


def from_sql(sql_type: str) -> pa.DataType | None:
    """The type for a name like `numeric(12,2)` or `integer[]`, or None if it is not one of the usual ones."""
    name = sql_type.strip().lower()

    wrapper = _CLICKHOUSE_WRAPPER.fullmatch(name)
    if wrapper:
        return from_sql(wrapper[1])

    array = _ARRAY.fullmatch(name)
    if array:
        item_type = from_sql(array[1] or array[2] or array[3] or "")
        return None if item_type is None else pa.list_(item_type)

    number = _DECIMAL.fullmatch(name)
    if number:
        return decimal(int(number["precision"] or 0), int(number["scale"] or 0))

    bare_name = _SIZES.sub("", name)
    for pattern, arrow_type in _by_name().items():
        if re.fullmatch(pattern, bare_name):
            return arrow_type
    return None


@cache
def _by_name() -> dict[str, pa.DataType]:
    return {
        r"bool(ean)?": pa.bool_(),
        r"bigint unsigned|unsigned big ?int|ubigint|uint64": unsigned_bigint(),
        r"(tiny|small|medium|big)?int(eger)?( unsigned)?|u?int(2|4|8|16|32)|int64|(small|big)?serial|year": pa.int64(),
        r"real|float4|float32": pa.float32(),
        r"float|float8|float64|double( precision)?|decfloat": pa.float64(),
        r"date(32)?": pa.date32(),
        r"time( without time zone)?": time(),
        r"timestamp( without time zone)?|(small)?datetime(2|64)?": timestamp(),
        r"timestamptz|timestamp with( local)? time zone|datetimeoffset": timestamptz(),
        r"bytea|bytes|(var)?binary|binary (varying|large object)|(tiny|medium|long)?blob": pa.binary(),
        r"bpchar|n?(var)?char2?|character( varying| large object)?|(tiny|medium|long)?text|clob|string": pa.string(),
        r"name|uuid|jsonb?": pa.string(),
    }


def from_arrow(delivered: pa.DataType) -> pa.DataType:
    """The type for one that an Arrow-native driver delivers."""
    from shardline.tables.arrow_types import plain_type

    types = pa.types
    if isinstance(delivered, pa.BaseExtensionType):
        return pa.string() if delivered.extension_name == "arrow.uuid" else from_arrow(delivered.storage_type)
    if types.is_integer(delivered):
        return unsigned_bigint() if delivered == pa.uint64() else pa.int64()
    if types.is_decimal(delivered):
        return decimal(delivered.precision, delivered.scale)
    if types.is_timestamp(delivered):
        return timestamptz() if delivered.tz else timestamp()
    if types.is_time(delivered):
        return time()
    if types.is_interval(delivered) or types.is_duration(delivered):
        return duration()
    if types.is_large_binary(delivered) or types.is_fixed_size_binary(delivered) or types.is_binary_view(delivered):
        return pa.binary()
    if types.is_fixed_size_list(delivered):
        return pa.list_(from_arrow(delivered.value_type), delivered.list_size)
    if types.is_list(delivered) or types.is_large_list(delivered):
        return pa.list_(from_arrow(delivered.value_type))
    return plain_type(delivered)

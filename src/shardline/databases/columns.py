"""A result's columns, and the one Arrow type that each SQL type becomes, whichever driver delivers it."""

import re
from dataclasses import dataclass

import pyarrow as pa

from shardline.tables.typed import plain_type

TIME, DURATION = pa.time64("us"), pa.duration("us")
TIMESTAMP, TIMESTAMPTZ = pa.timestamp("us"), pa.timestamp("us", "UTC")

# What can be lost on the way, as the end of a sentence about some values.
DIGITS = "had more digits than a float64 keeps; cast the column to DECIMAL(p, s), or type it as string"
NANOSECONDS = "had digits below a microsecond, which were dropped"
MONTHS = "counted months or years, which were taken as 30 and 365.25 days"
DIMENSIONS = "had more than one dimension, and were flattened"


@dataclass(frozen=True)
class Column:
    name: str
    type: pa.DataType
    sql_type: str = ""
    """As the database names it, in lower case."""
    cast: str = "{}"
    """SQL around the column, where a driver would otherwise deliver it wrongly or not at all."""
    wire: pa.DataType | None = None
    """What to ask the driver for, if not `type`."""
    probe: tuple[str, str] | None = None
    """A loss that only the server can see: a SQL condition on the column, and what it means."""
    caveat: str | None = None
    """A loss that cannot be counted."""

    @property
    def delivered(self) -> pa.DataType:
        return self.type if self.wire is None else self.wire

    @property
    def padded(self) -> bool:
        """Some databases fill a CHAR(n) with spaces and some do not. SQL ignores them."""
        return re.fullmatch(r"(bpchar|n?char|character)(\(\d+\))?", self.sql_type) is not None


_NAMED = {
    r"bool(ean)?": pa.bool_(),
    r"(bigint unsigned|unsigned big ?int|ubigint|uint64)": pa.decimal128(20, 0),
    r"((tiny|small|medium|big)?int(eger)?( unsigned)?|u?int(2|4|8|16|32)|int64|(small|big)?serial|year)": pa.int64(),
    r"(real|float4|float32)": pa.float32(),
    r"(float|float8|float64|double( precision)?|decfloat)": pa.float64(),
    r"date(32)?": pa.date32(),
    r"time( without time zone)?": TIME,
    r"(timestamp( without time zone)?|(small)?datetime(2|64)?)": TIMESTAMP,
    r"(timestamptz|timestamp with( local)? time zone|datetimeoffset)": TIMESTAMPTZ,
    r"(bytea|bytes|(var)?binary|binary (varying|large object)|(tiny|medium|long)?blob)": pa.binary(),
    r"(bpchar|n?(var)?char2?|character( varying| large object)?|(tiny|medium|long)?text|clob|string)": pa.string(),
    r"(name|uuid|jsonb?)": pa.string(),
}


def decimal(precision: int | None, scale: int | None) -> pa.DataType:
    """A number with no fixed scale has no exact Arrow type, and neither has one of more than 76 digits."""
    if not precision or precision < 0 or scale is None:
        return pa.float64()
    precision, scale = max(precision - min(scale, 0), scale), max(scale, 0)
    if precision > 76:
        return pa.float64()
    return pa.decimal128(precision, scale) if precision <= 38 else pa.decimal256(precision, scale)


def named(sql_type: str) -> pa.DataType | None:
    """The type for a name like `numeric(12,2)` or `integer[]`, or None if it is not one of the usual ones."""
    text = sql_type.strip().lower()
    if found := re.fullmatch(r"(?:nullable|lowcardinality)\((.*)\)", text):
        return named(found[1])
    if found := re.fullmatch(r"(.*)\[\]|array\((.*)\)|(.*) array(?:\[\d+\])?", text):
        element = named(found[1] or found[2] or found[3])
        return None if element is None else pa.list_(element)
    if found := re.fullmatch(r"(?:numeric|decimal|number|dec)(?: ?\((\d+)(?:, ?(-?\d+))?\))?(?: unsigned)?", text):
        return decimal(int(found[1] or 0), int(found[2] or 0))
    bare = re.sub(r" ?\([\d, ]*\)", "", text)
    return next((kind for pattern, kind in _NAMED.items() if re.fullmatch(pattern, bare)), None)


def canonical(kind: pa.DataType) -> pa.DataType:
    """The type for one that an Arrow-native driver delivers."""
    types = pa.types
    if isinstance(kind, pa.BaseExtensionType):
        return pa.string() if kind.extension_name == "arrow.uuid" else canonical(kind.storage_type)
    if types.is_integer(kind):
        return pa.decimal128(20, 0) if kind == pa.uint64() else pa.int64()
    if types.is_decimal(kind):
        return decimal(kind.precision, kind.scale)
    if types.is_timestamp(kind):
        return TIMESTAMPTZ if kind.tz else TIMESTAMP
    if types.is_time(kind):
        return TIME
    if types.is_interval(kind) or types.is_duration(kind):
        return DURATION
    if types.is_large_binary(kind) or types.is_fixed_size_binary(kind) or types.is_binary_view(kind):
        return pa.binary()
    if types.is_fixed_size_list(kind):
        return pa.list_(canonical(kind.value_type), kind.list_size)
    if types.is_list(kind) or types.is_large_list(kind):
        return pa.list_(canonical(kind.value_type))
    return plain_type(kind)

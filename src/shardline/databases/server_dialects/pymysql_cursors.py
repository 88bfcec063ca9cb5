"""PyMySQL's cursors, through which MySQL, MariaDB and the servers that speak their protocol are read.

Its public `description` tells neither signed from unsigned nor bytes from text, so this reads the private `_result`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# The wire protocol's numbers.
_TYPE_NAMES = {
    **dict.fromkeys((2, 3, 9, 13), "int"),
    1: "tinyint",
    4: "float",
    5: "double",
    7: "timestamp",
    8: "bigint",
    10: "date",
    11: "time",
    12: "datetime",
    16: "bit",
    245: "json",
    246: "decimal",
}
_NULL_TYPE = 6
_BINARY_CHARSET = 63
_UNSIGNED_FLAG = 32


def type_names(cursor: Any) -> list[str]:
    """The name of each column's type. The list is empty for the cursor of any other driver."""
    fields = getattr(_pymysql_result(cursor), "fields", None) or ()
    return [_type_name(field) for field in fields]


@contextmanager
def fetching(cursor: Any) -> Iterator[None]:
    """Keep PyMySQL from reading on from a dead socket when its result is collected, which prints a traceback."""
    from sqlalchemy.exc import DBAPIError

    result = _pymysql_result(cursor)
    try:
        yield
    except DBAPIError:
        if result:
            result.unbuffered_active = False
        raise


def _pymysql_result(cursor: Any) -> Any:
    """None for the cursor of any other driver."""
    is_pymysql = type(cursor).__module__.startswith("pymysql.")
    return getattr(cursor, "_result", None) if is_pymysql else None


def _type_name(field: Any) -> str:
    """The SQL type in PyMySQL's record of a field."""
    name = _TYPE_NAMES.get(field.type_code)
    is_unsigned = bool(field.flags & _UNSIGNED_FLAG)
    if name is None:
        is_bytes = field.charsetnr == _BINARY_CHARSET and field.type_code != _NULL_TYPE
        return "blob" if is_bytes else "text"
    if name == "decimal":
        precision = field.length  # It counts the point and the sign too.
        if field.scale > 0:
            precision -= 1
        if not is_unsigned:
            precision -= 1
        return f"decimal({precision},{field.scale})"
    if name in ("tinyint", "bit"):
        return f"{name}({field.length})"
    if name == "bigint" and is_unsigned:
        return "bigint unsigned"
    return name

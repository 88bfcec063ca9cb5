"""How large a source's parts may be. Each limit is far above real use, and stops a damaged or hostile file early."""

from __future__ import annotations

from shardline.errors import InputError
from shardline.lazy import pa

COLUMNS = 50_000
NESTING = 32
TEXT_ROW = 64 * 2**20
"""The bytes of a row of delimited text, a line of JSON or an XML record, and so of any cell in it."""
RECORD = 2**30
"""The bytes of anything else that is held whole: a JSON object, a TFRecord, a row of tensors."""
SHEET_CELLS = 100_000_000
WORKBOOK_XML = 256 * 2**20
SHEET_MEMORY = 512 * 2**20
WORKBOOK_EXPANSION = 100
"""A workbook may unpack to `WORKBOOK_XML`, and a sheet take `SHEET_MEMORY` to load, or this many times the file."""
EXPANSION = 500
"""A file may unpack to this many times its size."""
ALWAYS_ALLOWED = 2**30
"""Any file may unpack to this many bytes, however small it is."""
UNPACKED_SAMPLE = 128 * 2**20
"""After this many bytes, a compressed stream is judged by the size that it is on course to reach."""
BYTES_PER_ROW = 8
"""The least that a row of a binary format counts for in a file's unpacked size."""
SQL_LENGTH = 200_000
"""The characters of a `derive` or `where` expression, and its parts once macros are written out."""
SQL_NESTING = 300
SQL_COPIES = 10_000
"""How often macros within one another may copy a part of an expression."""
YEARS = 292_000
"""How far from 1970 a time may be, roughly: what 64 bits of microseconds hold."""


def size(count: int) -> str:
    """A number of bytes, as messages write a limit."""
    return f"{count // 2**30} GiB" if count >= 2**30 else f"{count // 2**20} MiB"


def check_columns(where: object, count: int) -> None:
    if count > COLUMNS:
        raise InputError(f"{where} has {count:,} columns, and the limit is {COLUMNS:,}")


def too_deep(where: object) -> InputError:
    return InputError(f"{where} is nested more than {NESTING} levels deep, which is the limit")


def check_schema(where: object, schema: pa.Schema) -> None:
    """Refuse a schema that is too wide or too deep."""
    check_columns(where, len(schema))
    level = schema.types
    for _ in range(NESTING + 1):
        level = [kind.field(index).type for kind in level for index in range(kind.num_fields)]
    if level:
        raise too_deep(where)


def most_unpacked(packed: int) -> int:
    """The bytes that a file of `packed` bytes may unpack to."""
    return max(ALWAYS_ALLOWED, EXPANSION * packed)


def check_rows(where: object, packed: int, rows: int) -> None:
    """Refuse too many rows for a file's size. Rows that are all alike, or have no values, take next to no room."""
    most = most_unpacked(packed) // BYTES_PER_ROW
    if rows > most:
        raise InputError(
            f"{where} has {rows:,} rows or more in {packed:,} bytes, and the limit for its size is {most:,}"
        )


def check_unpacked(where: object, packed: int, unpacked: int) -> None:
    if unpacked > most_unpacked(packed):
        limit = f"{size(ALWAYS_ALLOWED)} and more than {EXPANSION} times its size"
        raise InputError(f"{where} unpacks to more than {limit}, which is the limit; store it uncompressed")

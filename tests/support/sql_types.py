"""The contract for types: awkward values, how each database spells each type, and the one table to come of it."""

import math
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa


@dataclass(frozen=True)
class Case:
    arrow: pa.DataType
    sql: str
    values: list
    others: dict = field(default_factory=dict)
    """Other spellings by database. None where it has no such type."""

    def spelling(self, kind):
        return _SPELLINGS.get(kind, {}).get(self.sql, self.others.get(kind.replace("mysql", "mariadb"), self.sql))


_SPELLINGS = {
    "mysql": {"UUID": "CHAR(36)"},
    "spark": {
        "DOUBLE PRECISION": "DOUBLE",
        "DECIMAL(60,5)": None,
        "CHAR(5)": None,  # A result calls it a string, with its padding.
        "TIME(6)": None,
        "TIMESTAMP(6)": "TIMESTAMP_NTZ",
        "TIMESTAMP(6) WITH TIME ZONE": "TIMESTAMP",
        "INTERVAL": None,
        "UUID": None,
        "JSON": None,
        "BLOB": "BINARY",
        "INTEGER ARRAY": "ARRAY<INT>",
        "DOUBLE PRECISION ARRAY": "ARRAY<DOUBLE>",
        "VARCHAR ARRAY": "ARRAY<STRING>",
        "DECIMAL(5,2) ARRAY": "ARRAY<DECIMAL(5,2)>",
        "TIMESTAMP(6) ARRAY": "ARRAY<TIMESTAMP_NTZ>",
    },
}


def _lacking(*kinds):
    return dict.fromkeys(kinds)


_NO_ARRAYS = _lacking("mariadb", "sqlite")
CASES = {
    "small": Case(pa.int64(), "SMALLINT", [-32768, 32767, 0]),
    "whole": Case(pa.int64(), "INTEGER", [-(2**31), 2**31 - 1, 0]),
    "big": Case(pa.int64(), "BIGINT", [-(2**63) + 1, 2**63 - 1, 2**53 + 1]),
    "unsigned_big": Case(
        pa.decimal128(20, 0),
        "NUMERIC(20)",
        [Decimal(2**64 - 1), Decimal(0), Decimal(7)],
        {"mariadb": "BIGINT UNSIGNED", "duckdb": "UBIGINT", "sqlite": None, "trino": "DECIMAL(20)"},
    ),
    "single": Case(pa.float32(), "REAL", [1.2345678, -3e38, 16777216.0], {"mariadb": "FLOAT", "sqlite": None}),
    "wide_float": Case(pa.float64(), "DOUBLE PRECISION", [0.1 + 0.2, -1.5e300, math.pi]),
    "money": Case(pa.decimal128(12, 2), "DECIMAL(12,2)", [Decimal("9999999999.99"), Decimal("-0.05"), Decimal("0.00")]),
    "exact": Case(
        pa.decimal128(38, 20),
        "DECIMAL(38,20)",
        [Decimal("123456789012345678.12345678901234567891"), Decimal("1e-20"), Decimal(-1)],
        _lacking("sqlite"),
    ),
    "vast": Case(
        pa.decimal256(60, 5),
        "DECIMAL(60,5)",
        [Decimal("9" * 55 + ".00001"), Decimal("-0.00001"), Decimal(0)],
        _lacking("sqlite", "duckdb", "trino"),
    ),
    "flag": Case(pa.bool_(), "BOOLEAN", [True, False, True]),
    "words": Case(pa.string(), "VARCHAR(50)", ["größer 😀 'q' \"\n", "", " NA "]),
    "digits": Case(pa.string(), "VARCHAR(5)", ["007", "null", "1.0"]),
    "padded": Case(pa.string(), "CHAR(5)", ["ab", "abcde", " c"]),
    "calendar_day": Case(pa.date32(), "DATE", [date(1, 1, 1), date(1582, 10, 10), date(9999, 12, 31)]),
    "clock": Case(
        pa.time64("us"), "TIME(6)", [time(0), time(23, 59, 59, 999999), time(1, 2, 3, 90000)], {"duckdb": "TIME"}
    ),
    "moment": Case(
        pa.timestamp("us"),
        "TIMESTAMP(6)",
        # Nine hundredths, a time that New York skipped, and one that nanoseconds cannot hold.
        [datetime(1969, 12, 31, 23, 59, 59, 90000), datetime(2026, 3, 8, 2, 30), datetime(1500, 1, 1, 0, 0, 0, 1)],
        {"mariadb": "DATETIME(6)"},
    ),
    "instant": Case(
        pa.timestamp("us", "UTC"),
        "TIMESTAMP(6) WITH TIME ZONE",
        [datetime(2026, 1, 1, 0, 0, 0, 90000, UTC), datetime(1970, 1, 2, tzinfo=UTC), datetime(2037, 7, 1, tzinfo=UTC)],
        {"mariadb": "TIMESTAMP(6) NULL", "duckdb": "TIMESTAMPTZ", "sqlite": "TIMESTAMPTZ"},
    ),
    "span": Case(
        pa.duration("us"),
        "INTERVAL",
        [timedelta(days=3, seconds=4, microseconds=5), timedelta(0), timedelta(seconds=-90)],
        {"h2": "INTERVAL SECOND(9, 6)", **_lacking("mariadb", "sqlite", "trino")},
    ),
    "guid": Case(pa.string(), "UUID", ["123e4567-e89b-12d3-a456-426614174000", "00000000-0000-4000-8000-0000000000ff"]),
    "document": Case(pa.string(), "JSON", ['{"a":[1,null,"é"]}', "[]", '"text"']),
    "raw_bytes": Case(
        pa.binary(),
        "BLOB",
        [b"\x00\xff\\", b"", b"text"],
        {"postgresql": "BYTEA", "h2": "VARBINARY", "trino": "VARBINARY"},
    ),
    "numbers": Case(pa.list_(pa.int64()), "INTEGER ARRAY", [[1, None, -3], [], [7]], _NO_ARRAYS),
    "embedding": Case(pa.list_(pa.float64()), "DOUBLE PRECISION ARRAY", [[0.1, 2.5], [None]], _NO_ARRAYS),
    "tags": Case(pa.list_(pa.string()), "VARCHAR ARRAY", [["a,b", "", None, "NULL", '{"}'], []], _NO_ARRAYS),
    "prices": Case(pa.list_(pa.decimal128(5, 2)), "DECIMAL(5,2) ARRAY", [[Decimal("1.10"), None]], _NO_ARRAYS),
    "visits": Case(
        pa.list_(pa.timestamp("us")), "TIMESTAMP(6) ARRAY", [[datetime(2026, 1, 1, 0, 0, 0, 90001), None]], _NO_ARRAYS
    ),
}
ROWS = 4


def _literal(value, name, kind):
    if value is None or isinstance(value, bool):
        return {None: "NULL", True: "TRUE", False: "FALSE"}[value]
    if isinstance(value, list) and kind == "spark":
        return f"array({', '.join(_literal(item, name, kind) for item in value)})"
    if isinstance(value, list):
        return f"ARRAY[{', '.join(_cast_item(item, name, kind) for item in value)}]"
    if isinstance(value, bytes):
        escaped = "".join(f"\\x{byte:02x}" for byte in value)
        return {"postgresql": f"'\\x{value.hex()}'", "duckdb": f"'{escaped}'"}.get(kind, f"X'{value.hex()}'")
    if isinstance(value, timedelta):
        seconds = f"{value.total_seconds():.6f}"
        return f"INTERVAL '{seconds}' SECOND" if kind == "h2" else f"'{seconds} seconds'"
    if isinstance(value, datetime) and value.tzinfo:
        zone = "" if kind in ("mariadb", "mysql") else "+05:45"  # That of their servers.
        return f"'{value + timedelta(hours=5, minutes=45):%Y-%m-%d %H:%M:%S.%f}{zone}'"
    text = (
        "'"
        + (f"{value:f}" if isinstance(value, Decimal) else str(value)).replace("'", "\\'" if kind == "spark" else "''")
        + "'"
    )
    return f"JSON {text}" if name == "document" and kind in ("h2", "trino") else text


def _cast_item(item, name, kind):
    return f"CAST({_literal(item, name, kind)} AS {CASES[name].sql.removesuffix(' ARRAY')})"


def contract(kind):
    """SQL that makes the table `every_type`, and the table that must be read from it. The last row is all NULL."""
    cases = {name: case for name, case in CASES.items() if case.spelling(kind)}
    values = {name: (case.values + [None] * ROWS)[:ROWS] for name, case in cases.items()}

    def cell(name, row):
        literal = _literal(values[name][row], name, kind)
        needs_cast = kind in ("trino", "spark") or (kind == "postgresql" and literal.startswith("ARRAY"))
        return f"CAST({literal} AS {cases[name].spelling(kind)})" if needs_cast else literal

    columns = ", ".join(f"{name} {case.spelling(kind)}" for name, case in cases.items())
    rows = ", ".join(f"({row}, {', '.join(cell(name, row) for name in cases)})" for row in range(ROWS))
    statements = [
        "DROP TABLE IF EXISTS every_type",
        f"CREATE TABLE every_type (id INTEGER, {columns})",
        f"INSERT INTO every_type VALUES {rows}",
    ]
    if kind == "mysql":  # It writes JSON anew.
        values["document"][0] = '{"a": [1, null, "é"]}'
    expected = {name: pa.array(values[name], case.arrow) for name, case in cases.items()}
    return statements, pa.table({"id": list(range(ROWS)), **expected})


def assert_same(table, expected):
    table = table.sort_by("id")
    assert table.column_names == expected.column_names, table.column_names
    found = [(name, table[name], expected[name]) for name in expected.column_names]
    wrong = {name: (str(ours.type), ours.to_pylist()) for name, ours, right in found if not ours.equals(right)}
    assert not wrong, wrong

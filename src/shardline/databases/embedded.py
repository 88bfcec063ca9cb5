"""DuckDB and SQLite, which need no server and no extra. Their files are opened read-only."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import pyarrow as pa

from shardline.databases import columns, cursors
from shardline.databases.columns import Column
from shardline.databases.dialects import Dialect
from shardline.databases.failures import Failure
from shardline.databases.ranges import Range
from shardline.databases.selection import Selection
from shardline.databases.session import Session, Wire
from shardline.databases.statements import Snapshot, Statement, as_text
from shardline.errors import SettingError

_CELLS_PER_BATCH = 1_500_000


def _path(url: str) -> str | None:
    """As in SQLAlchemy, three slashes start a relative path, and four an absolute one. None is an empty database."""
    name, _, path = url.partition("://")
    if path in ("", "/", "/:memory:"):
        return None
    if not path.startswith("/"):
        raise SettingError(("source", "uri"), f"write {name}:///{path}, with three slashes, or the path alone")
    if not os.path.isfile(path := os.path.abspath(path[1:])):
        raise SettingError(("source", "uri"), f"there is no database at {path}")
    return path


class DuckDB(Dialect):
    begin = ("SET TimeZone = 'UTC'", "BEGIN TRANSACTION READ ONLY")
    repeatable = True
    reads_files = True
    tables = "SELECT table_name FROM information_schema.tables ORDER BY 1"

    def checksum(self, result: Sequence[Column]) -> str:
        def cell(column: Column) -> str:  # The hash of a 128-bit number is the same for 0 and -1.
            name = self.quote(column.name)
            return name if pa.types.is_primitive(column.type) else f"CAST({name} AS VARCHAR)"

        return f"CAST(sum(hash(hash({', '.join(map(cell, result))}))) AS VARCHAR)"


class DuckDBSession(Session):
    dialect = DuckDB("duckdb")

    def _connect(self, url: str, password: str | None) -> None:
        import duckdb

        path = _path(url)
        self._connection = duckdb.connect(path or ":memory:", read_only=path is not None)
        self._run("SET autoinstall_known_extensions = false")

    def _execute(self, statement: Statement) -> Any:
        sql, values = self.positional(statement, lambda number, _: f"${number}")
        return self._connection.sql(sql, params=values)  # This streams, where `execute` holds the whole result.

    def _describe(self, empty: Statement, relation: Statement) -> list[Column]:
        result = self._execute(empty)
        names = [str(kind).lower() for kind in result.types]
        found = []
        for field, name in zip(result.to_arrow_table().schema, names, strict=True):
            # In Arrow, these would lose their zone, their sign or their meaning.
            if name in ("time with time zone", "bit", "bignum", "uhugeint") or name.startswith(("union", "variant")):
                found.append(Column(field.name, pa.string(), name, "CAST({} AS VARCHAR)"))
            else:
                found.append(Column(field.name, columns.canonical(field.type), name))
        return found

    def _stream(self, statement: Statement, columns: Sequence[Column] | None) -> Iterator[Wire]:
        rows = max(1, min(2**17, _CELLS_PER_BATCH // len(columns or [0])))
        with self._execute(statement).to_arrow_reader(rows) as reader:
            yield from (Wire(batch.columns) for batch in reader)

    def _freeze(self, selection: Selection, ranges: Sequence[Range]) -> Snapshot:
        return Snapshot()  # No process can open the file for writing while this one has it open.

    def _run(self, sql: str) -> None:
        self._connection.execute(sql)

    def _diagnose(self, error: Any) -> Failure | None:
        import duckdb

        if not isinstance(error, duckdb.Error | OSError | pa.ArrowInvalid):  # In mid-stream, its errors are Arrow's.
            return None
        passing = ("Could not set lock", "Out of Memory", "HTTP Error", "Could not establish connection", "INTERRUPT")
        return Failure(str(error), not any(words in str(error) for words in passing))

    def _close(self) -> None:
        self._connection.close()


class SQLite(Dialect):
    begin = ("BEGIN", "SELECT count(*) FROM sqlite_master")  # The first read takes the snapshot.
    repeatable = True
    tables = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite%' ORDER BY 1"


class SQLiteSession(Session):
    dialect = SQLite("sqlite")

    def _connect(self, url: str, password: str | None) -> None:
        path = _path(url)
        uri = f"{Path(path).as_uri()}?mode=ro" if path else ":memory:"
        self._connection = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)

    def _execute(self, statement: Statement) -> sqlite3.Cursor:
        sql, values = self.positional(statement, lambda *_: "?")
        return self._connection.execute(sql, list(map(as_text, values)))

    def _describe(self, empty: Statement, relation: Statement) -> list[Column]:
        """Only a view shows the declared types of a query. Columns without one are typed by what they hold."""
        self._execute(empty)
        self._run(f"CREATE TEMP VIEW shardline AS {self.positional(empty, lambda *_: 'NULL')[0]}")
        declared = {
            name: kind.lower() for _, name, kind, *_ in self._connection.execute("PRAGMA table_info(shardline)")
        }
        # A view says BLOB or NUM where it only knows an affinity. All of SQLite's floats have 64 bits.
        kinds = {name: columns.named(kind.replace("real", "double")) for name, kind in declared.items()}
        if vague := [name for name, kind in kinds.items() if kind is None or kind == pa.binary()]:
            held = ", ".join(f"group_concat(DISTINCT typeof({self.dialect.quote(name)}))" for name in vague)
            row = self._execute(Statement(f"SELECT {held} FROM {relation.sql}", relation.values)).fetchone()
            for name, classes in zip(vague, row, strict=True):
                if found := set((classes or "").split(",")) - {"", "null"}:
                    number = pa.int64() if found == {"integer"} else pa.float64()
                    other = pa.binary() if "blob" in found else pa.string()
                    kinds[name] = number if found <= {"integer", "real"} else other
        return [Column(name, pa.string() if kind is None else kind, declared[name]) for name, kind in kinds.items()]

    def _stream(self, statement: Statement, columns: Sequence[Column] | None) -> Iterator[Wire]:
        with closing(self._execute(statement)) as cursor:
            yield from cursors.wires(cursor.fetchmany, columns)

    def _diagnose(self, error: Any) -> Failure | None:
        if not isinstance(error, sqlite3.Error):
            return None
        passing = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_IOERR", "SQLITE_FULL", "SQLITE_NOMEM")
        return Failure(str(error), not getattr(error, "sqlite_errorname", "").startswith(passing))

    def _close(self) -> None:
        self._connection.close()

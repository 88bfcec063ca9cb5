"""The contract suite of a database."""

import pickle
from collections.abc import Callable, Mapping
from datetime import date
from typing import Any, ClassVar

import pytest

from shardline.databases.base import DATABASES, Database, database_for, is_database
from shardline.databases.connections.embedded import database_path
from shardline.errors import InputError
from shardline.sources.opening import open_source
from shardline.spec.params import Params
from shardline.spec.source import SourceSettings
from shardline.spec.sql import text_literal
from shardline.tables.source import ReadLog, Source
from shardline.testing.imports import data_libraries_loaded_by

__all__ = ["DatabaseContract"]

Keys = Mapping[str, Any]
Execute = Callable[[str], object]

_TABLE = "contract_rows"
_AWKWARD_TEXT = "it's :id? -- 100%"
_ROWS = [
    (1, 0.1, "007", date(2026, 1, 1)),
    (2, -2.5, _AWKWARD_TEXT, date(2026, 1, 2)),
    (3, 1e300, "Zürich 東京", date(2026, 1, 9)),
    (2**53 + 1, None, None, None),
]


class DatabaseContract:
    """What every database must do. A subclass names the plug-in, and gives a real database through two fixtures.

        class TestMine(DatabaseContract):
            database = Mine

            @pytest.fixture
            def source(self):
                return {"uri": "mine://127.0.0.1/test"}

            @pytest.fixture
            def execute(self):
                return my_client.execute

    The suite makes and changes the table `contract_rows`.
    """

    database: ClassVar[type[Database]]
    column_types: ClassVar[tuple[str, str, str, str]] = ("BIGINT", "DOUBLE PRECISION", "VARCHAR(40)", "DATE")
    """What the database calls a 64-bit integer, a 64-bit float, text and a date."""
    syntax: ClassVar[str] = "postgres"
    """The sqlglot dialect in which an INSERT spells text."""
    date_literal: ClassVar[str] = "'{}'"
    """How an INSERT spells a date, for which `{}` stands."""

    @pytest.fixture
    def source(self) -> Keys:
        """The keys of `source` that reach the database: `uri`, and any password or key of its own."""
        raise NotImplementedError("a subclass gives the fixture `source`")

    @pytest.fixture
    def execute(self) -> Execute:
        """A function that runs and commits one statement, through the database's own client."""
        raise NotImplementedError("a subclass gives the fixture `execute`")

    @pytest.fixture
    def table(self, source: Keys, execute: Execute) -> Keys:
        """`source`, once the table has been filled."""
        integer, double, text, day = self.column_types
        execute(f"DROP TABLE IF EXISTS {_TABLE}")
        execute(f"CREATE TABLE {_TABLE} (id {integer}, amount {double}, note {text}, placed {day})")
        rows = [", ".join(self._literal(value) for value in row) for row in _ROWS]
        execute(f"INSERT INTO {_TABLE} VALUES ({'), ('.join(rows)})")
        return source

    def test_it_is_installed_and_reads_its_urls(self, source: Keys) -> None:
        assert DATABASES.get(self.database.name) is self.database
        assert is_database(source["uri"])
        assert type(database_for(source["uri"])) is self.database

    def test_its_module_loads_no_data_library(self) -> None:
        assert data_libraries_loaded_by(self.database.__module__) == []

    def test_it_recognises_only_its_own_files(self, table: Keys) -> None:
        assert not self.database().recognises(b"id,amount,note,p")
        if self.database.embedded:
            by_path = {**table, "uri": database_path(table["uri"])}
            assert _read(by_path, table=_TABLE) == _ROWS

    def test_values_arrive_exactly(self, table: Keys) -> None:
        assert _read(table, table=_TABLE) == _ROWS

    def test_parameters_are_bound_as_values(self, table: Keys) -> None:
        query = f"SELECT * FROM {_TABLE} WHERE note = :note OR placed > :since OR id = :id"
        params: Params = {"note": _AWKWARD_TEXT, "since": "2026-01-02", "id": 2**53}
        assert _read(table, params, query=query) == _ROWS[1:3]

    def test_partitions_hold_each_row_once(self, table: Keys) -> None:
        assert _read(table, table=_TABLE, partition={"column": "placed", "every": "1d"}) == _ROWS

    def test_the_fingerprint_changes_with_the_rows_alone(self, table: Keys, execute: Execute) -> None:
        before = _fingerprint(table)
        assert _fingerprint(table) == before

        # Two rows swap a value, so that no column's count or sum changes.
        execute(f"UPDATE {_TABLE} SET amount = -2.5 WHERE id = 1")
        execute(f"UPDATE {_TABLE} SET amount = 0.1 WHERE id = 2")
        assert _fingerprint(table) != before

    def test_bad_sql_is_not_worth_a_retry(self, table: Keys) -> None:
        with pytest.raises(InputError, match=r"(?is)source\.query: .*nonesuch"):
            _read(table, query=f"SELECT nonesuch FROM {_TABLE}")

    def _literal(self, value: object) -> str:
        if value is None:
            return "NULL"
        if isinstance(value, date):
            return self.date_literal.format(value)
        if isinstance(value, str):
            return text_literal(value, self.syntax)
        return repr(value)


def _open(source: Keys, params: Params, keys: Keys) -> Source[Any]:
    return open_source(SourceSettings.model_validate({**source, **keys}), params)


def _read(source: Keys, params: Params = {}, **keys: Any) -> list[tuple[Any, ...]]:
    """The rows by their id. They are read as a worker reads them, through a copy of the source."""
    opened = _open(source, params, keys)
    rows = []
    try:
        partitions = opened.partitions()
        copy = pickle.loads(pickle.dumps(opened))
        for partition in partitions:
            for batch in copy.read(partition, ReadLog(0)):
                rows += [tuple(row.values()) for row in batch.table.to_pylist()]
    finally:
        opened.release()
    return sorted(rows, key=lambda row: row[0])


def _fingerprint(source: Keys) -> Any:
    opened = _open(source, {}, {"table": _TABLE})
    try:
        return opened.fingerprint()
    finally:
        opened.release()

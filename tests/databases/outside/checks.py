"""What test_plugins.py runs, in a process in which this folder's plug-ins are installed."""

import inspect
import sqlite3
from contextlib import closing

import faulty_db
import pyarrow.parquet as pq
import pytest
from notebook_db import Notebook

import shardline
from shardline.errors import InputError, ShardlineError
from shardline.sources.reader import Reader
from shardline.spec.source import SourceSettings
from shardline.testing.databases import DatabaseContract

BROKEN_CLAUSES = {
    faulty_db.schemeless: "test_it_is_installed_and_reads_its_urls",
    faulty_db.heavy: "test_its_module_loads_no_data_library",
    faulty_db.greedy: "test_it_recognises_only_its_own_files",
    faulty_db.rounding: "test_values_arrive_exactly",
    faulty_db.quoting: "test_parameters_are_bound_as_values",
    faulty_db.gapped: "test_partitions_hold_each_row_once",
    faulty_db.summing: "test_the_fingerprint_changes_with_the_rows_alone",
    faulty_db.undiagnosed: "test_bad_sql_is_not_worth_a_retry",
}


class TestNotebook(DatabaseContract):
    database = Notebook

    @pytest.fixture
    def source(self, tmp_path):
        return {"uri": f"notebook:///{tmp_path}/notes"}

    @pytest.fixture
    def execute(self, tmp_path):
        with closing(sqlite3.connect(tmp_path / "notes", isolation_level=None)) as client:
            yield client.execute

    def test_each_clause_has_a_database_that_breaks_it(self):
        assert set(BROKEN_CLAUSES.values()) == {name for name in vars(DatabaseContract) if name.startswith("test_")}

    @pytest.mark.parametrize(("database", "clause"), BROKEN_CLAUSES.items())
    def test_a_faulty_database_fails(self, database, clause, table, execute):
        suite = type("Suite", (DatabaseContract,), {"database": database})()
        source = {"uri": table["uri"].replace("notebook:", f"{database.name}:")}
        fixtures = {"source": source, "table": source, "execute": execute}
        check = getattr(suite, clause)
        expected = ShardlineError if database is faulty_db.undiagnosed else AssertionError
        with pytest.raises(expected):
            check(*[fixtures[name] for name in inspect.signature(check).parameters])

    def test_its_own_key_is_checked_and_refused_for_others(self, table, tmp_path):
        keys = {"table": "contract_rows", "busy_seconds": 1}
        assert pq.read_table(shardline.convert(table["uri"], tmp_path / "out.parquet", set=keys).uri).num_rows == 4
        assert "busy_seconds" in SourceSettings.model_json_schema()["properties"]
        with pytest.raises(InputError, match="busy_seconds"):
            shardline.convert(table["uri"], tmp_path / "out.parquet", set=keys | {"busy_seconds": "long"})
        with pytest.raises(InputError, match="busy_seconds: does not apply to a database"):
            shardline.convert(f"sqlite:///{tmp_path}/notes", tmp_path / "out.parquet", set=keys)

    def test_its_own_key_is_among_what_decides_the_rows(self, table):
        keys = table | {"table": "contract_rows"}
        readers = [Reader.open(SourceSettings(**keys, busy_seconds=seconds), {}) for seconds in (1, 2)]
        assert readers[0].identity != readers[1].identity

    def test_sqlalchemy_finds_the_outside_dialect(self, table, tmp_path):
        with pytest.raises(InputError, match="its tables are contract_rows"):
            shardline.convert(f"sqlite+pysqlite:///{tmp_path}/notes", tmp_path / "out.parquet")

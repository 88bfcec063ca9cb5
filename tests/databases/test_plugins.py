"""The contract suite, on our databases and on some that are installed from outside."""

import os
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest
from support.databases import only

from shardline.databases.base import database_for
from shardline.plugins.databases import Column, batches_from_rows
from shardline.testing.databases import DatabaseContract

_OUTSIDE = Path(__file__).parent / "outside"
_FAULTY = ("schemeless", "heavy", "greedy", "rounding", "quoting", "gapped", "summing", "undiagnosed")


class TestBuiltIn(DatabaseContract):
    @pytest.fixture(autouse=True)
    def _choose_database(self, route):
        self.database = type(database_for(route.uri))
        if route.kind in ("trino", "spark"):
            self.column_types = ("BIGINT", "DOUBLE", "VARCHAR(40)", "DATE")
            self.syntax = route.kind
            self.date_literal = "DATE '{}'"

    @pytest.fixture
    def source(self, route):
        return route.source()

    @pytest.fixture
    def execute(self, route):
        return route.execute


@pytest.mark.parametrize(
    ("uri", "name", "extra"),
    [
        ("postgres://127.0.0.1/shop", "postgresql", "postgresql"),
        ("jdbc:h2:mem:", "jdbc", "jdbc"),
        ("mysql+pymysql://127.0.0.1/shop", "sqlalchemy", "sqlalchemy"),
        ("bigquery://project", "bigquery", "bigquery"),
        ("snowflake://me@account", "snowflake", "snowflake"),
        ("duckdb://", "duckdb", None),
    ],
)
def test_a_url_tells_its_database_and_extra(uri, name, extra):
    assert database_for(uri).name == name
    assert getattr(database_for(uri).extra, "name", None) == extra


@only("sqlite")
def test_jars_are_passed_over_by_other_databases(shop, tmp_path):
    table, _ = shop.convert(tmp_path, table="orders", jars=["driver.jar"])
    assert len(table) == 42


def test_bytes_of_any_class_keep_their_content_beside_text():
    pages = iter([[(memoryview(b"\x00\xff"),), (bytearray(b"ab"),), ("text",)], []])
    [batch] = batches_from_rows(lambda _: next(pages), [Column("raw", pa.binary())])
    assert batch.arrays[0].to_pylist() == [b"\x00\xff", b"ab", b"text"]


@pytest.mark.slow
def test_databases_from_outside_work_and_faulty_ones_fail_the_contract(tmp_path):
    package = tmp_path / "notebook_db-1.0.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: notebook-db\nVersion: 1.0\n")
    entry_points = [
        "[shardline.sql_dialects]",
        "pysqlite = notebook_db:SQLiteOverSQLAlchemy",
        "[shardline.databases]",
        "notebook = notebook_db:Notebook",
        *(f"{name} = faulty_db:{name}" for name in _FAULTY),
    ]
    (package / "entry_points.txt").write_text("\n".join(entry_points))

    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(_OUTSIDE)])}
    command = [sys.executable, "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", _OUTSIDE / "checks.py"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

"""Drivers that lack parts of JDBC, and the start of Java."""

import os
import subprocess
import sys
from datetime import date, datetime

import psutil
import pytest
from support import databases
from support.databases import only

from shardline.errors import InputError

_OPTIONAL = {
    "the database": "getDatabaseProductName,getIdentifierQuoteString,storesUpperCaseIdentifiers,getDriverName",
    "transactions": "setAutoCommit,getAutoCommit,rollback,setFetchSize",
    "columns": "getColumnLabel,getColumnTypeName,getPrecision,getScale",
    "java.time": "setObject,getObject",
    "getters": "getLong,getDouble,getString,getBytes,getBigDecimal,getBoolean",
}


@only("h2")
@pytest.mark.parametrize("refused", _OPTIONAL.values(), ids=list(_OPTIONAL))
def test_a_method_that_the_read_can_do_without_is_not_needed(shop, tmp_path, refused):
    query = """SELECT * FROM (SELECT id, note, placed, paid, X'00ff' AS raw, CAST(0.5 AS DOUBLE) AS half, TRUE AS flag
        FROM orders WHERE paid = :moment)"""
    faulty = databases.faulty(shop, tmp_path, refused=refused)
    table, _ = faulty.convert(tmp_path, {"moment": "2020-01-02T06:00:00"}, query=query)
    moment = datetime(2020, 1, 2, 6)
    row = {
        "id": 5,
        "note": "a",
        "placed": date(2020, 1, 2),
        "paid": moment,
        "raw": b"\0\xff",
        "half": 0.5,
        "flag": True,
    }
    assert table.to_pylist() == [row]


@only("h2")
def test_a_method_that_it_needs_is_named_and_not_worth_a_retry(shop, tmp_path):
    with pytest.raises(InputError, match="executeQuery is not supported"):
        databases.faulty(shop, tmp_path, refused="executeQuery").convert(tmp_path, table="orders")


def _in_a_new_process(route, code, **variables):
    """Run code that uses `source`, a query of one row. A process starts Java only once."""
    settings = route.source(query="SELECT 7 AS n")
    script = f"""
from shardline.sources.opening import open_source
from shardline.spec.source import SourceSettings
source = open_source(SourceSettings(**{settings!r}), {{}})
{code}"""
    return subprocess.run([sys.executable, "-c", script], env=os.environ | variables, capture_output=True, text=True)


@only("h2")
def test_a_java_with_no_compiler_is_explained(route):
    done = _in_a_new_process(route, "", JAVA_TOOL_OPTIONS="--limit-modules=java.se")
    assert "needs a JDK" in done.stderr
    assert "this Java has no compiler" in done.stderr


@only("h2")
def test_java_prints_nothing_and_options_for_other_programs_do_no_harm(route):
    done = _in_a_new_process(route, "print(source.partitions()[0].expected.rows)", JDK_JAVA_OPTIONS="-XX:+UseG1GC")
    assert (done.stdout, done.stderr) == ("1\n", "")


@only("h2")
def test_a_process_that_reads_no_rows_leaves_no_compiler_behind(route, tmp_path):
    code = "import psutil; print(*(child.pid for child in psutil.Process().children()))"
    [compiler] = _in_a_new_process(route, code, TMPDIR=str(tmp_path)).stdout.split()
    assert not psutil.pid_exists(int(compiler))
    assert not list(tmp_path.iterdir())

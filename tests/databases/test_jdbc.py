"""Drivers that lack parts of JDBC."""

from datetime import date, datetime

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

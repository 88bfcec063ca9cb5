"""Trino's own data and types, through SQLAlchemy and over JDBC. `make test-trino` runs this too."""

from decimal import Decimal

import pyarrow.compute as pc
import pytest
from support import engines


@pytest.fixture(scope="module")
def trino(tmp_path_factory):
    with engines.trino(tmp_path_factory.mktemp("trino")) as engine:
        yield engine


@pytest.fixture(params=["native", "jdbc"])
def server(request, trino):
    return getattr(trino, request.param)


def test_a_window_of_tpch_agrees_with_the_servers_own_sums(server, tmp_path):
    query = "SELECT orderkey, orderdate, CAST(totalprice AS decimal(12, 2)) AS price FROM tpch.tiny.orders"
    params = {"start": "1995-01-01T00:00:00+00:00", "status": "O"}
    window = {"column": "orderdate", "every": "52w", "start": "{start}"}
    table, _ = server.convert(tmp_path, params, query=f"{query} WHERE orderstatus = :status", partition=window)
    sums = f"SELECT count(*), sum(price) FROM ({query} WHERE orderstatus = 'O' AND orderdate >= DATE '1995-01-01')"
    ((rows, total),) = server.execute(sums)
    assert rows > 5000
    assert (len(table), pc.sum(table["price"]).as_py()) == (rows, Decimal(total))


def test_lost_digits_are_reported(trino, tmp_path):
    query = "SELECT TIMESTAMP '2026-01-01 00:00:00.123456189' AS t"
    _, done = trino.native.convert(tmp_path, query=query)
    assert done.notices == ["column 't' is timestamp(9), of which this driver keeps only microseconds"]
    _, done = trino.jdbc.convert(tmp_path, query=query)
    assert done.notices == ["column 't': 1 value had digits below a microsecond, which were dropped"]

"""The DuckDB that runs a pipeline file's row-wise SQL."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.compute import arrays
from shardline.spec.params import Params

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection


@contextmanager
def connect() -> Iterator["Connection"]:
    """A DuckDB that reaches no file and no network, and whose results do not depend on the machine."""
    with open_connection() as connection:
        yield connection


def open_connection() -> "Connection":
    """Like `connect`, for a caller that keeps it."""
    connection = _database().cursor()
    connection.execute("SET TimeZone = 'UTC'")
    return connection


@cache
def _database() -> "Connection":
    """It stays empty, since what a cursor registers is its own. Opening one takes as long as ten queries."""
    import duckdb

    config: dict[str, Any] = {"threads": 1, "enable_external_access": False, "autoinstall_known_extensions": False}
    return duckdb.connect(config=config)


def query(connection: "Connection", sql: str, values: Params = {}) -> pa.Table:
    """The result of a SELECT, with `values` bound to its parameters."""
    return connection.sql(sql, params=dict(values)).to_arrow_table()


def where_true(sql: str, table: pa.Table, values: Params, otherwise: bool) -> NDArray[np.bool_]:
    """For each row, whether the SQL is true, or `otherwise` for all rows if DuckDB cannot tell."""
    import duckdb

    with connect() as connection:
        connection.register("known", table)
        try:
            result = query(connection, f"SELECT ({sql})::BOOLEAN FROM known", values)
        except duckdb.Error:
            return np.full(len(table), otherwise)
    return arrays.mask(result[0])

"""The DuckDB that runs a pipeline file's row-wise SQL."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from shardline.spec.params import Params

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection


@contextmanager
def connect() -> Iterator["Connection"]:
    """A DuckDB that reaches no file and no network, and whose results do not depend on the machine."""
    import duckdb

    config: dict[str, Any] = {"threads": 1, "enable_external_access": False, "autoinstall_known_extensions": False}
    with duckdb.connect(config=config) as connection:
        connection.execute("SET TimeZone = 'UTC'")
        yield connection


def query(connection: "Connection", sql: str, values: Params = {}) -> pa.Table:
    """The result of a SELECT, with `values` bound to its parameters."""
    return connection.sql(sql, params=dict(values)).to_arrow_table()

"""Start fakesnow on a port, with stand-ins for what it lacks: LAST_QUERY_ID, selects from RESULT_SCAN, HASH_AGG."""

import re
import sys
import uuid

import pyarrow as pa
import uvicorn
from fakesnow import arrow
from fakesnow.cursor import FakeSnowflakeCursor
from fakesnow.server import app

_execute, _struct = FakeSnowflakeCursor.execute, arrow.timestamp_to_sf_struct


def struct(times):
    """fakesnow marks a NULL time only in the fields of its struct. The driver looks at the struct itself."""
    parts = _struct(times)
    return pa.StructArray.from_arrays(parts.flatten(), fields=list(parts.type), mask=parts.field("epoch").is_null())


def execute(cursor, sql, params=None, **options):
    if sql == "SELECT LAST_QUERY_ID()":
        name, (last, last_options) = uuid.uuid4(), cursor._conn.last_select
        _execute(cursor, f'CREATE TABLE "{name}" AS {last}', **last_options)
        sql = f"SELECT '{name}'"
    sql = re.sub(r"TABLE\(RESULT_SCAN\('([\w-]+)'\)\)", r'"\1"', sql)
    sql = re.sub(r"HASH_AGG\((.*?)\)", r"CAST(SUM(HASH(HASH(\1))) AS VARCHAR)", sql)
    if sql.startswith("SELECT"):
        cursor._conn.last_select = sql, options
    return _execute(cursor, sql, params, **options)


FakeSnowflakeCursor.execute, arrow.timestamp_to_sf_struct = execute, struct
uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]))

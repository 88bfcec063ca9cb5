"""Start fakesnow on a port, with stand-ins for what it lacks: LAST_QUERY_ID, selects from RESULT_SCAN, HASH_AGG.

As Snowflake does, it sends a large result in chunks that the driver downloads. After a request for /fault/refused or
/fault/cut, the second chunk of each result answers 403 or breaks off, until one for /fault/none.
"""

import base64
import json
import re
import sys
import uuid

import pyarrow as pa
import uvicorn
from fakesnow import arrow
from fakesnow.cursor import FakeSnowflakeCursor
from fakesnow.server import app, query_request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

CHUNK_ROWS = 5000
chunks = {}
fault = "none"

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


async def query_in_chunks(request):
    response = await query_request(request)
    body = json.loads(response.body)
    data = body["data"] or {}
    if data.get("total", 0) <= CHUNK_ROWS:
        return response
    table = pa.ipc.open_stream(base64.b64decode(data["rowsetBase64"])).read_all()
    data["rowsetBase64"] = ""
    data["chunks"] = []
    result = uuid.uuid4().hex
    for index, start in enumerate(range(0, len(table), CHUNK_ROWS)):
        rows = table.slice(start, CHUNK_ROWS)
        chunks[result, index] = arrow.to_ipc(rows).to_pybytes()
        size = len(chunks[result, index])
        url = f"{request.base_url}chunks/{result}/{index}"
        data["chunks"].append({"url": url, "rowCount": len(rows), "uncompressedSize": size, "compressedSize": size})
    return JSONResponse(body)


async def chunk(request):
    index = request.path_params["index"]
    content = chunks[request.path_params["result"], index]
    if index != 1 or fault == "none":
        return Response(content)
    return Response(status_code=403) if fault == "refused" else Response(content[: len(content) // 2])


async def set_fault(request):
    global fault
    fault = request.path_params["name"]
    return Response()


app.routes[:0] = [
    Route("/queries/v1/query-request", query_in_chunks, methods=["POST"]),
    Route("/chunks/{result}/{index:int}", chunk),
    Route("/fault/{name}", set_fault),
]
FakeSnowflakeCursor.execute, arrow.timestamp_to_sf_struct = execute, struct
uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]))

"""Google's real clients against local-bigquery, an emulator. `make test-warehouses` runs this."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import pytest
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery
from support.databases import Route, ids
from support.programs import free_port, python_with, serving

from shardline.errors import InputError


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    folder, rest, storage = tmp_path_factory.mktemp("bigquery"), free_port(), free_port()
    command = [python_with("local-bigquery==0.4.0"), Path(__file__).parent / "emulators/bigquery_server.py"]
    command += ["--host=127.0.0.1", f"--port={rest}", f"--grpc-port={storage}", f"--data-dir={folder}"]
    with serving(command, rest, folder / "log"):
        client = bigquery.Client(
            "local", AnonymousCredentials(), client_options={"api_endpoint": f"http://127.0.0.1:{rest}"}
        )
        client.create_dataset("shop")
        uri = f"bigquery://local/shop?emulator=127.0.0.1:{rest}&storage_emulator=127.0.0.1:{storage}"
        yield Route("bigquery", uri, lambda sql: client.query(sql, job_retry=None, retry=None).result())


def test_types(warehouse, tmp_path):
    warehouse.execute(
        """CREATE TABLE shop.t AS SELECT 9007199254740993 AS n, NUMERIC '-0.000000005' AS d, 0.1 AS f, 'größer' AS s,
        TRUE AS b, DATE '1582-10-10' AS day, TIME '01:02:03.09' AS clock, DATETIME '2026-03-08 02:30:00.09' AS moment,
        TIMESTAMP '2026-01-01 05:45:00.09+05:45' AS instant, b'ab' AS raw, JSON '{"a":1}' AS document,
        STRUCT(1 AS a) AS record, [1, 2] AS numbers"""
    )
    warehouse.execute("INSERT INTO shop.t (numbers) VALUES ([3])")
    row = {
        "n": 2**53 + 1,
        "d": Decimal("-0.000000005"),
        "f": 0.1,
        "s": "größer",
        "b": True,
        "day": date(1582, 10, 10),
        "clock": time(1, 2, 3, 90000),
        "moment": datetime(2026, 3, 8, 2, 30, 0, 90000),
        "instant": datetime(2026, 1, 1, 0, 0, 0, 90000, UTC),
        "raw": b"ab",
        "document": '{"a":1}',
        "record": '{"a":1}',
        "numbers": [1, 2],
    }
    table = warehouse.convert(tmp_path, table="t")[0].sort_by("n")
    assert table.to_pylist() == [row, dict.fromkeys(row) | {"numbers": [3]}]


def test_partitions_parameters_and_changes(warehouse, tmp_path):
    warehouse.execute(
        """CREATE TABLE shop.orders AS SELECT id, MOD(id + 2, 2) AS label, 'a' AS note,
        IF(id < 0, NULL, DATE_ADD(DATE '2020-01-01', INTERVAL DIV(id, 1000) DAY)) AS placed
        FROM UNNEST(GENERATE_ARRAY(-2, 9999)) AS id"""
    )
    window = {"column": "placed", "every": "2d", "start": "{start}", "end": "2020-01-09", "closed_before": "2020-01-06"}

    def ingest():
        params = {"start": "2020-01-02T00:00:00Z", "odd": 7999}
        return warehouse.ingest(tmp_path, params, query="SELECT * FROM orders WHERE id <> :odd", partition=window)

    assert ids(ingest()) == [-2, -1, *range(1000, 7999)]
    assert ingest().cached
    warehouse.execute("UPDATE shop.orders SET note = 'b' WHERE id = 7000")
    details = ingest().manifest.details
    assert details["partitions"] - details["reused_partitions"] == 1


def test_bad_sql_and_an_empty_result(warehouse, tmp_path):
    for query, message in (("SELECT * FROM nonesuch", "says: .*nonesuch"), ("SELECT 1 AS n LIMIT 0", "no rows")):
        with pytest.raises(InputError, match=message):
            warehouse.convert(tmp_path, query=query)

"""Google's real clients against local-bigquery, an emulator. `make test-warehouses` runs this."""

import re
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import pytest
from google.api_core import exceptions
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery
from support.data import read_split
from support.databases import Route, ids
from support.programs import free_port, python_with, serving
from support.proxy import failing_after

from shardline.errors import InputError, ShardlineError
from shardline.sources.opening import open_source
from shardline.spec.source import SourceSettings


@pytest.fixture(scope="module")
def emulator(tmp_path_factory):
    """A client, and the URL for Shardline."""
    folder, rest, storage = tmp_path_factory.mktemp("bigquery"), free_port(), free_port()
    command = [python_with("local-bigquery==0.4.0"), Path(__file__).parent / "emulators/bigquery_server.py"]
    command += ["--host=127.0.0.1", f"--port={rest}", f"--grpc-port={storage}", f"--data-dir={folder}"]
    with serving(command, rest, folder / "log"):
        client = bigquery.Client(
            "local", AnonymousCredentials(), client_options={"api_endpoint": f"http://127.0.0.1:{rest}"}
        )
        client.create_dataset("shop")
        uri = f"bigquery://local/shop?emulator=127.0.0.1:{rest}&storage_emulator=127.0.0.1:{storage}"
        yield client, uri


@pytest.fixture(scope="module")
def warehouse(emulator):
    client, uri = emulator
    return Route("bigquery", uri, lambda sql: client.query(sql, job_retry=None, retry=None).result())


@pytest.fixture(scope="module")
def days(warehouse):
    """A table of 100 rows a day from 2020-01-01, which refuses a query that does not filter by day."""
    warehouse.execute(
        """CREATE TABLE shop.days PARTITION BY placed OPTIONS (require_partition_filter = TRUE) AS
        SELECT id, MOD(id, 2) AS label, STRUCT(id AS n) AS payload,
        DATE_ADD(DATE '2020-01-01', INTERVAL DIV(id, 100) DAY) AS placed FROM UNNEST(GENERATE_ARRAY(0, 9999)) AS id"""
    )


@pytest.fixture
def billed(emulator):
    """Gives the queries that could be billed since it was last called."""
    client, _ = emulator
    seen = set()

    def since():
        jobs = [job for job in client.list_jobs() if job.job_id not in seen]
        seen.update(job.job_id for job in jobs)
        return [job for job in jobs if not job.query.endswith("LIMIT 0")]

    since()
    return since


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


@pytest.mark.parametrize("every", ["30d", "1d"])
@pytest.mark.parametrize("fingerprint", ["checksum", "none"])
def test_a_window_is_scanned_once_whatever_the_number_of_ranges(
    emulator, warehouse, days, billed, tmp_path, every, fingerprint
):
    window = {"column": "placed", "every": every, "start": "2020-01-01", "end": "2020-03-31"}
    step = warehouse.ingest(tmp_path, table="days", partition=window, fingerprint=fingerprint)
    assert ids(step) == list(range(9000))

    jobs = billed()
    [scan] = [job for job in jobs if "`days`" in job.query]
    assert len(jobs) == 3
    assert not any("payload" in job.query for job in jobs if job is not scan)
    # Only a table that the job names itself may exceed 10 GB.
    assert scan.destination.table_id.startswith("shardline_")
    assert scan.clustering_fields == ["placed"]
    with pytest.raises(exceptions.NotFound):
        emulator[0].get_table(scan.destination)


def test_closed_days_share_a_scan_and_the_next_night_scans_only_its_own(warehouse, days, billed, tmp_path):
    window = {"column": "placed", "every": "1d", "start": "{start}", "end": "{end}", "closed_before": "{end}"}

    def night(start, end):
        """The rows, and the bounds of each scan of the table."""
        step = warehouse.ingest(tmp_path, {"start": start, "end": end}, table="days", partition=window)
        scans = [job for job in billed() if "`days`" in job.query]
        return ids(step), sorted([parameter.value for parameter in job.query_parameters] for job in scans)

    no_days = []  # This one finds the rows whose day is NULL.
    assert night("2020-01-01", "2020-03-31") == (list(range(9000)), [no_days, ["2020-01-01", "2020-03-31"]])
    assert night("2020-01-02", "2020-04-01") == (list(range(100, 9100)), [no_days, ["2020-03-31", "2020-04-01"]])


def test_a_window_with_no_end_keeps_its_last_day(warehouse, days, tmp_path):
    window = {"column": "placed", "every": "1d", "start": "2020-04-01", "closed_before": "2020-04-10"}
    assert ids(warehouse.ingest(tmp_path, table="days", partition=window)) == list(range(9100, 10_000))


def test_the_order_of_a_query_is_kept_under_a_checksum(warehouse, days, tmp_path):
    query = "SELECT id, label FROM days WHERE placed < '2020-01-03' ORDER BY id DESC"
    step = warehouse.ingest(tmp_path, query=query)
    train = read_split(step.uri, "train")["id"].to_pylist()
    assert len(train) > 100
    assert train == sorted(train, reverse=True)


def test_a_dataset_can_be_named_for_staging(emulator, warehouse, days, billed, tmp_path):
    emulator[0].create_dataset("scratch")
    query = "SELECT id FROM days WHERE placed = '2020-01-01'"
    table, _ = replace(warehouse, uri=f"{warehouse.uri}&staging_dataset=scratch").convert(tmp_path, query=query)
    assert len(table) == 100
    assert [job.destination.dataset_id for job in billed()] == ["scratch"]
    assert not list(emulator[0].list_tables("scratch"))
    with pytest.raises(InputError, match="absent"):
        replace(warehouse, uri=f"{warehouse.uri}&staging_dataset=absent").convert(tmp_path, query=query)


def test_a_staging_table_expires_if_it_is_never_deleted(emulator, warehouse, days):
    client, uri = emulator
    client.create_dataset("expiring")
    query = "SELECT id FROM days WHERE placed = '2020-01-01'"
    source = open_source(SourceSettings(uri=f"{uri}&staging_dataset=expiring", query=query), {})
    source.partitions()
    [table] = client.list_tables("expiring")
    assert timedelta(hours=23) < client.get_table(table).expires - datetime.now(UTC) <= timedelta(days=1)
    source.release()


def test_a_stream_that_is_cut_leaves_nothing(warehouse, tmp_path):
    query = "SELECT id, MOD(id, 2) AS label FROM UNNEST(GENERATE_ARRAY(0, 199999)) AS id"
    port = int(re.search(r"storage_emulator=127.0.0.1:(\d+)", warehouse.uri)[1])
    with failing_after(1_000_000, port) as (proxy, failed):
        behind_proxy = replace(warehouse, uri=warehouse.uri.replace(f":{port}", f":{proxy}"))
        with pytest.raises(ShardlineError) as raised:
            behind_proxy.ingest(tmp_path, query=query)
    assert failed.is_set()
    assert raised.value.exit_status == 1
    assert not list(tmp_path.rglob("manifest.json"))
    assert ids(warehouse.ingest(tmp_path, query=query)) == list(range(200_000))


def test_bad_sql_and_an_empty_result(warehouse, tmp_path):
    for query, message in (("SELECT * FROM nonesuch", "says: .*nonesuch"), ("SELECT 1 AS n LIMIT 0", "no rows")):
        with pytest.raises(InputError, match=message):
            warehouse.convert(tmp_path, query=query)

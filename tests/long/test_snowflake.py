"""The real ADBC driver against fakesnow, an emulator. `make test-warehouses` runs this."""

import os
import urllib.request
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from support.databases import PASSWORD, PASSWORD_VARIABLE, Route, ids, orders
from support.programs import free_port, python_with, serving

from shardline.databases.reading.session import Session
from shardline.databases.sql.statements import Statement
from shardline.errors import InputError, ShardlineError
from shardline.spec.source import SourceSettings

# Before the driver is loaded. Otherwise it asks each cloud's metadata address where it is running.
os.environ.update({"SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true", PASSWORD_VARIABLE: PASSWORD})


@pytest.fixture(scope="module")
def snowflake(tmp_path_factory):
    port, password = free_port(), {"password": {"env": PASSWORD_VARIABLE}}
    uri = f"snowflake://reader@127.0.0.1:{port}/SHOP/SALES?account=test&protocol=http&warehouse=W"
    command = [
        python_with("fakesnow[server]==0.12.1", "snowflake-connector-python<5"),
        Path(__file__).parent / "emulators/snowflake_server.py",
        str(port),
    ]

    def execute(*statements):
        with Session(uri, SourceSettings(uri=uri, **password)) as session:
            for sql in statements:
                session.texts(Statement(sql))

    with serving(command, port, tmp_path_factory.mktemp("snowflake") / "log"):
        yield Route("snowflake", uri, execute, password)


def test_types(snowflake, tmp_path):
    snowflake.execute(
        """CREATE TABLE t (n INT, d NUMBER(12, 2), f FLOAT, s VARCHAR, b BOOLEAN, day DATE, clock TIME,
        moment TIMESTAMP_NTZ, instant TIMESTAMP_TZ, raw BINARY)""",
        """INSERT INTO t VALUES (9007199254740993, -0.05, 0.1, 'größer', TRUE, '1582-10-10', '01:02:03.09',
        '2026-03-08 02:30:00.09', '2026-01-01 05:45:00.09+05:45', 'ab')""",
        "INSERT INTO t (n) VALUES (NULL)",
    )
    table, done = snowflake.convert(tmp_path, table="t")
    row = {
        "N": 2**53 + 1,
        "D": Decimal("-0.05"),
        "F": 0.1,
        "S": "größer",
        "B": True,
        "DAY": date(1582, 10, 10),
        "CLOCK": time(1, 2, 3, 90000),
        "MOMENT": datetime(2026, 3, 8, 2, 30, 0, 90000),
        "INSTANT": datetime(2026, 1, 1, 0, 0, 0, 90000, UTC),
        "RAW": b"ab",
    }
    assert table.to_pylist() == [row, dict.fromkeys(row)]
    assert done.notices == []


def test_partitions_parameters_and_changes(snowflake, tmp_path):
    snowflake.execute(*orders())
    window = {"column": "placed", "every": "2d", "start": "{start}", "end": "2020-01-09", "closed_before": "2020-01-06"}
    settings = {
        "query": 'SELECT id "id", label "label", placed, note FROM orders WHERE id <> :odd',
        "partition": window,
    }

    def ingest():
        return snowflake.ingest(tmp_path, {"start": "2020-01-02T00:00:00Z", "odd": 31}, **settings)

    assert ids(ingest()) == [-2, -1, *range(4, 31)]
    assert ingest().cached
    snowflake.execute("UPDATE orders SET note = 'b' WHERE id = 30")
    details = ingest().manifest.details
    assert details["partitions"] - details["reused_partitions"] == 1


@pytest.mark.parametrize("fault", ["refused", "cut"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"fingerprint": "none"},
        {"partition": {"column": "id", "every": 20_000}},
        {"partition": {"column": "id", "every": 20_000, "start": 0, "end": 40_000, "closed_before": 40_000}},
        {"query": 'SELECT id "id", label "label" FROM big WHERE id >= :least ORDER BY id DESC'},
    ],
    ids=["checksum", "none", "ranges", "closed", "ordered"],
)
def test_a_result_that_loses_a_chunk_is_refused(snowflake, tmp_path, settings, fault):
    """With a bound value, ADBC's driver 1.11 ends such a result with no error. With none, it reports it."""
    snowflake.execute("CREATE OR REPLACE TABLE big AS SELECT range AS id, range % 2 AS label FROM range(40000)")
    settings = {"query": 'SELECT id "id", label "label" FROM big WHERE id >= :least', **settings}

    def set_fault(name):
        urllib.request.urlopen(f"http://127.0.0.1:{urlsplit(snowflake.uri).port}/fault/{name}").close()

    set_fault(fault)
    try:
        with pytest.raises(ShardlineError, match=r"sent [\d,]+ of [24]0,000 rows|chunk|EOF") as raised:
            snowflake.ingest(tmp_path, {"least": 0}, **settings)
    finally:
        set_fault("none")
    assert raised.value.exit_status == 1
    assert not list(tmp_path.rglob("manifest.json"))
    assert ids(snowflake.ingest(tmp_path, {"least": 0}, **settings)) == list(range(40_000))


def test_bad_sql_and_an_empty_result(snowflake, tmp_path):
    for query, message in (("SELECT * FROM nonesuch", "(?i)says: .*nonesuch"), ("SELECT 1 n WHERE 1 = 0", "no rows")):
        with pytest.raises(InputError, match=message):
            snowflake.convert(tmp_path, query=query)

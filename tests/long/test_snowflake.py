"""The real ADBC driver against fakesnow, an emulator. `make test-warehouses` runs this."""

import os
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import pytest
from support.databases import PASSWORD, PASSWORD_VARIABLE, Route, ids, orders
from support.programs import free_port, python_with, serving

from shardline.errors import InputError
from shardline.sources.databases.drivers import connect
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
        with connect(uri, SourceSettings(uri=uri, **password)) as session:
            for sql in statements:
                session._run(sql)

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


def test_bad_sql_and_an_empty_result(snowflake, tmp_path):
    for query, message in (("SELECT * FROM nonesuch", "(?i)says: .*nonesuch"), ("SELECT 1 n WHERE 1 = 0", "no rows")):
        with pytest.raises(InputError, match=message):
            snowflake.convert(tmp_path, query=query)

"""The recipe in docs/guides/airflow.md, on a real PostgreSQL, with every run started by Airflow's own scheduler."""

import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from support.databases import PASSWORD, PostgreSQL
from support.manual.pages import files_of
from support.orchestrators import Airflow, manifest
from support.scheduler import scheduling, wait_for

ROWS_A_DAY = 100
FIRST_NIGHT = (datetime.now(UTC) - timedelta(days=10)).replace(hour=2, minute=0, second=0, microsecond=0)
ORDERS = f"""
SELECT setseed(0);
CREATE TABLE orders AS
SELECT id AS order_id, id % 50 AS customer_id, placed, amount, channel, gift,
       random() < coalesce(amount, 100) / 200 AS returned
FROM (
    SELECT id,
           timestamptz '{FIRST_NIGHT.isoformat()}' + (id * 24.0 / {ROWS_A_DAY} - 40 * 24) * interval '1 hour' AS placed,
           CASE WHEN id % 20 > 0 THEN random() * 200 END::numeric(10, 2) AS amount,
           (ARRAY['web', 'app', NULL])[1 + id % 3] AS channel,
           CASE WHEN id % 10 > 0 THEN random() < 0.2 END AS gift
    FROM generate_series(1, 55 * {ROWS_A_DAY}) id
) made
"""


def write_recipe(folder, uri):
    """The page's two files, for this database and folder, and for two nights that are over."""
    last = FIRST_NIGHT + timedelta(days=1)
    nights = f"start_date={FIRST_NIGHT!r}, end_date={last!r}, catchup=True, is_paused_upon_creation=False"
    changes = {
        "postgresql://reader@db.example.com/shop": uri,
        "../": f"{folder}/",
        "from pathlib": "import datetime\nfrom pathlib",
        'window="30d"': f'window="30d", {nights}',
    }
    (folder / "dags").mkdir()
    for name in ("dags/returns.yaml", "dags/returns.py"):
        text = files_of("guides/airflow.md")[name]
        for old, new in changes.items():
            text = text.replace(old, new)
        (folder / name).write_text(text)


def trigger(airflow, run_id, conf):
    """The state in which the run ends, and its tasks' logs."""
    airflow.command("dags", "trigger", "returns", "--run-id", run_id, "--conf", json.dumps(conf))
    ended = "select state from dag_run where run_id = ? and state in ('success', 'failed')"
    wait_for(airflow, ended, run_id)
    logs = airflow.home.glob(f"logs/*/run_id={run_id}/*/*.log")
    return airflow.query(ended, run_id)[0][0], "".join(log.read_text() for log in logs).replace('\\"', '"')


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("recipe")


@pytest.fixture(scope="module")
def database():
    with PostgreSQL.running() as server:
        server.execute(ORDERS)
        yield server


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, folder, database):
    """Airflow after two nights, of which the first began while the database was down."""
    write_recipe(folder, database.native.uri)
    airflow = Airflow(tmp_path_factory.mktemp("airflow"), folder / "dags")
    airflow.command("connections", "add", "shop", "--conn-type", "generic", "--conn-password", PASSWORD)
    database.execute("CHECKPOINT")
    database.stop()
    with scheduling(airflow, AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY="10"):
        wait_for(airflow, "select 1 from task_instance where state in ('up_for_retry', 'failed')")
        database.start()
        wait_for(airflow, "select 1 from dag_run where state in ('success', 'failed') limit 1 offset 1")
        yield airflow


def nights(airflow, task):
    sql = "select value from xcom where key = 'result' and run_id like 'scheduled%' and task_id = ? order by run_id"
    return [json.loads(value) for (value,) in airflow.query(sql, task)]


def test_each_night_reads_its_own_thirty_days(airflow):
    ends = [FIRST_NIGHT.date() + timedelta(days) for days in (1, 2)]
    windows = [{"start": str(end - timedelta(30)), "end": str(end)} for end in ends]
    assert [manifest(night["uri"])["details"]["params"] for night in nights(airflow, "ingest")] == windows
    assert [sum(night["rows"].values()) for night in nights(airflow, "ingest")] == [30 * ROWS_A_DAY] * 2


def test_a_database_that_was_down_costs_a_retry(airflow):
    [(tries, state)] = airflow.query(
        "select try_number, state from task_instance where task_id = 'ingest' order by start_date limit 1"
    )
    assert tries > 1
    assert state == "success"


def test_the_second_night_is_compared_with_the_first(airflow):
    [log] = sorted(airflow.home.glob("logs/*/run_id=scheduled*/task_id=evaluate/*.log"))[1:]
    assert "version 1" in log.read_text()
    assert [night["version"] for night in nights(airflow, "publish")] == [1, 2]


def test_the_event_names_the_published_version(airflow, folder):
    extra = json.loads(airflow.query("select extra from asset_event order by id")[1][0])
    assert (extra["version"], extra["published"]) == (2, str(folder / "models/returns/2"))
    assert Path(extra["published"], "model.onnx").is_file()


def test_a_window_with_no_rows_fails_with_no_retry(airflow):
    state, log = trigger(airflow, "empty", {"end": "2000-01-31"})
    assert (state, airflow.tasks("returns")["ingest"]) == ("failed", ("failed", 1))
    assert "no rows" in log


def test_the_conf_that_a_refusal_names_lets_the_change_through(airflow):
    short = {"start": str(FIRST_NIGHT.date() - timedelta(15)), "end": str(FIRST_NIGHT.date())}
    state, log = trigger(airflow, "short", short)
    assert (state, airflow.tasks("returns")["validate"]) == ("failed", ("failed", 1))
    advice = json.loads(re.search(r"run once with the conf (\{.*?\})", log)[1])
    trigger(airflow, "accepted", short | advice)
    assert airflow.tasks("returns")["validate"] == ("success", 1)


def test_the_password_is_in_no_log_table_or_artifact(airflow, folder):
    assert PASSWORD.encode() not in airflow.stored()
    assert not [path for path in folder.rglob("*") if path.is_file() and PASSWORD.encode() in path.read_bytes()]

"""An Airflow DAG that trains every night on a warehouse's last 90 days, of which it reads only those that are new.

`make warehouse-demo` makes the database.
"""

from datetime import UTC, datetime
from pathlib import Path

from shardline.orchestration.airflow import pipeline_dag

PIPELINES = Path(__file__).resolve().parents[1] / "pipelines"

dag = pipeline_dag(
    PIPELINES / "warehouse.yaml",
    dag_id="returns_nightly",
    schedule="0 2 * * *",
    window="90d",
    start_date=datetime(2025, 4, 1, tzinfo=UTC),
    doc_md=__doc__,
)

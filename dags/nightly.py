"""An Airflow DAG that trains every night on the 90 days before. The flights are of 2013, so backfill that year."""

from datetime import UTC, datetime
from pathlib import Path

import shardline
from shardline.orchestration.airflow import pipeline_dag

PIPELINES = Path(__file__).resolve().parents[1] / "pipelines"

pipeline = shardline.load(
    PIPELINES / "flights.yaml",
    set={
        "name": "recent-flights",
        "params": {"start": "2013-10-01", "end": "2014-01-01"},
        "source.where": "time_hour >= cast(:start as date) and time_hour < cast(:end as date)",
    },
)

dag = pipeline_dag(
    pipeline,
    dag_id="nightly",
    schedule="0 2 * * *",
    window="90d",
    start_date=datetime(2013, 4, 1, tzinfo=UTC),
    end_date=datetime(2014, 1, 1, tzinfo=UTC),
    max_active_runs=1,
    doc_md=__doc__,
)

"""An Airflow DAG that compares each day's orders with the served model's, and retrains when they have drifted.

Use it in place of `returns_nightly`, once that or `make warehouse-demo` has published a first model.
"""

from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from airflow.sdk import DAG, CronDataIntervalTimetable, Variable, task
from airflow.sdk.exceptions import AirflowSkipException

import shardline
from shardline.orchestration.airflow import StepOperator, pipeline_group

PIPELINES = Path(__file__).resolve().parents[1] / "pipelines"

# A retraining may not end the drift: a gate may refuse its model, and its window still holds the older rows.
LEAST_TIME_BETWEEN_RETRAININGS = timedelta(days=7)
LAST_RETRAINING = "returns_last_retraining"

returns = shardline.load(PIPELINES / "warehouse.yaml")

# They come from the database, and by the query, on which the model was trained.
ORDERS_OF_THE_DAY = {
    "uri": returns.source.uri,
    "source": {"partition": {"column": "placed_at", "every": "1d", "start": "{start}", "end": "{end}"}},
}


@task
def decide(result, dag_run=None):
    """Skip the retraining, or return the columns whose change its gates are to accept."""
    if not result["drifted"]:
        raise AirflowSkipException("monitor found no drift")

    today = (dag_run.data_interval_end or dag_run.run_after).date()
    last = date.fromisoformat(Variable.get(LAST_RETRAINING, default=date.min.isoformat()))
    # The day of the last retraining may be run again, as when its tasks are cleared.
    if today != last and today - last < LEAST_TIME_BETWEEN_RETRAININGS:
        raise AirflowSkipException(f"the last retraining was on {last}; delete the Variable {LAST_RETRAINING} to go on")
    Variable.set(LAST_RETRAINING, today.isoformat())
    return result.get("drifted_columns", [])


with DAG(
    "returns_monitoring",
    schedule=CronDataIntervalTimetable("0 2 * * *", "UTC"),
    start_date=datetime(2025, 4, 1, tzinfo=UTC),
    max_active_runs=1,
    tags=["shardline"],
    doc_md=__doc__,
) as dag:
    monitor = StepOperator(
        task_id="monitor", step="monitor", pipeline=returns, window="1d", settings={"monitor": ORDERS_OF_THE_DAY}
    )
    drifted_columns = decide(monitor.output["result"])
    pipeline_group(
        returns, group_id="retrain", window="90d", operator_args={"settings": {"gates.accept": drifted_columns}}
    )

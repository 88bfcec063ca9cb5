"""An Airflow DAG that compares each day's orders with the served model's, and retrains when they have drifted.

Use it in place of `returns_nightly`, once that or `make warehouse-demo` has published a first model.

A fault upstream is drift too, and must not be learned. So the task `check` first fails the run for any change that
is not expected, and a person decides.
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

# The mix of these follows seasons and campaigns, and the predictions and the metric move with it.
MAY_SHIFT = ["category", "channel", "discount"]
# Even they may not go missing, nor have nearly all their values replaced.
EXPECTED_CHANGES = {"columns": {name: {"max_drift": 0.8} for name in MAY_SHIFT}, "accept": ["model"]}


@task
def decide(result, dag_run=None):
    """Skip the retraining unless there is drift, and the last one was long enough ago."""
    if not result["drifted"]:
        raise AirflowSkipException("monitor found no drift")

    today = (dag_run.data_interval_end or dag_run.run_after).date()
    last = date.fromisoformat(Variable.get(LAST_RETRAINING, default=date.min.isoformat()))
    # The day of the last retraining may be run again, as when its tasks are cleared.
    if today != last and today - last < LEAST_TIME_BETWEEN_RETRAININGS:
        raise AirflowSkipException(f"the last retraining was on {last}; delete the Variable {LAST_RETRAINING} to go on")
    Variable.set(LAST_RETRAINING, today.isoformat())


with DAG(
    "returns_monitoring",
    schedule=CronDataIntervalTimetable("0 2 * * *", "UTC"),
    start_date=datetime(2025, 4, 1, tzinfo=UTC),
    max_active_runs=1,
    tags=["shardline"],
    doc_md=__doc__,
) as dag:
    check = StepOperator(
        task_id="check",
        step="monitor",
        node="check",
        pipeline=returns,
        window="1d",
        settings={"monitor": ORDERS_OF_THE_DAY, "gates": EXPECTED_CHANGES},
        fail_on_drift=True,
    )
    monitor = StepOperator(
        task_id="monitor", step="monitor", pipeline=returns, window="1d", settings={"monitor": ORDERS_OF_THE_DAY}
    )
    retrain = pipeline_group(returns, group_id="retrain", window="90d")
    check >> monitor
    decide(monitor.output["result"]) >> retrain

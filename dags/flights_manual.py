"""An Airflow DAG that trains the flights model when someone triggers it. The form sets the window and more.

`make demo` fetches the data.
"""

from pathlib import Path

from shardline.orchestration.airflow import pipeline_dag

PIPELINES = Path(__file__).resolve().parents[1] / "pipelines"

dag = pipeline_dag(PIPELINES / "flights.yaml", dag_id="flights_manual", doc_md=__doc__)

"""An Airflow DAG that scores December's flights whenever there is a new flights model."""

from pathlib import Path

from airflow.sdk import DAG, Param

import shardline
from shardline.orchestration.airflow import StepOperator, model_asset

PIPELINES = Path(__file__).resolve().parents[1] / "pipelines"

flights = shardline.load(PIPELINES / "flights.yaml")
model = model_asset(flights)

with DAG(
    "flights_scoring",
    schedule=[model],
    params={
        "source": Param(flights.source.uri, type="string", description="The flights to score."),
        "root": Param(flights.root, type="string", description="Where the predictions go."),
    },
    tags=["shardline"],
    doc_md=__doc__,
) as dag:
    StepOperator(
        task_id="predict",
        step="predict",
        pipeline=flights,
        # The model whose event started this run, or else the newest.
        inputs={"export": model},
        settings={
            "root": "{{ params.root }}",
            "predict": {"uri": "{{ params.source }}", "source": {"where": "month = 12"}, "keep": ["carrier", "flight"]},
        },
    )

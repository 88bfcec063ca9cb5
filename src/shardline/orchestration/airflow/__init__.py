"""Shardline on Airflow 3: an operator for one step, and a task group or a DAG for a whole pipeline file.

The names load on first use, because Airflow imports this package while it is still starting.
"""

from typing import TYPE_CHECKING, Any

from shardline.installation import import_extra
from shardline.orchestration.airflow import versions

if TYPE_CHECKING:
    from shardline.orchestration.airflow.assets import model_asset
    from shardline.orchestration.airflow.dags import pipeline_dag, pipeline_group
    from shardline.orchestration.airflow.pod import StepPodOperator
    from shardline.orchestration.airflow.process import StepOperator

__all__ = ["StepOperator", "StepPodOperator", "model_asset", "pipeline_dag", "pipeline_group"]
_MODULES = {
    "StepOperator": "process",
    "StepPodOperator": "pod",
    "model_asset": "assets",
    "pipeline_dag": "dags",
    "pipeline_group": "dags",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    versions.check_airflow()
    if name == "StepPodOperator":
        versions.check_kubernetes_provider()
    module = import_extra(f"{__name__}.{_MODULES[name]}", "Airflow", "airflow")
    return getattr(module, name)

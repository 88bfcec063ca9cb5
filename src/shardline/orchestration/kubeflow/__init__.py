"""Shardline on Kubeflow Pipelines: `component` for one step, and `pipeline` for all of a pipeline file's.

The names load on first use, because the containers import this package and have no `kfp`.
"""

from typing import TYPE_CHECKING, Any

from shardline.installation import import_extra

if TYPE_CHECKING:
    from shardline.orchestration.kubeflow.compiler import pipeline
    from shardline.orchestration.kubeflow.components import component, gate

__all__ = ["component", "gate", "pipeline"]
_MODULES = {"component": "components", "gate": "components", "pipeline": "compiler"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_extra(f"{__name__}.{_MODULES[name]}", "Kubeflow", "kubeflow")
    return getattr(module, name)

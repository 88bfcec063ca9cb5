"""From a table to a servable model, with one pipeline file for a laptop, Airflow and Kubeflow.

The names here are the public Python surface. Importing them loads no TensorFlow, Beam or driver.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shardline.errors import GateError, InputError, ShardlineError
from shardline.version import __version__

if TYPE_CHECKING:
    from shardline.api import convert, init, load, load_trained, monitor, predict, run, step
    from shardline.history import clean, lineage, rollback, runs, versions

__all__ = [
    "GateError",
    "InputError",
    "ShardlineError",
    "__version__",
    "clean",
    "convert",
    "init",
    "lineage",
    "load",
    "load_trained",
    "monitor",
    "predict",
    "rollback",
    "run",
    "runs",
    "step",
    "versions",
]

_FUNCTIONS = {
    "shardline.api": ("convert", "init", "load", "load_trained", "monitor", "predict", "run", "step"),
    "shardline.history": ("clean", "lineage", "rollback", "runs", "versions"),
}


def __getattr__(name: str) -> Any:
    """Import a function when it is first used, since every worker process imports this package and needs none."""
    for module, names in _FUNCTIONS.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

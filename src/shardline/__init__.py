"""From a table to a servable model, with one pipeline file for a laptop, Airflow and Kubeflow.

The names here are the public Python surface. Importing them loads no TensorFlow, Beam or driver.
"""

from shardline.api import convert, init, load, load_trained, predict, run, step
from shardline.errors import GateError, InputError, ShardlineError
from shardline.history import clean, lineage, rollback, runs, versions
from shardline.version import __version__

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
    "predict",
    "rollback",
    "run",
    "runs",
    "step",
    "versions",
]

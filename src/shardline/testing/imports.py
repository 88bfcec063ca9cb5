"""Checking that a plug-in's module can be imported by a scheduler, which has no data or model library."""

import subprocess
import sys
from functools import cache

_DATA_LIBRARIES = (
    "apache_beam",
    "duckdb",
    "numpy",
    "onnx",
    "pandas",
    "pyarrow",
    "scipy",
    "sklearn",
    "tensorflow",
    "torch",
)


@cache
def data_libraries_loaded_by(module: str) -> list[str]:
    """Those that a new process has loaded once it has imported the module."""
    code = f"import sys; sys.path[:] = {sys.path!r}; import {module}; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True)
    loaded = done.stdout.split()
    return [library for library in _DATA_LIBRARIES if library in loaded]

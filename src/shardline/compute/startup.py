"""Savings that change the whole process, and so are made only where the process is our own command."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Beam tries to import each of these, and does without any that is missing. A local run uses none.
_BEAMS_CLIENTS = (
    "apache_beam.io.aws.s3filesystem",
    "apache_beam.io.gcp.bigquery",
    "apache_beam.io.gcp.gcsfilesystem",
    "google.cloud.dataflow",
    "pymongo",
)

_ours = False


def claim_process() -> None:
    """Call it before Arrow is imported."""
    global _ours
    _ours = True
    # Imports make a million long-lived objects, and collecting among them finds nothing.
    gc.set_threshold(200_000)
    # Arrow's allocator would hand each batch's memory back to the system just before the next needs it.
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "5000")


@contextmanager
def beams_clients_hidden() -> Iterator[None]:
    """Let Beam import as if its cloud extras were not installed, which halves the time."""
    hidden = [name for name in _BEAMS_CLIENTS if _ours and name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]

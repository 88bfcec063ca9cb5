"""Savings that change the whole process, and so are made only in our own command and its children."""

import ctypes
import gc
import os
import platform
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager

from shardline.compute import machine

# Beam tries to import each of these, and does without any that is missing. A local run uses none.
_BEAMS_CLIENTS = (
    "apache_beam.io.aws.s3filesystem",
    "apache_beam.io.gcp.bigquery",
    "apache_beam.io.gcp.gcsfilesystem",
    "google.cloud.dataflow",
    "pymongo",
)

SHORT_SPINS = {"GOMP_SPINCOUNT": "2000", "OPENBLAS_THREAD_TIMEOUT": "20"}
"""Idle threads otherwise spin so long that, on a busy machine, they take the cores from the working ones.

OpenMP counts turns of a loop. OpenBLAS waits for 2 to this power in cycles, and does so from the moment it is loaded.
"""

_ALLOCATIONS_BETWEEN_COLLECTIONS = 200_000
_MILLISECONDS_BEFORE_PURGE = 5000
_CORES_PER_ARENA = 2
_M_ARENA_MAX = -8

_claimed = False


def claim_process() -> None:
    """Declare that the process is our own command, and tune it. Call this before Arrow is imported."""
    global _claimed
    _claimed = True
    # Imports make a million long-lived objects, and collecting among them finds nothing.
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    # Arrow's allocator would hand each batch's memory back to the system just before the next needs it.
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", str(_MILLISECONDS_BEFORE_PURGE))
    for name, value in SHORT_SPINS.items():
        os.environ.setdefault(name, value)
    _share_freed_memory()


def _share_freed_memory() -> None:
    """glibc gives each thread an arena, and what one step's threads have freed is then of no use to the next's."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, max(1, machine.cores() // _CORES_PER_ARENA))


def claim_child() -> None:
    """Declare that the process is one that we started."""
    global _claimed
    _claimed = True


@contextmanager
def collection_paused() -> Iterator[None]:
    """Around imports in a child process. What they make is left out of all later collections too.

    A child keeps Python's usual threshold afterwards, since a training loop's garbage may hold large tensors.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def hidden(modules: Iterable[str]) -> Iterator[None]:
    """Around the import of a library that loads these if it can: those not yet imported seem not to be installed.

    The library lacks them for good, so nothing is hidden in a process that is the user's.
    """
    names = [name for name in modules if _claimed and name not in sys.modules]
    sys.modules.update(dict.fromkeys(names))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in names:
            del sys.modules[name]


def beams_clients_hidden() -> AbstractContextManager[None]:
    """Let Beam import as if its cloud extras were not installed, which halves the time."""
    return hidden(_BEAMS_CLIENTS)

"""What a notebook shows while a function runs. Anywhere else the functions print nothing."""

import inspect
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from shardline import progress

_SECONDS_BETWEEN_UPDATES = 0.25
_OWN_PACKAGES = ("shardline", "contextlib")


class _Cell(progress.Watcher):
    """Prints notes and warnings, and keeps a line of progress above them."""

    def __init__(self, name: str) -> None:
        from IPython.display import display

        self._command = name
        self._step = name
        self._line = display({"text/plain": f"{name} ..."}, raw=True, display_id=True)
        self._last_update = time.monotonic()

    def step_started(self, step: str) -> None:
        self._step = step
        self._show(f"{step} ...")

    def update(self, activity: str, done: int, total: int) -> None:
        # Jupyter stops passing on a kernel's output when it comes too fast.
        if time.monotonic() - self._last_update > _SECONDS_BETWEEN_UPDATES:
            count = f" ({done:,} of {total:,})" if total else ""
            self._show(f"{self._step}: {activity}{count}")

    def step_finished(self, step: str, summary: str, cached: bool, seconds: float) -> None:
        self._step = self._command

    def notice(self, text: str) -> None:
        print(f"note: {text}")

    def warning(self, text: str) -> None:
        print(f"warning: {text}", file=sys.stderr)

    def close(self) -> None:
        self._show("")

    def _show(self, text: str) -> None:
        self._last_update = time.monotonic()
        self._line.update({"text/plain": text}, raw=True)


@contextmanager
def showing_progress(name: str) -> Iterator[None]:
    """In a Jupyter kernel, show what is reported within the block, unless something else is watching already."""
    if progress.is_watched() or not _is_in_kernel():
        yield
        return
    cell = _Cell(name)
    try:
        with progress.watched_by(cell):
            yield
    finally:
        cell.close()


def warn(text: str) -> None:
    """Issue a Python warning at the caller's own line, and each time, since a cell is run again on other rows."""
    caller = inspect.currentframe()
    assert caller
    while caller.f_back and caller.f_globals.get("__name__", "").partition(".")[0] in _OWN_PACKAGES:
        caller = caller.f_back
    module = caller.f_globals.get("__name__", "")
    warnings.warn_explicit(text, UserWarning, caller.f_code.co_filename, caller.f_lineno, module)


def _is_in_kernel() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")

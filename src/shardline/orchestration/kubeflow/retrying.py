"""Trying a step again within its container.

KFP cannot tell one exit status from another, and as it is installed it retries only a task whose pod was lost. So a
step that fails in a way that may pass is started again here, and one with wrong input is not.
"""

import subprocess
import sys
import time
from collections.abc import Sequence

from shardline import progress
from shardline.errors import GateError, InputError

_FINAL = (0, InputError.exit_status, GateError.exit_status)
_FIRST_WAIT_SECONDS = 10
_LONGEST_WAIT_SECONDS = 300


def run(arguments: Sequence[str], retries: int) -> int:
    """Run `shardline ARGUMENTS` until its status is final or the retries are spent. Returns the last status."""
    status = _try_once(arguments)
    for retry in range(1, retries + 1):
        if status in _FINAL:
            break
        seconds = min(_FIRST_WAIT_SECONDS * 2 ** (retry - 1), _LONGEST_WAIT_SECONDS)
        progress.watcher().notice(f"ended with status {status}; trying again in {seconds} s ({retry} of {retries})")
        time.sleep(seconds)
        status = _try_once(arguments)
    return status


def _try_once(arguments: Sequence[str]) -> int:
    """In a new process, so that a crash is retried too."""
    # Argo signals a whole process group. In a group of its own, the step gets one signal and can tidy up.
    with subprocess.Popen([sys.executable, "-P", "-m", "shardline", *arguments], process_group=0) as step:
        try:
            status = step.wait()
        except KeyboardInterrupt:
            step.terminate()
            step.wait()
            raise
    killed_by_signal = status < 0
    return 128 - status if killed_by_signal else status

"""Trying a step again within its container.

KFP cannot tell one exit status from another, and as it is installed it retries only a task whose pod was lost. So a
step that fails in a way that may pass is started again here, and one with wrong input is not.
"""

import subprocess
import sys
from collections.abc import Sequence

import tenacity

from shardline import progress
from shardline.errors import GateError, InputError

_FINAL_STATUSES = (0, InputError.exit_status, GateError.exit_status)
_FIRST_WAIT_SECONDS = 10
_LONGEST_WAIT_SECONDS = 300
_SIGNAL_STATUS_BASE = 128


def run(arguments: Sequence[str], retries: int) -> int:
    """Run `shardline ARGUMENTS` until its status is final or the retries are spent. Returns the last status."""

    def announce(state: tenacity.RetryCallState) -> None:
        next_try = f"trying again in {state.upcoming_sleep:g} s ({state.attempt_number} of {retries})"
        progress.watcher().notice(f"ended with status {_last_status(state)}; {next_try}")

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_result(lambda status: status not in _FINAL_STATUSES),
        wait=tenacity.wait_exponential(multiplier=_FIRST_WAIT_SECONDS, max=_LONGEST_WAIT_SECONDS),
        stop=tenacity.stop_after_attempt(1 + retries),
        before_sleep=announce,
        retry_error_callback=_last_status,
    )
    return retrying(_try_once, arguments)


def _last_status(state: tenacity.RetryCallState) -> int:
    assert state.outcome
    return int(state.outcome.result())


def _try_once(arguments: Sequence[str]) -> int:
    """Run the command in a new process, so that a crash is retried too. Returns its status as a shell would."""
    # Argo signals a whole process group. In a group of its own, the step gets one signal and can tidy up.
    with subprocess.Popen([sys.executable, "-P", "-m", "shardline", *arguments], process_group=0) as step:
        try:
            status = step.wait()
        except KeyboardInterrupt:
            step.terminate()
            step.wait()
            raise
    killed_by_signal = status < 0
    return _SIGNAL_STATUS_BASE - status if killed_by_signal else status

"""What a worker's pod tells its launcher: progress through its log, and an error through its termination message."""

import json
import re

from shardline import errors
from shardline.errors import InputError, ShardlineError
from shardline.store.artifact import DamagedArtifactError
from shardline.training.launchers.processes import LostWorkerError

# Kubernetes keeps 4,096 bytes of a termination message.
_MOST_CHARACTERS = 600


def progress_line(activity: str, done: int, total: int) -> str:
    return f"progress: {activity} ({done}/{total})"


def read_progress(line: str) -> tuple[str, int, int] | None:
    """What `progress_line` was given, or None for any other line."""
    match = re.fullmatch(r"progress: (.*) \((\d+)/(\d+)\)", line)
    if not match:
        return None
    activity, done, total = match.groups()
    return activity, int(done), int(total)


def error_message(error: ShardlineError) -> str:
    """The error as a termination message. One that a restart may mend is told as the loss of a worker."""
    if not isinstance(error, InputError | DamagedArtifactError):
        error = LostWorkerError(str(error).splitlines()[0])
    args = [arg[:_MOST_CHARACTERS] if isinstance(arg, str) else arg for arg in error.args]
    return json.dumps(errors.as_data(error) | {"args": args})


def read_error(message: str) -> ShardlineError | None:
    """The error in a termination message. None if no worker wrote it, as when Kubernetes could not start one."""
    try:
        return errors.from_data(json.loads(message))
    except (ValueError, KeyError, TypeError):
        return None

"""What a worker's pod tells its launcher: progress through its log, and an error through its termination message."""

import json
import re

from shardline.errors import InputError, SettingError, ShardlineError
from shardline.store.artifact import DamagedArtifactError
from shardline.training.launchers.processes import LostWorkerError

# Kubernetes keeps 4,096 bytes of a termination message.
_MOST_CHARACTERS = 600


def progress_line(activity: str, done: int, total: int) -> str:
    return f"progress: {activity} ({done}/{total})"


def read_progress(line: str) -> tuple[str, int, int] | None:
    found = re.fullmatch(r"progress: (.*) \((\d+)/(\d+)\)", line)
    return (found[1], int(found[2]), int(found[3])) if found else None


def error_message(error: ShardlineError) -> str:
    report: dict[str, object] = {"lost": str(error).splitlines()[0][:_MOST_CHARACTERS]}
    if isinstance(error, DamagedArtifactError):
        report = {"damaged": [error.uri, error.path]}
    elif isinstance(error, SettingError):
        report = {"setting": [error.key, error.problem[:_MOST_CHARACTERS]]}
    elif isinstance(error, InputError):
        report = {"input": str(error)[:_MOST_CHARACTERS]}
    return json.dumps(report)


def read_error(message: str) -> ShardlineError | None:
    try:
        report = json.loads(message)
    except ValueError:
        return None
    match report:
        case {"damaged": [uri, path]}:
            return DamagedArtifactError(uri, path)
        case {"setting": [key, problem]}:
            return SettingError(key, problem)
        case {"input": problem}:
            return InputError(problem)
        case {"lost": problem}:
            return LostWorkerError(problem)
    return None

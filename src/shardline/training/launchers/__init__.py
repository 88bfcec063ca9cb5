"""Running the workers, wherever the settings say, and starting them again when one is lost."""

from typing import Protocol

import tenacity

from shardline import progress
from shardline.errors import ShardlineError
from shardline.installation import import_extra
from shardline.training.assignment import Assignment
from shardline.training.checkpoint import Checkpoint
from shardline.training.launchers import local
from shardline.training.launchers.processes import LostWorkerError
from shardline.wording import counted


class Launcher(Protocol):
    def run(self, assignment: Assignment) -> Checkpoint | None:
        """Run all workers once, and return the last checkpoint. However it ends, it leaves none running.

        Raises `LostWorkerError` if starting them again may help.
        """


def launch(assignment: Assignment) -> Checkpoint | None:
    """Run the workers to the end, and return the last checkpoint. Independent workers have none.

    Neither framework can take a worker back in, so losing one restarts all, from the last checkpoint. An independent
    worker is replaced alone, where the launcher can do that.
    """
    launcher = _launcher(assignment.settings.launcher)
    restarts = assignment.settings.restarts
    has_spent_restarts = assignment.independent and launcher is local  # By the time that it reports a loss.

    def announce(state: tenacity.RetryCallState) -> None:
        assert state.outcome
        cause = str(state.outcome.exception()).splitlines()[0]
        progress.watcher().notice(f"{cause}; starting the workers again ({state.attempt_number} of {restarts})")

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(LostWorkerError),
        stop=tenacity.stop_after_attempt(1 if has_spent_restarts else 1 + restarts),
        before_sleep=announce,
        reraise=True,
    )
    try:
        return retrying(launcher.run, assignment)
    except LostWorkerError as error:
        advice = f"Training stopped after {counted(restarts, 'restart')} (`train.restarts`)"
        raise ShardlineError(f"{error}\n{advice}; a rerun resumes from the last checkpoint") from None


def _launcher(name: str) -> Launcher:
    if name == "local":
        return local
    import_extra("kubernetes", f"`train.launcher: {name}`", "kubernetes")
    from shardline.training.launchers import cluster

    return cluster

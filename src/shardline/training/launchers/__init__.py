"""Running the workers, wherever the settings say, and starting them again when one is lost."""

from importlib import import_module
from typing import Protocol

from shardline import progress
from shardline.errors import ShardlineError, import_extra
from shardline.training.assignment import Assignment
from shardline.training.checkpoint import Checkpoint
from shardline.training.launchers.processes import LostWorkerError
from shardline.wording import counted


class Launcher(Protocol):
    def run(self, assignment: Assignment) -> Checkpoint:
        """Run all workers once, and return the last checkpoint. However it ends, it leaves none running.

        Raises `LostWorkerError` if starting them again may help.
        """


def launch(assignment: Assignment) -> Checkpoint:
    """Neither framework can take a worker back in, so losing one restarts all, from the last checkpoint."""
    settings, restarts = assignment.settings, 0
    if settings.launcher != "local":
        import_extra("kubernetes", f"`train.launcher: {settings.launcher}`", "kubernetes")
    launcher: Launcher = import_module(f"{__name__}.{'local' if settings.launcher == 'local' else 'cluster'}")
    while True:
        try:
            return launcher.run(assignment)
        except LostWorkerError as error:
            if restarts == settings.restarts:
                advice = f"Training stopped after {counted(restarts, 'restart')} (`train.restarts`)"
                raise ShardlineError(f"{error}\n{advice}; a rerun resumes from the last checkpoint") from None
            restarts += 1
            cause = str(error).splitlines()[0]
            progress.watcher().notice(f"{cause}; starting the workers again ({restarts} of {settings.restarts})")

"""What a Beam worker checks before each task: that it runs the step's code, and sees the step's files."""

import sys
from dataclasses import dataclass, field

from shardline.errors import InputError
from shardline.store import failures, files
from shardline.version import __version__


class UnfitWorkerError(InputError):
    """A worker is set up wrongly, so submitting its job again would not help."""


def _software() -> str:
    return f"Shardline {__version__} on Python {sys.version_info.major}.{sys.version_info.minor}"


@dataclass(frozen=True)
class Requirements:
    """Made by the step, and checked by its workers."""

    token: str
    """A file that the step keeps under the root while it waits. So the tasks of an abandoned job stop, too."""
    software: str = field(default_factory=_software)

    def check(self) -> None:
        if _software() != self.software:
            raise UnfitWorkerError(
                f"a Beam worker runs {_software()}, and this step {self.software}; "
                "build the workers' image from the step's"
            )
        try:
            with failures.explained():
                files.read(self.token)
        except (FileNotFoundError, NotADirectoryError):
            raise UnfitWorkerError(
                f"a Beam worker does not see {self.token}, which this step wrote; "
                "put `root` on an object store, or on a volume that every worker mounts at the same path"
            ) from None
        except (InputError, PermissionError) as error:
            raise UnfitWorkerError(
                f"a Beam worker cannot read {self.token}, and needs access of its own to the root: {error}"
            ) from None

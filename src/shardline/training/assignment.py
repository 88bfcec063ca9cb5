"""What the launcher tells its workers."""

from dataclasses import dataclass

from pydantic import BaseModel

from shardline.errors import SettingError
from shardline.spec.train import TrainSettings
from shardline.training.recipe import Recipe
from shardline.training.weighting import Weighting
from shardline.wording import counted


class Assignment(BaseModel, frozen=True):
    """The same for all workers."""

    format_version: int = 1
    pipeline: str
    recipe: Recipe
    shards: str
    """The transform artifact."""
    folder: str
    """For the checkpoint. It is named by the step's key, so a retry finds what an earlier attempt left."""
    batch_size: int
    weighting: Weighting = Weighting()
    start: str | None = None
    """A train artifact whose weights to begin with."""
    env: dict[str, str] = {}
    """The train step's `resources.env`, for workers that have pods of their own."""

    @property
    def settings(self) -> TrainSettings:
        return self.recipe.settings


@dataclass(frozen=True)
class Seat:
    """One process's place among those that train together."""

    rank: int
    processes: int
    addresses: tuple[str, ...]
    """Each worker's `host:port`."""
    gpus: range
    """Which of its machine's GPUs are its own."""
    gpus_on_machine: int
    """How many the workers on its machine need in all."""
    threads: int

    def check_gpus(self, found: int, framework: str, package: str, driver: int) -> None:
        """`driver` is the oldest of NVIDIA's that suits the CUDA version which the package is built for."""
        if found < self.gpus_on_machine:
            needed = counted(self.gpus_on_machine, "GPU")
            raise SettingError(
                ("train", "gpus_per_worker"),
                f"this machine needs {needed}, but {framework} finds {found or 'none'}; check that `nvidia-smi` "
                f"shows a driver of {driver} or later and that {package} is installed, or ask for fewer "
                "(0 trains on the CPU)",
            )

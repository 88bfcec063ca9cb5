"""What a model family is asked to train, and what the launcher tells each worker."""

import math
import time
from dataclasses import dataclass

from pydantic import BaseModel

from shardline.errors import SettingError
from shardline.spec.train import TrainSettings
from shardline.training.recipe import Recipe
from shardline.training.weighting import Weighting
from shardline.wording import counted


class Assignment(BaseModel, frozen=True):
    """One model to train. All its workers get the same."""

    format_version: int = 1
    pipeline: str
    recipe: Recipe
    shards: str
    """The transform artifact."""
    folder: str
    """For the checkpoint. It is named by the step's key, so a retry finds what an earlier attempt left."""
    weighting: Weighting = Weighting()
    start: str | None = None
    """A train artifact whose weights to begin with."""
    env: dict[str, str] = {}
    """The train step's `resources.env`, for workers that have pods of their own."""
    started: float | None = None
    """For a search: when the step began, in seconds since 1970, moved back by what earlier attempts spent."""
    deadline: float | None = None
    """When to stop learning and return the best model so far, in seconds since 1970."""
    threads: int | None = None
    """How many it may use, where it shares the machine with other trials."""
    first_gpu: int = 0
    """The first of the machine's GPUs that it may use."""

    # Whoever launches the workers fills these in.
    work: str = "shardline.training.loop:work"
    """The `module:function` that each worker calls with this assignment and its `Worker`."""
    independent: bool = False
    """Whether the workers share nothing but the store, so that each can go on without the others."""
    trainer: str = ""
    """The `module:name` that `work` calls to make what it trains with: a `loop.Trainer`, or a search's objective."""
    learning_rate: float = 0
    batch_size: int = 0
    validation_batch_size: int = 0

    @property
    def settings(self) -> TrainSettings:
        return self.recipe.settings

    @property
    def seconds_left(self) -> float:
        """Infinite without a deadline."""
        return math.inf if self.deadline is None else self.deadline - time.time()


@dataclass(frozen=True)
class Worker:
    """One of the processes that train together."""

    rank: int
    processes: int
    addresses: tuple[str, ...]
    """Each worker's `host:port`."""
    gpus: range
    """Which of its machine's GPUs are its own."""
    gpus_on_machine: int
    """How many the workers on its machine need in all."""
    threads: int

    def check_gpus(self, usable: int, framework: str, package: str, driver: int) -> None:
        """Refuse a machine with too few. `driver` is the oldest of NVIDIA's that suits the package's CUDA version."""
        if usable < self.gpus_on_machine:
            needed = counted(self.gpus_on_machine, "GPU")
            raise SettingError(
                ("train", "gpus_per_worker"),
                f"this machine needs {needed}, but {framework} finds {usable or 'none'}; check that `nvidia-smi` "
                f"shows a driver of {driver} or later and that {package} is installed, or ask for fewer "
                "(0 trains on the CPU)",
            )

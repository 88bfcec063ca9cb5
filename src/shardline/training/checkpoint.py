"""All that is needed to go on from a step, as one file. It is replaced whole, so there is never half of one."""

from dataclasses import dataclass, field

import numpy as np
from pydantic import BaseModel

from shardline import progress
from shardline.store import files
from shardline.store.documents import parse_document
from shardline.training.npz import UNPACK_ERRORS, Arrays, pack, unpack
from shardline.training.schedule import Schedule

FILE = "checkpoint.npz"


class Position(BaseModel):
    """How far training has come."""

    format_version: int = 1
    schedule: Schedule
    step: int = 0
    """How many steps of the schedule's next epoch are done."""
    loss: float = 0
    """Summed over the rows of those steps."""
    times: list[float] = []
    """When each epoch ended, in seconds since 1970."""
    resumed: list[dict[str, int]] = []
    """The epoch and step of each checkpoint that training went on from."""
    parameters: int = 0
    fingerprints: list[str] = []
    """Of each process's weights, once training is over."""


@dataclass
class Checkpoint:
    position: Position
    weights: Arrays = field(default_factory=dict)
    optimizer: Arrays = field(default_factory=dict)
    best: Arrays = field(default_factory=dict)
    """The weights after the best epoch so far."""

    def save(self, folder: str) -> None:
        groups = {"weights": self.weights, "optimizer": self.optimizer, "best": self.best}
        arrays: Arrays = {}
        for group, named in groups.items():
            arrays |= {f"{group}/{name}": values for name, values in named.items()}
        arrays["position"] = np.frombuffer(self.position.model_dump_json().encode(), np.uint8)
        files.write(files.join(folder, FILE), pack(arrays))

    @classmethod
    def load(cls, folder: str) -> "Checkpoint | None":
        """None if the folder has none, or a damaged one."""
        uri = files.join(folder, FILE)
        try:
            arrays = unpack(files.read(uri))
        except FileNotFoundError:
            return None
        except UNPACK_ERRORS:
            progress.watcher().notice(f"{uri} is damaged, so training starts from the beginning")
            return None
        checkpoint = cls(parse_document(Position, arrays.pop("position").tobytes(), uri))
        for path, values in arrays.items():
            group, _, name = path.partition("/")
            getattr(checkpoint, group)[name] = values
        return checkpoint

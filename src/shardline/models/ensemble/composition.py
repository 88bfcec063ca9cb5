"""The stored list of an ensemble's members, and the names of its other files."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import BaseModel

from shardline.store.documents import parse_document

if TYPE_CHECKING:
    from shardline.models.offers import Stored

COMPOSITION = "network/ensemble.json"
DERIVED_COLUMNS = "network/columns.npz"
VALIDATION_SCORES = "network/validation_scores.npz"


class BlendMember(BaseModel, frozen=True):
    """A trial that has a share in the blend."""

    trial: int
    learner: str
    columns: dict[str, tuple[int, ...]]
    """The places of those that it reads in each block, in order."""
    files: tuple[str, ...]
    """The names of its models' files."""
    share_of_rows: float
    """Of those that its models might have learnt from. It is below 1 where there was no time for all."""
    weight: float = 1

    def path(self, file: str) -> str:
        """Of one of its files in the train artifact."""
        return f"network/trial-{self.trial}/{file}"


class Composition(BaseModel, frozen=True):
    format_version: int = 1
    members: tuple[BlendMember, ...]
    trials: int
    """How many they were chosen from."""
    latency: float | None = None
    """The seconds that one row took, if a limit was set."""

    @classmethod
    def read(cls, stored: Stored) -> Composition:
        return parse_document(cls, stored.read(COMPOSITION), COMPOSITION)

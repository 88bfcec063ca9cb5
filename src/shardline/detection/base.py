"""What the detections of all formats have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from shardline.source_files.file import SourceFile
from shardline.spec.source import SourceSettings
from shardline.tables.source import Observations


@dataclass(frozen=True, kw_only=True)
class Detection(ABC):
    """What was detected of some files. A subclass holds the explicit settings of its format's reader."""

    files: Sequence[SourceFile]
    given: SourceSettings
    notices: Sequence[str]

    @abstractmethod
    def answers(self) -> dict[str, Any]:
        """The keys of `source` that would pin what was detected, as far as they hold for all the files."""

    @abstractmethod
    def revised(self, observations: Sequence[Observations | None]) -> Self | None:
        """The detection to read again under, or None if nothing is disproved. An unread partition has None."""

    def notices_after_reading(self, observations: Sequence[Observations]) -> list[str]:
        """Notices about what lay beyond the samples."""
        return []


def agreed(answers_by_file: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The answers that are the same for all files."""
    first, *others = answers_by_file
    return {key: value for key, value in first.items() if all(other.get(key) == value for other in others)}

"""Joining a detection, which guesses, to a reader, which obeys, into one source."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, Self, TypeVar

from shardline.detection.base import Detection
from shardline.store.files import concurrently
from shardline.tables.source import DetectedSource, Observations, P

D = TypeVar("D", bound=Detection)


class DetectedFiles(DetectedSource[P], Generic[D, P]):
    """A subclass makes its reader from the detection's explicit settings, and cuts the files into partitions.

    The detection lists all files and holds samples, so it is not sent to the workers, and `read` must not use it.
    """

    def __init__(self, detection: D) -> None:
        self.detection = detection
        self.notices = detection.notices

    @abstractmethod
    def under(self, detection: D) -> Self:
        """The same source under a revised detection."""

    def fingerprint(self) -> Any:
        return concurrently(lambda file: file.fingerprint, self.detection.files)

    def detected(self) -> dict[str, Any]:
        return self.detection.answers()

    def revised(self, observations: Sequence[Observations | None]) -> Self | None:
        detection = self.detection.revised(observations)
        return None if detection is None else self.under(detection)

    def notices_after_reading(self, observations: Sequence[Observations]) -> list[str]:
        return self.detection.notices_after_reading(observations)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "detection"}

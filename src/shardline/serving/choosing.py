"""Which versions should be served now.

The answer follows from the store and the clock alone, so replicas agree, and a restart changes nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from shardline.errors import InputError
from shardline.serving.settings import Canary
from shardline.store import files
from shardline.store.repository import VERSION, Repository, Version, model_folder

_UNPUBLISHED = "export"


@dataclass(frozen=True)
class Choice:
    folder: str
    record: Version | None
    """None for an export artifact."""
    share: float = 1.0
    """Of the requests."""

    @property
    def version(self) -> str:
        """What responses, metrics and the log call it."""
        return str(self.record.number) if self.record else _UNPUBLISHED


class Chooser:
    def __init__(self, uri: str, canary: Canary | None) -> None:
        self._canary = canary
        self._folder = model_folder(uri).rstrip("/")
        self.follows = self._folder != uri.rstrip("/")
        """Whether the URI is that of a repository, and not of one model."""
        self._record = None
        if not self.follows and files.exists(files.join(self._folder, VERSION)):
            self._record = Version.open(self._folder)
        is_in_repository = self.follows or (self._record and self._folder.endswith(f"/{self._record.number}"))
        if canary and not is_in_repository:
            raise InputError(f"--canary needs a repository or a version in one, and {uri} is neither")

    def choose(self) -> list[Choice]:
        """The model's version, and then the stable one if there is a canary."""
        newest = self._current() if self.follows else self._record
        if newest is None:
            return [Choice(self._folder, None)]
        if self._canary:
            stable = self._stable(newest, self._canary)
            if stable.number != newest.number:
                share = self._canary.share
                return [Choice(newest.uri, newest, share), Choice(stable.uri, stable, 1 - share)]
        return [Choice(newest.uri, newest)]

    def fallbacks(self, choices: list[Choice]) -> Iterator[Choice]:
        """The earlier versions, the newest first, without the models that a rollback withdrew."""
        if not self.follows:
            return
        yield from (replace(stable, share=1.0) for stable in choices[1:])
        oldest_tried = min(int(choice.version) for choice in choices)
        withdrawn: set[str] = set()
        for version in self._repository.history():
            is_earlier = version.number < oldest_tried
            if is_earlier and version.model not in withdrawn and self._repository.is_whole(version.number):
                yield Choice(version.uri, version)
            withdrawn.update(version.withdraws)

    @property
    def _repository(self) -> Repository:
        repository, _ = Repository.holding(self._folder)
        return repository

    def _current(self) -> Version:
        current = self._repository.current()
        if current is None:
            raise InputError(f"{self._repository.uri} has no version")
        return current

    def _stable(self, newest: Version, canary: Canary) -> Version:
        """The version that gets the other requests. That is `newest` itself if it is not on trial."""
        if _has_passed(newest, canary):
            return newest
        if canary.stable is not None:
            return Version.open(self._repository.folder(canary.stable))

        stable = newest
        for earlier in self._repository.history():
            if earlier.number < newest.number and self._repository.is_whole(earlier.number):
                stable = earlier
                # The search ends at a rollback, and so never reaches a model that was withdrawn.
                if canary.seconds is None or _has_passed(earlier, canary):
                    break
        return stable


def _has_passed(version: Version, canary: Canary) -> bool:
    """Whether a version's trial is over. A rollback has none, since it must take effect at once."""
    if version.restores is not None:
        return True
    if canary.seconds is None:
        return False
    age = datetime.now(UTC) - datetime.fromisoformat(version.created)
    return age.total_seconds() >= canary.seconds

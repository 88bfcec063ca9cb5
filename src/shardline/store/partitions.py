"""Keeping the result of each finished partition, so that a retry or the next night's run need not make it again.

A partition here is any piece of a step's work: some of a source, a fitted plan, a shard, a file of predictions.

    marker = Marker.of(attempt, ScoredChunk, model.digest, dataset.identity_of(chunk))
    result, reused = marker.resume_or_make(score, paths=["predictions/part-00003-of-00007.parquet"])

The key decides who shares a result. With `attempt.key` in it, only retries of the same step do. Made from the
partition's own content, it serves every run whose window holds that partition.

_partitions/KEY.json  the marker: a result, and the attempt whose folder holds its files
_partitions/KEY.NAME  an attachment: data that belongs to the result and to no artifact
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from shardline.store import files
from shardline.store.artifact import File
from shardline.store.cache import Attempt
from shardline.store.keys import make_key

FOLDER = "_partitions"
_MARKER_EXTENSION = "json"
_FORMAT_VERSION = 1


class Result(BaseModel):
    """What one partition's work gave. A step subclasses it to keep facts of its own, such as counts and notices."""

    model_config = ConfigDict(defer_build=True)

    files: list[File] = []
    """In the attempt's folder. They outlast the attempt only if its manifest lists them."""
    attachments: list[File] = []
    """As `Marker.attach` returned them."""


R = TypeVar("R", bound=Result)


@dataclass(frozen=True)
class Marker(Generic[R]):
    """Where one partition's result is recorded, as one attempt sees it. It can travel to a worker."""

    attempt: Attempt
    key: str
    kind: type[R]

    @classmethod
    def of(cls, attempt: Attempt, kind: type[R], *identity: Any) -> "Marker[R]":
        """`identity` is plain data that holds everything on which the result depends."""
        return cls(attempt, make_key(kind.__name__, *identity), kind)

    def resume_or_make(self, make: Callable[[], R], paths: Sequence[str] | None = None) -> tuple[R, bool]:
        """The earlier result, or else the one that `make` returns, which is saved. Also whether it was reused."""
        earlier = self.resume(paths)
        if earlier is not None:
            return earlier, True
        result = make()
        self.save(result)
        return result, False

    def peek(self) -> R | None:
        """The result that was saved last, without taking its files or checking that they are still there."""
        return self._parse(read_marker(self.attempt.root, self.key))

    def resume(self, paths: Sequence[str] | None = None) -> R | None:
        """Take an earlier result's files into this attempt. None if there is none, or a file is gone or has changed.

        `paths` gives the files new names, in their order, since a partition's number changes as a window moves.
        """
        stored = read_marker(self.attempt.root, self.key)
        earlier = self._parse(stored)
        if stored is None or earlier is None:
            return None
        if not all(self._is_intact(attachment) for attachment in earlier.attachments):
            return None

        if paths is None:
            paths = [file.path for file in earlier.files]
        if len(paths) != len(earlier.files):
            return None
        taken = []
        for file, path in zip(earlier.files, paths, strict=True):
            if not self._take(stored["folder"], file, path):
                return None
            taken.append(file.model_copy(update={"path": path}))

        # The marker moves on to this attempt, so that it still serves once the earlier one has been cleaned away.
        result = earlier.model_copy(update={"files": taken})
        self.save(result)
        return result

    def save(self, result: R) -> None:
        """Record a result whose files are all written. Results for one key are equally good, so the last one stays."""
        partition = {"folder": self.attempt.folder, **result.model_dump(mode="json")}
        content = files.to_json({"format_version": _FORMAT_VERSION, "partition": partition})
        files.write(self._uri(_MARKER_EXTENSION), content)

    def attach(self, name: str, data: Any) -> File:
        """Store bytes beside the marker. List what is returned in the result's `attachments`."""
        assert name != _MARKER_EXTENSION
        return File.of(name, files.write(self._uri(name), data))

    def read_attachment(self, name: str) -> bytes:
        return files.read(self._uri(name))

    def _uri(self, extension: str) -> str:
        return _uri(self.attempt.root, self.key, extension)

    def _parse(self, stored: dict[str, Any] | None) -> R | None:
        if stored is None:
            return None
        try:
            return self.kind.model_validate(stored)
        except ValidationError:
            return None

    def _is_intact(self, attachment: File) -> bool:
        try:
            return files.checksum(self._uri(attachment.path)) == attachment.xxh128
        except FileNotFoundError:
            return False

    def _take(self, folder: str, file: File, path: str) -> bool:
        """Bring a file from the attempt that made it to `path` in this one. False if it is gone or has changed."""
        source = files.join(self.attempt.root, folder, file.path)
        target = files.join(self.attempt.uri, path)
        try:
            return files.share(source, target) == file.xxh128
        except FileNotFoundError:
            return False


def read_marker(root: str, key: str) -> dict[str, Any] | None:
    """A result as plain data, with the `folder` of its attempt. None if the marker is absent or damaged."""
    try:
        marker = files.read_json(_uri(root, key, _MARKER_EXTENSION))
    except ValueError:
        return None
    match marker:
        case {"format_version": version, "partition": {"folder": str()} as partition} if version == _FORMAT_VERSION:
            return _with_files(partition)
    return None


def _with_files(partition: dict[str, Any]) -> dict[str, Any]:
    """The first release's markers for a source hold their files by split, under `parts`."""
    if "files" in partition or not isinstance(partition.get("parts"), dict):
        return partition
    return partition | {"files": list(partition["parts"].values())}


def _uri(root: str, key: str, extension: str) -> str:
    return files.join(root, FOLDER, f"{key}.{extension}")

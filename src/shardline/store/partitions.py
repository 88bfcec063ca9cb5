"""Keeping the result of each finished partition, so that a retry or the next night's run need not make it again.

A partition here is any piece of a step's work: some of a source, a fitted plan, a shard, a file of predictions.

    marker = Marker.of(attempt, ScoredChunk, model.digest, dataset.identity_of(chunk))
    result, reused = marker.resume_or_make(score, paths=["predictions/part-00003-of-00007.parquet"])

The key decides who shares a result. With `attempt.key` in it, only retries of the same step do. Made from the
partition's own content, it serves every run whose window holds that partition.

_partitions/KEY.json  the marker: a result, and the attempt that made it or last took it
_partitions/KEY.NAME  an attachment: data that belongs to the result and to no artifact
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import xxhash
from pydantic import BaseModel, ConfigDict, ValidationError

from shardline.store import cache, files
from shardline.store.artifact import File, resolve
from shardline.store.cache import Attempt
from shardline.store.keys import make_key

FOLDER = "_partitions"
_MARKER_EXTENSION = "json"
_FORMAT_VERSION = 1


class Result(BaseModel):
    """What one partition's work gave. A step subclasses it to keep facts of its own, such as counts and notices."""

    model_config = ConfigDict(defer_build=True)

    files: list[File] = []
    """As the attempt's manifest would list them. They outlast the attempt only if its manifest lists them."""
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
        if any(self.read_if_intact(attachment) is None for attachment in earlier.attachments):
            return None

        if paths is None:
            paths = [file.path for file in earlier.files]
        if len(paths) != len(earlier.files):
            return None
        taken = []
        for file, path in zip(earlier.files, paths, strict=True):
            try:
                taken_file = self._take(stored, file, path)
            except FileNotFoundError:
                return None
            if taken_file is None:
                return None
            taken.append(taken_file)

        # The marker moves on to this attempt, so that it still serves once the earlier one has been cleaned away.
        result = earlier.model_copy(update={"files": taken})
        self.save(result)
        return result

    def save(self, result: R) -> None:
        """Record a result whose files are all written. Results for one key are equally good, so the last one stays."""
        partition = {"folder": self.attempt.folder, "tags": self._tags(result), **result.model_dump(mode="json")}
        marker = {"format_version": _FORMAT_VERSION, "partition": partition}
        files.write(self._uri(_MARKER_EXTENSION), json.dumps(marker).encode())  # Indenting takes ten times as long.

    def attach(self, name: str, data: Any) -> File:
        """Store bytes beside the marker. List what is returned in the result's `attachments`."""
        assert name != _MARKER_EXTENSION
        return File.of(name, files.write(self._uri(name), data))

    def read_attachment(self, name: str) -> bytes:
        return files.read(self._uri(name))

    def read_if_intact(self, attachment: File) -> bytes | None:
        """An attachment, checked as it is read. None if it is gone or has changed."""
        try:
            data = self.read_attachment(attachment.path)
        except FileNotFoundError:
            return None
        return data if xxhash.xxh3_128_hexdigest(data) == attachment.xxh128 else None

    def _uri(self, extension: str) -> str:
        return _uri(self.attempt.root, self.key, extension)

    def _parse(self, stored: dict[str, Any] | None) -> R | None:
        if stored is None:
            return None
        try:
            return self.kind.model_validate(stored)
        except ValidationError:
            return None

    def _take(self, stored: dict[str, Any], file: File, path: str) -> File | None:
        """A marker's file as this attempt's, at `path`: linked, referred to or copied. None if it has changed."""
        root = self.attempt.root
        stored_at = file.stored_at or f"{stored['folder']}/{file.path}"
        source = files.join(root, stored_at)
        target = files.join(self.attempt.uri, path)
        stored_here = file.model_copy(update={"path": path, "stored_at": None})
        if files.link(source, target):
            return stored_here if files.checksum(target) == file.xxh128 else None

        # An attempt that is not committed may yet be discarded, and one that was withdrawn has a damaged file.
        is_committed = cache.is_committed(root, stored["folder"])
        tag = stored.get("tags", {}).get(file.path)
        is_unchanged = is_committed and tag is not None and tag == files.tag(source)
        will_stay = is_committed or file.stored_at is not None
        if self.attempt.may_refer and will_stay:
            if is_unchanged or files.checksum(source) == file.xxh128:
                return file.model_copy(update={"path": path, "stored_at": stored_at})
            return None

        written = files.share(source, target)
        if written is not None:
            return stored_here if written.xxh128 == file.xxh128 else None
        return stored_here if is_unchanged or files.checksum(target) == file.xxh128 else None

    def _tags(self, result: R) -> dict[str, str]:
        """An object store's tags of the result's files, by path. They show a file unchanged without reading it."""
        tags = {}
        for file in result.files:
            tag = files.tag(resolve(self.attempt.uri, file.location))
            if tag is not None:
                tags[file.path] = tag
        return tags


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


def references(marker: dict[str, Any]) -> list[str]:
    """The paths from the root of a marker's files that lie in other attempts' folders. Empty if it is damaged."""
    try:
        result = Result.model_validate(marker)
    except ValidationError:
        return []
    return [file.stored_at for file in result.files if file.stored_at is not None]


def _with_files(partition: dict[str, Any]) -> dict[str, Any]:
    """The first release's markers for a source hold their files by split, under `parts`."""
    if "files" in partition or not isinstance(partition.get("parts"), dict):
        return partition
    return partition | {"files": list(partition["parts"].values())}


def _uri(root: str, key: str, extension: str) -> str:
    return files.join(root, FOLDER, f"{key}.{extension}")

"""The layout of an artifact root, and how a finished attempt becomes the artifact for its key.

STEP/KEY/ATTEMPT/        one folder per attempt, so that two runs never mix their files
STEP/KEY/committed.json  names the attempt that won; created only if absent
_partitions/KEY.json     marks a finished partition, plan, shard or file of predictions, and says where it is
_scratch/ATTEMPT/        what a step passes between its workers
_checkpoints/KEY/        a train step's checkpoints, removed when it succeeds
"""

import re
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from shardline.errors import InputError
from shardline.store import files
from shardline.store.artifact import MANIFEST, Artifact, File, Manifest, digest

_POINTER = "committed.json"
_FORMAT_VERSION = 1
_ATTEMPT_URI = re.compile(r"(?P<root>.*)/(?P<step>[a-z]+)/(?P<key>[0-9a-f]{24})/[0-9a-f]{8}/?")


class Part(BaseModel):  # TEMPORARY
    """Some finished files of an attempt."""

    files: list[File]
    notices: list[str] = []
    warnings: list[str] = []
    details: dict[str, Any] = {}


@dataclass(frozen=True)
class Attempt:
    """One try at an artifact. Its folder is private until `commit`."""

    root: str
    step: str
    key: str
    name: str = field(default_factory=lambda: uuid.uuid4().hex[:8])

    @property
    def folder(self) -> str:
        """The attempt's path from the root."""
        return f"{self.step}/{self.key}/{self.name}"

    @property
    def uri(self) -> str:
        return files.join(self.root, self.folder)

    @property
    def scratch(self) -> str:
        return files.join(self.root, "_scratch", f"{self.key}-{self.name}")

    @property
    def checkpoints(self) -> str:
        """The folder for unfinished work that all attempts at this key share. The step removes it when it succeeds."""
        return files.join(self.root, "_checkpoints", self.key)

    def begin(self) -> None:
        """Write something, so that a root which takes no files fails before any work is done."""
        files.write(files.join(self.scratch, "begun"), b"")

    def write(self, path: str, data: Any, rows: int | None = None) -> File:
        return File.of(path, files.write(files.join(self.uri, path), data), rows)

    def upload(self, folder: Path) -> list[File]:
        """Add everything below a local folder."""
        paths = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
        return [File.of(path, files.copy(str(folder / path), files.join(self.uri, path))) for path in paths]

    def mark(self, name: str, part: Part) -> None:  # TEMPORARY
        """Record that some files are finished, so that a later attempt at the same key need not make them again."""
        write_marker(self.root, digest([self.key, name]), {"folder": self.folder, **part.model_dump()})

    def resume(self, name: str) -> Part | None:  # TEMPORARY
        """Take what an earlier attempt has marked, if it is all still there."""
        if not (marker := read_marker(self.root, digest([self.key, name]))):
            return None
        part = Part.model_validate(marker)
        if not all(self.reuse(marker["folder"], file, file.path) for file in part.files):
            return None
        self.mark(name, part)
        return part

    def reuse(self, folder: str, file: File, path: str) -> bool:  # TEMPORARY
        """Take a file from the attempt that made it. False if it is gone or has changed."""
        source, target = files.join(self.root, folder, file.path), files.join(self.uri, path)
        try:
            return files.share(source, target) == file.xxh128
        except FileNotFoundError:
            return False

    def commit(self, manifest: Manifest) -> Artifact:
        """Make this attempt the artifact for its key, or yield to one that got there first."""
        for leftover in files.sizes(self.uri).keys() - {file.path for file in manifest.files}:
            files.remove(files.join(self.uri, leftover))
        files.write(files.join(self.uri, MANIFEST), files.to_json(manifest.model_dump(exclude_none=True)))
        pointer = files.join(self.root, self.step, self.key, _POINTER)
        content = files.to_json({"format_version": _FORMAT_VERSION, "attempt": self.name})
        if not files.create(pointer, content):
            winner = find(self.root, self.step, self.key)
            if winner is None:
                files.write(pointer, content)  # The earlier artifact is damaged.
            elif winner.uri != self.uri:
                self.discard()
                return winner
        return Artifact(self.uri, manifest)

    def discard(self) -> None:
        files.remove(files.join(self.uri, MANIFEST))
        files.remove(self.uri)
        if folder := files.local_path(self.uri):
            with suppress(OSError):
                folder.parent.rmdir()


def find(root: str, step: str, key: str) -> Artifact | None:
    """The committed artifact for a key, if there is one and all its files are there."""
    folder = files.join(root, step, key)
    try:
        pointer = files.read_json(files.join(folder, _POINTER))
        artifact = pointer and Artifact.open(files.join(folder, pointer["attempt"]))
    except (InputError, ValueError):
        return None
    return artifact if artifact and artifact.is_whole() else None


def is_attempt(uri: str) -> bool:
    """Whether a URI names a step's folder in some root, whatever is left in it."""
    return _ATTEMPT_URI.fullmatch(uri) is not None


def reopen(uri: str, content_digest: str) -> Artifact:
    """The artifact that another was made from, or its equal if it was lost and a later run has made it again.

    What is made again lies in a new folder, while the cached artifacts after it still name the old one.
    """
    place = _ATTEMPT_URI.fullmatch(uri)
    current = find(**place.groupdict()) if place else None
    return current if current and current.digest == content_digest else Artifact.open(uri)


def committed(root: str, path: str) -> str | None:
    """If the file at a path from the root commits an attempt, that attempt's path."""
    if not re.fullmatch(rf"[a-z]+/[0-9a-f]+/{_POINTER}", path):
        return None
    try:
        return path.removesuffix(_POINTER) + str(files.read_json(files.join(root, path))["attempt"])
    except (ValueError, KeyError, TypeError):
        return None


def withdraw(uri: str) -> None:
    """Stop a damaged folder from being an artifact, so that the next run rebuilds it."""
    files.remove(files.join(uri, MANIFEST))


def beside_marker(root: str, key: str, name: str) -> str:  # TEMPORARY
    """The URI for a small file that belongs to a partition rather than to an attempt."""
    return files.join(root, "_partitions", f"{key}.{name}")


def read_marker(root: str, key: str) -> dict[str, Any] | None:  # TEMPORARY
    try:
        marker = files.read_json(beside_marker(root, key, "json"))
    except ValueError:
        return None
    return marker["partition"] if marker and marker["format_version"] == _FORMAT_VERSION else None


def write_marker(root: str, key: str, partition: dict[str, Any]) -> None:  # TEMPORARY
    """Record a finished partition. Markers for one key are all equally good, so the last one stays."""
    content = {"format_version": _FORMAT_VERSION, "partition": partition}
    files.write(beside_marker(root, key, "json"), files.to_json(content))

"""The layout of an artifact root, and how a finished attempt becomes the artifact for its key.

STEP/KEY/ATTEMPT/        one folder per attempt, so that two runs never mix their files
STEP/KEY/committed.json  names the attempt that won; created only if absent
_partitions/             the results of finished partitions; see partitions.py
_scratch/KEY-ATTEMPT/    what a step passes between its workers
_checkpoints/KEY/        a train step's checkpoints, removed when it succeeds
"""

import re
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from shardline.errors import InputError
from shardline.store import files
from shardline.store.artifact import MANIFEST, Artifact, File, Manifest
from shardline.store.keys import KEY_PATTERN

SCRATCH = "_scratch"
CHECKPOINTS = "_checkpoints"
ATTEMPT_PATTERN = rf"[a-z]+/{KEY_PATTERN}/[0-9a-f]{{8}}"
"""Matches STEP/KEY/ATTEMPT."""

_POINTER = "committed.json"
_FORMAT_VERSION = 1
_ATTEMPT_URI = re.compile(rf"(?P<root>.*)/(?P<folder>{ATTEMPT_PATTERN})/?")


@dataclass(frozen=True)
class Attempt:
    """One try at an artifact. Its folder is private until `commit`."""

    root: str
    step: str
    key: str
    name: str = field(default_factory=lambda: uuid.uuid4().hex[:8])
    may_refer: bool = field(default=False, kw_only=True)
    """Whether a reused file that cannot be linked stays where it is. Then the folder alone lacks some of the files."""

    @property
    def folder(self) -> str:
        """The attempt's path from the root."""
        return f"{self.step}/{self.key}/{self.name}"

    @property
    def uri(self) -> str:
        return files.join(self.root, self.folder)

    @property
    def scratch_folder(self) -> str:
        """The path of `scratch` from the root."""
        return f"{SCRATCH}/{self.key}-{self.name}"

    @property
    def scratch(self) -> str:
        """The folder for what the step passes between its workers. It is removed when the attempt ends."""
        return files.join(self.root, self.scratch_folder)

    @property
    def checkpoints(self) -> str:
        """The folder for unfinished work that all attempts at this key share. The step removes it when it succeeds."""
        return files.join(self.root, CHECKPOINTS, self.key)

    def begin(self) -> None:
        """Write something, so that a root which takes no files fails before any work is done."""
        files.write(files.join(self.scratch, "begun"), b"")

    def write(self, path: str, data: Any, rows: int | None = None) -> File:
        """Add a file, at a path from the attempt's folder."""
        return File.of(path, files.write(files.join(self.uri, path), data), rows)

    def upload(self, folder: Path) -> list[File]:
        """Add everything below a local folder."""
        paths = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
        return [File.of(path, files.copy(str(folder / path), files.join(self.uri, path))) for path in paths]

    def find_committed(self) -> Artifact | None:
        """The artifact that makes this attempt needless. One with references serves only an attempt that may refer."""
        artifact = find(self.root, self.step, self.key)
        if artifact is not None and artifact.manifest.references and not self.may_refer:
            return None
        return artifact

    def commit(self, manifest: Manifest) -> Artifact:
        """Make this attempt the artifact for its key, or yield to one that got there first."""
        unlisted = files.sizes(self.uri).keys() - {file.location for file in manifest.files}
        files.concurrently(files.remove, [files.join(self.uri, path) for path in unlisted])
        files.write(files.join(self.uri, MANIFEST), files.to_json(manifest.model_dump(exclude_none=True)))

        pointer = files.join(self.root, self.step, self.key, _POINTER)
        content = files.to_json({"format_version": _FORMAT_VERSION, "attempt": self.name})
        if not files.create(pointer, content):
            winner = self.find_committed()
            if winner is None:
                files.write(pointer, content)  # The earlier artifact is damaged, or does not serve.
            elif winner.uri != self.uri:
                self.discard()
                return winner
        return Artifact(self.uri, manifest)

    def discard(self) -> None:
        """Remove the attempt's folder, starting with what would make it an artifact."""
        withdraw(self.uri)
        files.remove(self.uri)
        remove_parent_if_empty(self.uri)


def find(root: str, step: str, key: str) -> Artifact | None:
    """The committed artifact for a key, if there is one and all its files are there."""
    folder = files.join(root, step, key)
    name = _committed_name(files.join(folder, _POINTER))
    if name is None:
        return None
    try:
        artifact = Artifact.open(files.join(folder, name))
    except (InputError, ValueError):
        return None
    return artifact if artifact.is_whole() else None


def is_committed(root: str, folder: str) -> bool:
    """Whether the attempt at a path from the root has won, and has not been withdrawn. Then its files never change."""
    key_folder, _, name = folder.rpartition("/")
    has_won = _committed_name(files.join(root, key_folder, _POINTER)) == name
    return has_won and files.exists(files.join(root, folder, MANIFEST))


def is_attempt(uri: str) -> bool:
    """Whether a URI names a step's folder in some root, whatever is left in it."""
    return _ATTEMPT_URI.fullmatch(uri) is not None


def path_from_root(uri: str) -> str:
    """An attempt's STEP/KEY/ATTEMPT. Unlike its URI, it is the same on machines that know the root by other names."""
    return "/".join(uri.rstrip("/").split("/")[-3:])


def reopen(uri: str, content_digest: str) -> Artifact:
    """The artifact that another was made from, or its equal if it was lost and a later run has made it again.

    What is made again lies in a new folder, while the cached artifacts after it still name the old one.
    """
    match = _ATTEMPT_URI.fullmatch(uri)
    if match:
        step, key, _ = match["folder"].split("/")
        current = find(match["root"], step, key)
        if current and current.digest == content_digest:
            return current
    return Artifact.open(uri)


def committed(root: str, path: str) -> str | None:
    """If the file at a path from the root commits an attempt, that attempt's path."""
    if not re.fullmatch(rf"[a-z]+/[0-9a-f]+/{_POINTER}", path):
        return None
    name = _committed_name(files.join(root, path))
    return None if name is None else path.removesuffix(_POINTER) + name


def withdraw(uri: str) -> None:
    """Stop a damaged folder from being an artifact, so that the next run rebuilds it."""
    files.remove(files.join(uri, MANIFEST))


def remove_parent_if_empty(uri: str) -> None:
    """For a key's folder on a local disk, where a folder outlasts its files."""
    path = files.local_path(uri)
    if path:
        with suppress(OSError):
            path.parent.rmdir()


def _committed_name(pointer: str) -> str | None:
    """The attempt that a `committed.json` names. None if the file is absent or damaged."""
    try:
        return str(files.read_json(pointer)["attempt"])
    except (ValueError, KeyError, TypeError):
        return None

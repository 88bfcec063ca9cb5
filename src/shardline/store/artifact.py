"""An artifact is a folder with a `manifest.json`. No manifest, no artifact.

A file that an earlier attempt has stored may stay in that attempt's folder. The manifest then refers to it.
"""

import hashlib
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

import xxhash
from pydantic import BaseModel, model_validator

from shardline.errors import InputError, ShardlineError
from shardline.store import files
from shardline.store.details import Details
from shardline.store.documents import M, parse_document, read_document
from shardline.store.verdict import Check

MANIFEST = "manifest.json"
_MOST_VERIFIED = 512 * 2**20
"""The bytes of the largest artifact that `verify` reads."""
_DIGEST_LENGTH = 24
_CONCERN_PREFIXES = {"warning": "", "accepted": "accepted: "}
"""By a check's status."""
_UP_TO_ROOT = "../../../"
"""From an artifact's folder, which is ROOT/STEP/KEY/ATTEMPT."""

B = TypeVar("B", bound=bytes)
D = TypeVar("D", bound=Details)


def digest(value: Any) -> str:
    """A short, stable name for plain data. To name a piece of work, use `keys.make_key`."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()[:_DIGEST_LENGTH]


def part_name(index: int, count: int, extension: str = "parquet") -> str:
    return f"part-{index:05d}-of-{count:05d}.{extension}"


def resolve(folder: str, location: str) -> str:
    """The URI of a file's bytes, from the folder of its artifact and its `File.location`."""
    if "://" not in folder or not location.startswith(_UP_TO_ROOT):
        return files.join(folder, location)
    # Only a disk knows what `..` means.
    root = folder.rstrip("/").rsplit("/", _UP_TO_ROOT.count("/"))[0]
    return files.join(root, location.removeprefix(_UP_TO_ROOT))


class File(BaseModel):
    """One file of an artifact, by its path from the artifact's folder."""

    path: str
    size: int
    xxh128: str
    rows: int | None = None
    row_groups: list[int] | None = None
    """For Parquet that a later step reads: the rows of each row group. The first releases did not record them."""
    stored_at: str | None = None
    """If the file is not in the artifact's folder, the path of its bytes from the root: STEP/KEY/ATTEMPT/PATH."""

    @property
    def location(self) -> str:
        """The way from the artifact's folder to the file's bytes, for `resolve`."""
        return self.path if self.stored_at is None else _UP_TO_ROOT + self.stored_at

    @classmethod
    def of(cls, path: str, written: files.Written, rows: int | None = None) -> "File":
        return cls(path=path, size=written.size, xxh128=written.xxh128, rows=rows)


class Input(BaseModel):
    """An artifact that something was made from."""

    uri: str
    digest: str


class Manifest(BaseModel):
    """What an artifact holds, and how it was made."""

    format_version: int = 2
    """2 only if a file is stored elsewhere, so that a release which would miss that file refuses the artifact."""
    step: str
    pipeline: str
    key: str
    summary: str
    created: str
    seconds: float
    inputs: dict[str, Input]
    settings: dict[str, Any]
    libraries: dict[str, str]
    rows: dict[str, int]
    """Rows by split."""
    dropped: dict[str, int]
    """Rows that were read and are in no split, by cause."""
    details: dict[str, Any]
    notices: list[str]
    warnings: list[str] = []
    """Signs that the result may be wrong, apart from those in `checks`."""
    checks: list[Check] = []
    """A gate's verdict."""
    against: str | None = None
    """The published model that the step looked at."""
    files: list[File]

    @model_validator(mode="after")
    def _oldest_format_that_fits(self) -> Self:
        self.format_version = 2 if self.references else 1
        return self

    @property
    def references(self) -> list[str]:
        """The paths from the root of the files that are stored in other attempts' folders."""
        return [file.stored_at for file in self.files if file.stored_at is not None]

    def details_as(self, kind: type[D]) -> D:
        """The details, typed as those of the step that made the artifact."""
        return kind.model_validate(self.details)

    @property
    def remarks(self) -> list[str]:
        """What a person should read although the step went on."""
        return [*self.notices, *self.concerns]

    @property
    def concerns(self) -> list[str]:
        """The step's warnings, and its checks that warned or whose failure was accepted."""
        checks = []
        for check in self.checks:
            if check.status in _CONCERN_PREFIXES:
                checks.append(_CONCERN_PREFIXES[check.status] + check.text)
        return [*self.warnings, *checks]


class DamagedArtifactError(ShardlineError):
    """`uri` is the artifact's folder, and `path` the `File.location` of the file that is gone or has changed."""

    def __init__(self, uri: str, path: str) -> None:
        super().__init__(uri, path)
        self.uri = uri
        self.path = path

    def __str__(self) -> str:
        return f"{resolve(self.uri, self.path)} does not match its manifest; a rerun will rebuild it"


@dataclass(frozen=True)
class Artifact:
    uri: str
    manifest: Manifest

    @classmethod
    def open(cls, uri: str) -> "Artifact":
        return cls(uri.rstrip("/"), read_document(Manifest, uri, MANIFEST, "an artifact"))

    @cached_property
    def digest(self) -> str:
        """Names the content, and all that it was made from."""
        return digest([self.manifest.key, [(file.path, file.xxh128) for file in self.manifest.files]])

    def files_in(self, folder: str) -> list[File]:
        return [file for file in self.manifest.files if file.path.startswith(f"{folder}/")]

    def has(self, path: str) -> bool:
        """Whether the manifest lists a file."""
        return path in self._files_by_path

    def uri_of(self, path: str) -> str:
        """Where a file's bytes are, which may be in another attempt's folder."""
        listed = self._files_by_path.get(path)
        return resolve(self.uri, path if listed is None else listed.location)

    @cached_property
    def _files_by_path(self) -> dict[str, File]:
        return {file.path: file for file in self.manifest.files}

    def read(self, path: str) -> bytes:
        """A whole file, checked against the manifest."""
        return self.read_with(path, files.read)

    def read_with(self, path: str, reader: Callable[[str], B]) -> B:
        """The same, in whatever buffer `reader` gives for the file's URI."""
        listed = self._files_by_path[path]
        with suppress(FileNotFoundError):
            data = reader(self.uri_of(path))
            if xxhash.xxh3_128_hexdigest(data) == listed.xxh128:
                return data
        raise DamagedArtifactError(self.uri, listed.location)

    def document(self, model: type[M], path: str) -> M:
        """A JSON file, checked against the manifest and read as `model`."""
        return parse_document(model, self.read(path), self.uri_of(path))

    def verify(self) -> None:
        """Check every file against the manifest, unless there is too much for one machine to read.

        Then it is left to the readers, which check each shard, and each page of Parquet.
        """
        if sum(file.size for file in self.manifest.files) <= _MOST_VERIFIED:
            files.concurrently(self._verify, self.manifest.files)

    def _verify(self, file: File) -> None:
        with suppress(FileNotFoundError):
            if files.checksum(self.uri_of(file.path)) == file.xxh128:
                return
        raise DamagedArtifactError(self.uri, file.location)

    def is_whole(self) -> bool:
        """Whether every file is there, and of the right size."""
        sizes = files.sizes(self.uri)
        stored_here = [file for file in self.manifest.files if file.stored_at is None]
        if any(sizes.get(file.path) != file.size for file in stored_here):
            return False
        stored_elsewhere = [file for file in self.manifest.files if file.stored_at is not None]
        return all(files.concurrently(self._has_its_size, stored_elsewhere))

    def _has_its_size(self, file: File) -> bool:
        return files.size(self.uri_of(file.path)) == file.size


def ancestry(artifacts: Iterable[Artifact]) -> dict[str, Artifact]:
    """The artifacts, and all that they were made from and that is still there, by URI."""
    by_uri = {artifact.uri: artifact for artifact in artifacts}
    unvisited = list(by_uri.values())
    while unvisited:
        for parent in unvisited.pop().manifest.inputs.values():
            if parent.uri not in by_uri:
                with suppress(InputError):
                    by_uri[parent.uri] = Artifact.open(parent.uri)
                    unvisited.append(by_uri[parent.uri])
    return by_uri

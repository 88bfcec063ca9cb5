"""An artifact is a folder with a `manifest.json`. No manifest, no artifact."""

import hashlib
import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import xxhash
from pydantic import BaseModel

from shardline.errors import InputError, ShardlineError
from shardline.store import files
from shardline.store.verdict import Check

M = TypeVar("M", bound=BaseModel)

MANIFEST = "manifest.json"
FORMAT_VERSION = 1
_MOST_VERIFIED = 2**29


def digest(value: Any) -> str:
    """A short, stable name for plain data."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def part_name(index: int, count: int, extension: str = "parquet") -> str:
    return f"part-{index:05d}-of-{count:05d}.{extension}"


def check_format(what: str, found: object, newest: int) -> None:
    if not isinstance(found, int) or found > newest:
        raise InputError(f"{what} has format version {found}; this Shardline reads up to {newest}, so upgrade it")


def read_document(model: type[M], folder: str, name: str, newest: int, what: str) -> M:
    """The versioned JSON file that makes a folder `what` it is."""
    where = files.join(folder, name)
    try:
        if (document := files.read_json(where)) is None:
            raise InputError(f"{folder} is not {what}: it has no {name}")
        check_format(where, document["format_version"], newest)
        return model.model_validate(document)
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{where} was not written by Shardline, or is damaged") from None


class File(BaseModel):
    path: str
    size: int
    xxh128: str
    rows: int | None = None

    @classmethod
    def of(cls, path: str, written: files.Written, rows: int | None = None) -> "File":
        return cls(path=path, size=written.size, xxh128=written.xxh128, rows=rows)


class Input(BaseModel):
    uri: str
    digest: str


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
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
    checks: list[Check] = []
    """A gate's verdict."""
    against: str | None = None
    """The published model that the step looked at."""
    files: list[File]

    @property
    def remarks(self) -> list[str]:
        """What a person should read although the step went on."""
        prefixes = {"warning": "", "accepted": "accepted: "}
        return [*self.notices, *(prefixes[one.status] + one.text for one in self.checks if one.status in prefixes)]


class DamagedArtifactError(ShardlineError):
    def __init__(self, uri: str, path: str) -> None:
        super().__init__(uri, path)
        self.uri, self.path = uri, path

    def __str__(self) -> str:
        return f"{files.join(self.uri, self.path)} does not match its manifest; a rerun will rebuild it"


@dataclass(frozen=True)
class Artifact:
    uri: str
    manifest: Manifest

    @classmethod
    def open(cls, uri: str) -> "Artifact":
        return cls(uri.rstrip("/"), read_document(Manifest, uri, MANIFEST, FORMAT_VERSION, "an artifact"))

    @property
    def digest(self) -> str:
        """Names the content, and all that it was made from."""
        return digest([self.manifest.key, [(file.path, file.xxh128) for file in self.manifest.files]])

    def files_in(self, folder: str) -> list[File]:
        return [file for file in self.manifest.files if file.path.startswith(f"{folder}/")]

    def uri_of(self, path: str) -> str:
        return files.join(self.uri, path)

    def read(self, path: str) -> bytes:
        """A whole file, checked against the manifest."""
        listed = next(file for file in self.manifest.files if file.path == path)
        return read_checked(self.uri, listed)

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
        raise DamagedArtifactError(self.uri, file.path)

    def is_whole(self) -> bool:
        found = files.sizes(self.uri)
        return all(found.get(file.path) == file.size for file in self.manifest.files)

    @contextmanager
    def staged(self, folder: str) -> Iterator[Path]:
        """One of the artifact's folders on local disk, for libraries that cannot read a URI."""
        with tempfile.TemporaryDirectory(prefix="shardline-") as scratch:
            for file in self.files_in(folder):
                files.write(files.join(scratch, file.path), read_checked(self.uri, file))
            yield Path(scratch, folder)


def ancestry(artifacts: Iterable[Artifact]) -> dict[str, Artifact]:
    """The artifacts, and all that they were made from and that is still there, by URI."""
    found = {artifact.uri: artifact for artifact in artifacts}
    waiting = list(found.values())
    while waiting:
        for input in waiting.pop().manifest.inputs.values():
            if input.uri not in found:
                with suppress(InputError):
                    found[input.uri] = Artifact.open(input.uri)
                    waiting.append(found[input.uri])
    return found


def read_checked(uri: str, file: File) -> bytes:
    try:
        data = files.read(files.join(uri, file.path))
    except FileNotFoundError:
        raise DamagedArtifactError(uri, file.path) from None
    if xxhash.xxh3_128_hexdigest(data) != file.xxh128:
        raise DamagedArtifactError(uri, file.path)
    return data

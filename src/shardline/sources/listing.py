"""From a file, glob or folder to the files that it names, with gzip and zip seen through."""

import glob
import gzip
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import IO, Any, Literal, TypeVar, cast

from shardline.errors import InputError, SettingError
from shardline.store import files

A = TypeVar("A")
B = TypeVar("B")

# What object stores call a hash or version of the content, best first.
_CONTENT_TAGS = ("md5Hash", "crc32c", "ETag", "etag", "generation")


@dataclass(frozen=True)
class SourceFile:
    uri: str
    size: int
    stamp: str
    """Changes when the file is written: its content's tag in an object store, else its time."""
    tagged: bool
    compression: Literal["gzip", "zip"] | None = None
    member: str | None = None
    magic: bytes = b""
    """The first bytes of the content."""

    def __str__(self) -> str:
        return f"{self.uri}/{self.member}" if self.member else self.uri

    @cached_property
    def fingerprint(self) -> list[Any]:
        """Times can be set and copied, so a file with no content tag is read in full."""
        return [str(self), self.size, self.stamp if self.tagged else files.checksum(self.uri)]

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The content, decompressed."""
        try:
            with ExitStack() as stack:
                stream = stack.enter_context(files.open_to_read(self.uri))
                if self.compression == "gzip":
                    stream = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=stream)))
                elif self.member:
                    archive = stack.enter_context(zipfile.ZipFile(stream))
                    stream = stack.enter_context(archive.open(self.member))
                yield stream
        except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
            raise InputError(f"{self} is damaged or cut short: {error}") from None
        except PermissionError as error:
            raise InputError(f"cannot read {self}: {error.strerror or error}") from None

    def check_unchanged(self) -> None:
        """Raise a retryable error if the file was written since it was listed."""
        fs, path = files.locate(self.uri)
        fs.invalidate_cache()
        now = _describe(self.uri, fs.info(path))
        if (now.size, now.stamp) != (self.size, self.stamp):
            raise OSError(f"{self.uri} changed while it was being read")


def concurrently(work: Callable[[A], B], items: Sequence[A]) -> list[B]:
    """Map in threads, for small reads whose cost is the wait."""
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(work, items))


def list_files(uri: str) -> list[SourceFile]:
    """The files in name order. Those that start with `.` or `_`, or lie in such a folder, are passed over."""
    fs, path = files.locate(uri)
    fs.invalidate_cache()
    try:
        if fs.isfile(path):
            found = {path: fs.info(path)}
        elif fs.isdir(path):
            found = _visible(fs.find(path, detail=True), path)
        elif glob.has_magic(path):
            matches = fs.glob(path, detail=True)
            for name in [name for name, info in matches.items() if info["type"] == "directory"]:
                matches |= fs.find(name, detail=True)
            found = _visible(matches, re.split(r"[*?\[]", path)[0])
        else:
            raise SettingError(("source", "uri"), f"there is no file or folder at {uri}")
    except PermissionError as error:
        raise SettingError(("source", "uri"), f"cannot list {uri}: {error.strerror or error}") from None
    if not found:
        raise SettingError(("source", "uri"), f"there are no files in {uri}")
    local = files.local_path(uri) is not None
    scheme = uri.partition("://")[0]
    listed = []
    for name, info in sorted(found.items()):
        if info.get("islink"):
            info = fs.info(name)
        listed.append(_describe(name if local else f"{scheme}://{name.rpartition('://')[2]}", info))
    return [file for unpacked in concurrently(_unpack, listed) for file in unpacked]


def _hidden(path: str) -> bool:
    return any(part.startswith((".", "_")) for part in path.split("/"))


def _visible(found: dict[str, Any], below: str) -> dict[str, Any]:
    named = below[: below.rfind("/") + 1] if not all(name.startswith(f"{below}/") for name in found) else below
    return {
        name: info
        for name, info in found.items()
        if info["type"] != "directory" and not name.endswith("/") and not _hidden(name.removeprefix(named))
    }


def _describe(uri: str, info: dict[str, Any]) -> SourceFile:
    tag = next((info[name] for name in _CONTENT_TAGS if info.get(name)), None)
    return SourceFile(uri, info["size"], str(tag or info.get("mtime") or info.get("created")), tag is not None)


def _unpack(file: SourceFile) -> list[SourceFile]:
    file = _with_magic(file)
    if file.magic.startswith(b"\x1f\x8b"):
        return [_with_magic(replace(file, compression="gzip"))]
    if not file.magic.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return [file]
    with file.open() as stream, zipfile.ZipFile(stream) as archive:
        entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    if any(entry.filename == "[Content_Types].xml" for entry in entries):
        return [file]  # An office document, which only happens to be a zip.
    if any(entry.flag_bits & 1 for entry in entries):
        raise InputError(f"{file} is encrypted")
    members = sorted(entry.filename for entry in entries if not _hidden(entry.filename.removeprefix("./")))
    return [_with_magic(replace(file, compression="zip", member=member)) for member in members]


def _with_magic(file: SourceFile) -> SourceFile:
    if file.compression is None:
        with file.open():  # Opening reports a file that may not be read.
            return replace(file, magic=files.read(file.uri, 0, 16) if file.size else b"")
    with file.open() as stream:
        return replace(file, magic=stream.read(16))

"""From a file, glob or folder to the files that it names, with compression and zip archives seen through."""

import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import IO, Any, Literal, cast

from shardline.errors import InputError, SettingError
from shardline.source_files import walking
from shardline.source_files.compression import CODECS, Unpacked, Watched, codec_of, measure
from shardline.spec import file_urls
from shardline.store import encoded, files
from shardline.store.failures import RefusedError
from shardline.tables import limits

# What object stores call a hash or version of the content, best first.
_CONTENT_TAGS = ("md5Hash", "crc32c", "ETag", "etag", "generation")
_HEAD = 1024
_KEY = ("source", "uri")
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_WORKBOOK_PARTS = {"[Content_Types].xml", "content.xml"}


@dataclass(frozen=True)
class SourceFile:
    uri: str
    size: int
    stamp: str
    """Changes when the file is written: its content's tag in an object store, else its time."""
    tagged: bool
    folders: tuple[str, ...] = ()
    """Those between the folder that the source names and the file."""
    compression: str | None = None
    """`zip` or one of `CODECS`."""
    member: str | None = None
    container: Literal["workbook", "npz"] | None = None
    """A format that only happens to be an archive."""
    head: bytes = field(default=b"", repr=False, compare=False)
    """The first bytes of the content."""

    @property
    def magic(self) -> bytes:
        return self.head[:16]

    @property
    def extension(self) -> str:
        """That of the content, in lower case."""
        name = (self.member or self.uri).rpartition("/")[2].lower()
        return re.sub(r"\.(gz|gzip|bz2|xz|zst|zstd|lz4)$", "", name).rpartition(".")[2] if "." in name else ""

    def __str__(self) -> str:
        return f"{self.uri}/{self.member}" if self.member else self.uri

    @cached_property
    def fingerprint(self) -> list[Any]:
        """Times can be set and copied, so a file with no content tag is read in full."""
        return [str(self), self.size, self.stamp if self.tagged else files.checksum(self.uri)]

    @cached_property
    def _unpacked_size(self) -> int:
        """Asking for it refuses a compressed file that is past the limit."""
        with files.open_to_read(self.uri) as source:
            return measure(source, str(self.compression), str(self), self.size)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The content, decompressed."""
        try:
            with ExitStack() as stack:
                source = stack.enter_context(files.open_to_read(self.uri))
                if self.member:
                    stream = stack.enter_context(stack.enter_context(self.archive(source)).open(self.member))
                    yield cast(IO[bytes], Unpacked(stream, str(self), self.size))
                elif self.compression:
                    stream = stack.enter_context(CODECS[self.compression][1](source))
                    yield cast(IO[bytes], Watched(stream, str(self), self.size, source, lambda: self._unpacked_size))
                else:
                    yield source
        except zipfile.BadZipFile as error:
            raise InputError(f"{self} is damaged or cut short: {error}") from None
        except RefusedError as error:
            raise InputError(str(error)) from None
        except PermissionError as error:
            raise InputError(f"cannot read {self}: {error.strerror or error}") from None

    @contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        """The same, for a format that is read out of order. What is compressed is first unpacked to disk."""
        with self.open() as stream:
            if not self.compression:
                yield stream
                return
            with tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(stream, copy, 2**22)
                copy.seek(0)
                yield copy

    def archive(self, stream: IO[bytes]) -> zipfile.ZipFile:
        """The stream as a zip archive, all of which can be unpacked."""
        archive = zipfile.ZipFile(stream)
        entries = archive.infolist()
        if any(entry.flag_bits & 1 for entry in entries):
            raise InputError(f"{self} is encrypted")
        if any(entry.compress_type not in _ZIP_METHODS for entry in entries):
            raise InputError(f"{self} is packed by a method that Python cannot unpack; unzip it first")
        limits.check_unpacked(self, self.size, sum(entry.file_size for entry in entries))
        return archive

    def check_unchanged(self) -> None:
        """Raise a retryable error if the file was written since it was listed."""
        fs, path = files.locate(self.uri)
        fs.invalidate_cache()
        with files.reaching(self.uri):
            now = _describe(self.uri, fs.info(path))
        if (now.size, now.stamp) != (self.size, self.stamp):
            raise OSError(f"{self.uri} changed while it was being read")


def list_files(uri: str) -> list[SourceFile]:
    return looked_into(find_files(uri))


def looked_into(found: Sequence[SourceFile]) -> list[SourceFile]:
    """The files with their first bytes, and the members of archives in their place."""
    return [file for unpacked in files.concurrently(_unpack, found) for file in unpacked]


def find_files(uri: str) -> list[SourceFile]:
    """The files in name order, unopened. Those that start with `.` or `_`, or lie in such a folder, are passed over."""
    uri = file_urls.hide(uri)
    outer, *inner = file_urls.links(uri)
    if inner and outer.startswith("zip://"):
        return _find_members(outer.removeprefix("zip://"), "::".join(inner), uri)
    try:
        with files.reaching(uri):
            found = walking.find(uri)
    except FileNotFoundError:
        raise SettingError(_KEY, f"there is no file or folder at {uri}") from None
    except RefusedError as error:
        raise SettingError(_KEY, str(error)) from None
    except PermissionError as error:
        raise SettingError(_KEY, f"cannot list {error.filename or uri}: {error.strerror or error}") from None
    if not found:
        raise SettingError(_KEY, f"there are no files in {uri}")
    return [replace(_describe(entry.uri, entry.info), folders=entry.folders) for entry in found]


def _find_members(pattern: str, archives: str, uri: str) -> list[SourceFile]:
    """The files that `zip://PATTERN::ARCHIVES` names. They are read as the members of any archive are."""
    members = []
    for file in find_files(archives):
        with file.open() as stream, file.archive(stream) as archive:
            names = sorted(entry.filename for entry in archive.infolist() if not entry.is_dir())
        for name in names:
            folders = walking.folders_below(pattern.strip("/"), name.removeprefix("./"))
            if folders is not None:
                members.append(replace(file, compression="zip", member=name, folders=(*file.folders, *folders)))
    if not members:
        raise SettingError(_KEY, f"there are no files in {uri}")
    return members


def path_below(uri: str, file: str) -> str:
    """A listed file's path from the folder that `uri` names, or in which its pattern starts."""
    folder = uri.removeprefix("file://").rstrip("/")
    if not file.startswith(f"{folder}/"):
        folder = re.split(r"[*?\[]", folder)[0].rpartition("/")[0]
    return file.removeprefix(f"{folder}/")


def _describe(uri: str, info: dict[str, Any]) -> SourceFile:
    if info["size"] is None:
        raise SettingError(
            _KEY, f"the server does not tell the size of {uri}, so it cannot be split; download it first"
        )
    tag = next((info[name] for name in _CONTENT_TAGS if info.get(name)), None)
    stamp = tag or info.get("mtime") or files.modified(info)
    return SourceFile(uri, info["size"], str(stamp), tag is not None)


def _unpack(file: SourceFile) -> list[SourceFile]:
    file = _with_head(file)
    if not file.compression and (codec := codec_of(file.head)):
        file = _with_head(replace(file, compression=codec))
    if file.head.startswith(b"\xd0\xcf\x11\xe0"):
        return [replace(file, container="workbook")]
    if not file.head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return [file]
    with file.open_seekable() as stream, file.archive(stream) as archive:
        names = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
    if _WORKBOOK_PARTS & set(names) and (len(names) > 2 or "content.xml" not in names):
        return [replace(file, container="workbook")]
    if names and all(name.endswith(".npy") for name in names):
        return [replace(file, container="npz")]
    if file.compression:
        raise InputError(f"{file} is an archive within an archive; unpack it first")
    members = sorted(name for name in names if not walking.is_hidden(name.removeprefix("./")))
    return [inner for member in members for inner in _unpack(replace(file, compression="zip", member=member))]


def _with_head(file: SourceFile) -> SourceFile:
    with file.open() as stream:  # Opening reports a file that may not be read.
        if file.compression or isinstance(stream, encoded.StoredBytes):
            return replace(file, head=stream.read(_HEAD))
        return replace(file, head=files.read(file.uri, 0, min(file.size, _HEAD)) if file.size else b"")

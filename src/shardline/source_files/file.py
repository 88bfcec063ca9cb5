"""One file of a source, which opens as its content whether or not it is compressed."""

import io
import itertools
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import IO, Any, Literal, NamedTuple, cast

import xxhash

from shardline.errors import InputError, SettingError
from shardline.source_files.compression import CODECS, Unpacked, Watched, measure
from shardline.store import files
from shardline.store.failures import RefusedError
from shardline.tables import limits

_COMPRESSION_SUFFIX = r"\.(gz|gzip|bz2|xz|zst|zstd|lz4)$"
_MAGIC_SIZE = 16
_COPY_BLOCK = 2**22
_SCAN_BLOCK = 2**18
_SCAN_RANGE = 1024 * _SCAN_BLOCK
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_ZIP_ENCRYPTED_FLAG = 1


class _Scan(NamedTuple):
    """What one pass over a file's stored bytes shows."""

    checksum: str
    is_ascii: bool


@dataclass(frozen=True)
class SourceFile:
    """A file, or a member of a zip archive. `str` gives its name for messages."""

    uri: str
    size: int
    stamp: str
    """Changes when the file is written: its content's tag in an object store, else its time."""
    tagged: bool
    """Whether `stamp` is a content's tag."""
    folders: tuple[str, ...] = ()
    """Those between the folder that the source names and the file."""
    compression: str | None = None
    """`zip` or one of `CODECS`."""
    member: str | None = None
    """Its name in the zip archive at `uri`."""
    container: Literal["workbook", "npz"] | None = None
    """A format that only happens to be an archive."""
    head: bytes = field(default=b"", repr=False, compare=False)
    """The first 1,024 bytes of the content."""
    stored: bytes | None = field(default=None, repr=False, compare=False)
    """All bytes at `uri`, if they are in memory. They are not sent to the workers."""
    scans: dict[str, _Scan] = field(default_factory=dict, repr=False, compare=False)
    """By `uri`. The members of an archive share it. Python 3.11's `cached_property` would scan one file at a time."""

    @classmethod
    def from_info(cls, uri: str, info: dict[str, Any], folders: tuple[str, ...] = ()) -> "SourceFile":
        """From what fsspec tells of the file."""
        if info["size"] is None:
            problem = f"the server does not tell the size of {uri}, so it cannot be split; download it first"
            raise SettingError(("source", "uri"), problem)
        tag = files.tag_in(info)
        stamp = tag or info.get("mtime") or files.modified(info)
        return cls(uri, info["size"], str(stamp), tagged=tag is not None, folders=folders)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"stored": None}

    def __str__(self) -> str:
        return f"{self.uri}/{self.member}" if self.member else self.uri

    @property
    def magic(self) -> bytes:
        """The first few bytes of the content."""
        return self.head[:_MAGIC_SIZE]

    @property
    def first_text(self) -> str:
        """The ASCII characters at the start of the content in any encoding, which are enough to tell its format."""
        return self.head.replace(b"\0", b"").decode(errors="replace").lstrip("\ufeff\ufffd \t\r\n")

    @property
    def extension(self) -> str:
        """That of the content, in lower case and without the dot: `csv` for `a.CSV.gz`."""
        return extension_of(self.member or self.uri)

    @property
    def fingerprint(self) -> list[Any]:
        """Changes with the content. Times can be set and copied, so a file with no content tag is read in full."""
        return [str(self), self.size, self.stamp if self.tagged else self._scan().checksum]

    @property
    def is_known_ascii(self) -> bool:
        """Whether the pass that `fingerprint` needs shows the content to be ASCII."""
        return not self.tagged and not self.compression and self._scan().is_ascii

    def _scan(self) -> _Scan:
        """A large file on a disk is scanned in ranges, several at once. Not every other store can seek."""
        if self.uri not in self.scans:
            is_divided = self.size > _SCAN_RANGE and files.local_path(self.uri) is not None
            starts = range(0, self.size, _SCAN_RANGE) if is_divided else [0]
            parts = files.concurrently(self._scan_range, list(itertools.zip_longest(starts, starts[1:])))
            checksum = "".join(part.checksum for part in parts)
            if is_divided:
                checksum = xxhash.xxh3_128_hexdigest(checksum.encode())
            self.scans[self.uri] = _Scan(checksum, all(part.is_ascii for part in parts))
        return self.scans[self.uri]

    def _scan_range(self, bounds: tuple[int, int | None]) -> _Scan:
        """The bounds are whole numbers of blocks. The last range has no end."""
        start, end = bounds
        block_count = None if end is None else (end - start) // _SCAN_BLOCK
        hasher = xxhash.xxh3_128()
        is_ascii = True
        with files.reaching(self.uri), self._open_stored() as stream:
            if start:
                stream.seek(start)
            for block in itertools.islice(iter(lambda: stream.read(_SCAN_BLOCK), b""), block_count):
                hasher.update(block)
                is_ascii = is_ascii and block.isascii()
        return _Scan(hasher.hexdigest(), is_ascii)

    @cached_property
    def _unpacked_size(self) -> int:
        """Asking for it refuses a compressed file that is past the limit."""
        with self._open_stored() as source:
            return measure(source, str(self.compression), str(self), self.size)

    def in_memory(self) -> "SourceFile":
        """The same file, read from its store for the last time."""
        with self._open_stored() as stream:
            return replace(self, stored=stream.read())

    def content_within(self, most_bytes: int) -> bytes | None:
        """The whole content, decompressed, or None if there is more of it."""
        content = self.stored
        if content is None or self.compression:
            with self.open() as stream:
                content = stream.read(most_bytes + 1)
        return content if len(content) <= most_bytes else None

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The content, decompressed."""
        with self._open_stored() as source:
            if self.member:
                with self.archive(source) as archive, archive.open(self.member) as stream:
                    yield cast(IO[bytes], Unpacked(stream, str(self), self.size))
            elif self.compression:
                with CODECS[self.compression].open(source) as stream:
                    yield cast(IO[bytes], Watched(stream, str(self), self.size, source, lambda: self._unpacked_size))
            else:
                yield source

    @contextmanager
    def _open_stored(self) -> Iterator[IO[bytes]]:
        try:
            with files.open_to_read(self.uri) if self.stored is None else io.BytesIO(self.stored) as stream:
                yield stream
        except zipfile.BadZipFile as error:
            raise InputError(f"{self} is damaged or cut short: {error}") from None
        except RefusedError as error:
            raise InputError(str(error)) from None
        except PermissionError as error:
            raise InputError(f"cannot read {self}: {error.strerror or error}") from None

    @contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        """The content, for a format that is read out of order. What is compressed is first unpacked to disk."""
        with self.open() as stream:
            if not self.compression:
                yield stream
                return
            with tempfile.TemporaryFile() as unpacked:
                shutil.copyfileobj(stream, unpacked, _COPY_BLOCK)
                unpacked.seek(0)
                yield unpacked

    def archive(self, stream: IO[bytes]) -> zipfile.ZipFile:
        """The stream as a zip archive. One that cannot be unpacked whole is refused."""
        archive = zipfile.ZipFile(stream)
        entries = archive.infolist()
        if any(entry.flag_bits & _ZIP_ENCRYPTED_FLAG for entry in entries):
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
            current = SourceFile.from_info(self.uri, fs.info(path))
        if current.size != self.size or current.stamp != self.stamp:
            raise OSError(f"{self.uri} changed while it was being read")


class JoinedFile(SourceFile):
    """The lines of several files, in memory and under the name of the first."""

    @classmethod
    def of(cls, first: SourceFile, content: bytes) -> "JoinedFile":
        return cls(str(first), len(content), first.stamp, first.tagged, first.folders, stored=content)

    def check_unchanged(self) -> None:
        """Its files were checked when they were read."""


def extension_of(path: str) -> str:
    """A path's extension in lower case, less that of its compression, or nothing."""
    name = path.rpartition("/")[2].lower()
    if "." not in name:
        return ""
    return re.sub(_COMPRESSION_SUFFIX, "", name).rpartition(".")[2]

"""From a file's bytes to text."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, cast

from shardline.errors import InputError
from shardline.sources.listing import SourceFile

_SAMPLE = 2**18
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def is_bytewise(encoding: str) -> bool:
    """Whether a byte that looks like a quote, delimiter or line end always is one."""
    return encoding.startswith(("utf-8", "ascii", "cp125", "iso8859", "latin", "mac-"))


@contextmanager
def open_text(file: SourceFile, encoding: str) -> Iterator[IO[bytes]]:
    """The file's own bytes in a bytewise encoding, and otherwise its text in UTF-8."""
    with file.open() as stream:
        try:
            yield stream if is_bytewise(encoding) else cast(IO[bytes], _Recoded(stream, encoding))
        except UnicodeError as error:
            raise InputError(f"{file} is not {encoding} text ({error}); set `source.encoding`") from None


class _Recoded:
    def __init__(self, stream: IO[bytes], encoding: str) -> None:
        self._text = io.TextIOWrapper(stream, encoding, newline="")
        self._ahead = b""

    def read(self, size: int) -> bytes:
        data = self._ahead + self._text.read(max(0, size - len(self._ahead))).encode()
        self._ahead = data[size:]
        return data[:size]


def first_text(file: SourceFile) -> str:
    """The start of a file, good enough to tell its format."""
    return file.head.decode(_wide(file) or "utf-8", "replace").lstrip("\ufeff \t\r\n")


def encoding_of(file: SourceFile) -> str:
    if wide := _wide(file):
        return wide
    with file.open() as stream:
        head = stream.read(_SAMPLE)
    try:
        codecs.getincrementaldecoder("utf-8")().decode(head)
    except UnicodeDecodeError:
        return "cp1252" if could_be_windows(head) else "utf-8"
    return "utf-8"


def could_be_windows(data: bytes) -> bool:
    """Of bytes that are not UTF-8. Those that also hold good UTF-8 are damaged, not Windows-1252."""
    return data.decode(errors="ignore").isascii()


def _wide(file: SourceFile) -> str | None:
    for mark, encoding in _MARKS:
        if file.magic.startswith(mark):
            return encoding
    for zeros, others, encoding in ((1, 0, "utf-16-le"), (0, 1, "utf-16-be")):
        if len(file.magic) >= 4 and not any(file.magic[zeros::2]) and all(file.magic[others::2]):
            return encoding
    return None

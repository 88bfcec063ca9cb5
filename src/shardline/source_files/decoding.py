"""From a file's bytes to UTF-8, given its encoding."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, cast

from shardline.errors import InputError
from shardline.source_files.file import SourceFile

UTF_8 = "utf-8"

_WESTERN = ("cp1252", "iso8859-1", "iso8859-15")
_UTF_8_SIGN = re.compile(rb"\xc3[\x80-\xbf]|\xc2[\xa0-\xbf]|\xe2[\x80-\x82][\x80-\xbf]")

# An invalid byte becomes half a surrogate pair, so that its row is not valid UTF-8 either, and can be rejected alone.
_KEEP_INVALID = "shardline.keep_invalid"
codecs.register_error(_KEEP_INVALID, lambda error: ("\udcff", cast(UnicodeDecodeError, error).end))


def is_bytewise(encoding: str) -> bool:
    """Whether a byte that looks like a quote, delimiter or line end always is one."""
    return encoding.startswith((UTF_8, "ascii", "cp125", "iso8859", "latin", "mac-"))


@contextmanager
def open_text(file: SourceFile, encoding: str) -> Iterator[IO[bytes]]:
    """The file's own bytes in a bytewise encoding, and otherwise its text in UTF-8. Pass either through `as_utf8`."""
    with file.open() as stream:
        yield stream if is_bytewise(encoding) else cast(IO[bytes], _Recoded(stream, file, encoding))


@contextmanager
def open_decoded(file: SourceFile, encoding: str) -> Iterator[Callable[[int], str]]:
    """A function that gives the text of the file's next bytes, and "" at its end. A bad byte stops the reading."""
    decoder = codecs.getincrementaldecoder(UTF_8)()
    line = 1

    def read(size: int) -> str:
        nonlocal line
        data = as_utf8(stream.read(size), encoding)
        try:
            text = decoder.decode(data, final=not data)
        except UnicodeDecodeError as error:
            line += error.object.count(b"\n", 0, error.start)
            reason, remedy = undecodable("line", encoding)
            raise InputError(f"{file}, line {line}: {reason}; {remedy}") from None
        line += data.count(b"\n")
        if data and not text:  # These bytes are only the start of a character.
            return read(size)
        return text

    with open_text(file, encoding) as stream:
        yield read


def as_utf8(data: bytes, encoding: str) -> bytes:
    """Bytes from `open_text` in UTF-8. What was not valid in their encoding is not valid UTF-8 either."""
    if not is_bytewise(encoding) or encoding.startswith(UTF_8) or data.isascii():
        return data
    return data.decode(encoding, _KEEP_INVALID).encode(errors="surrogatepass")


def misread_character(data: bytes, encoding: str) -> str | None:
    """The first character of UTF-8 among bytes that are read as Western text, such as the `ü` of `ZÃ¼rich`."""
    if encoding not in _WESTERN or data.isascii():
        return None
    sign = _UTF_8_SIGN.search(data)
    return sign[0].decode() if sign else None


def undecodable(what: str, encoding: str) -> tuple[str, str]:
    """The reason and the remedy for a row or a line that is not text."""
    remedy = "mend it, or set `source.encoding` to the file's, such as cp1252, cp1251 or shift_jis"
    return f"the {what} is not valid {encoding.upper()}", remedy


class _Recoded:
    """A stream's text in UTF-8."""

    def __init__(self, stream: IO[bytes], file: SourceFile, encoding: str) -> None:
        self._text = io.TextIOWrapper(stream, encoding, _KEEP_INVALID, newline="")
        self._refusal = f"{file} is not {encoding} text"
        self._ahead = b""

    def read(self, size: int) -> bytes:
        try:
            text = self._text.read(max(0, size - len(self._ahead)))
        except UnicodeError as error:  # A missing byte-order mark is not offered to the error handler.
            raise InputError(f"{self._refusal} ({error}); set `source.encoding`") from None
        data = self._ahead + text.encode(errors="surrogatepass")
        self._ahead = data[size:]
        return data[:size]

"""From a file's bytes to UTF-8. The encoding is settled once for each file, before it is cut into partitions."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, cast

import charset_normalizer

from shardline.errors import InputError
from shardline.source_files.listing import SourceFile
from shardline.spec.source import SourceSettings

UTF_8 = "utf-8"

_WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
# Given more code pages, the library takes more than half of short Western files for another one.
_NARROW_ENCODINGS = ["cp1252"]
# The library measures the share of odd characters, so it would refuse a lone "€" with nothing beside it.
_PLAIN_WORDS = [b"some", b"plain", b"words"]
_MOST_ODD = 0.5
_WORD = re.compile(rb"[A-Za-z\x80-\xff]{1,200}")
_HIGH_BYTES = bytes(range(0x80, 0x100))
_CHUNK = 2**16
_SAMPLE_WORDS = 1000
_MOST_DOWNLOADED = 64 * 2**20

_WESTERN = ("cp1252", "iso8859-1", "iso8859-15")
_UTF_8_SIGN = re.compile(rb"\xc3[\x80-\xbf]|\xc2[\xa0-\xbf]|\xe2[\x80-\x82][\x80-\xbf]")

_KEEP_INVALID = "shardline.keep_invalid"
codecs.register_error(_KEEP_INVALID, lambda error: ("\udcff", cast(UnicodeDecodeError, error).end))


@dataclass(frozen=True)
class Encoding:
    name: str
    """As `source.encoding` takes it."""
    notice: str | None = None
    """What to say after the file's name about a guess."""


def encoding_of(file: SourceFile, settings: SourceSettings) -> Encoding:
    """`source.encoding`, or else what charset-normalizer makes of the bytes that are not UTF-8.

    Where it names nothing, the file is read as UTF-8, so that each row that is not gets an error with its line.
    """
    if settings.encoding:
        return Encoding(settings.encoding)
    is_wide = b"\0" in file.magic[:4] or file.magic.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    words = [] if is_wide else _foreign_words(file)
    if not is_wide and not words:
        return Encoding(UTF_8)
    sample = file.magic if is_wide else b" ".join([*_PLAIN_WORDS, *words])
    match = charset_normalizer.from_bytes(
        sample,
        steps=1,
        chunk_size=len(sample),
        threshold=_MOST_ODD,
        cp_isolation=_WIDE_ENCODINGS if is_wide else _NARROW_ENCODINGS,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        return Encoding(UTF_8)
    name = codecs.lookup(match.encoding).name
    reading = name.upper() if is_wide else f"Windows-1252, with words like {words[0].decode(name)[:40]!r}"
    return Encoding(name, f"was read as {reading}; if that is wrong, set `source.encoding`")


def _foreign_words(file: SourceFile) -> list[bytes]:
    """The first distinct words that are not ASCII. None if UTF-8 is among them: the others are then damage."""
    words: list[bytes] = []
    for chunk in _chunks(file):
        if chunk.isascii():
            continue
        if not chunk.decode(errors="ignore").isascii():
            return []
        words += [word for word in _WORD.findall(chunk) if not word.isascii()]
        if len(words) >= _SAMPLE_WORDS:
            break
    return list(dict.fromkeys(words[:_SAMPLE_WORDS]))


def _chunks(file: SourceFile) -> Iterator[bytes]:
    """The file in pieces that end between characters. Of an object in a store, only the start is downloaded."""
    with file.open() as stream:
        carried = b""
        while not file.tagged or stream.tell() < _MOST_DOWNLOADED:
            data = stream.read(_CHUNK)
            if not data:
                yield carried
                return
            data = carried + data
            end = len(data.rstrip(_HIGH_BYTES)) or len(data)
            yield data[:end]
            carried = data[end:]


def is_bytewise(encoding: str) -> bool:
    """Whether a byte that looks like a quote, delimiter or line end always is one."""
    return encoding.startswith((UTF_8, "ascii", "cp125", "iso8859", "latin", "mac-"))


@contextmanager
def open_text(file: SourceFile, encoding: str) -> Iterator[IO[bytes]]:
    """The file's own bytes in a bytewise encoding, and otherwise its text in UTF-8. `as_utf8` ends the difference."""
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
        return text if text or not data else read(size)

    with open_text(file, encoding) as stream:
        yield read


def as_utf8(data: bytes, encoding: str) -> bytes:
    """Bytes from `open_text` in UTF-8. What was not valid in their encoding is not valid UTF-8 either."""
    if not is_bytewise(encoding) or encoding.startswith(UTF_8) or data.isascii():
        return data
    return data.decode(encoding, _KEEP_INVALID).encode(errors="surrogatepass")


def mojibake_in(data: bytes, encoding: str) -> str | None:
    """A remark on the first character of UTF-8 among bytes that are read as Western text, such as `ZÃ¼rich`."""
    sign = _UTF_8_SIGN.search(data) if encoding in _WESTERN and not data.isascii() else None
    if sign is None:
        return None
    wrong = sign[0].decode(encoding, "replace")
    remedy = "if the file is UTF-8, set `source.encoding: utf-8`"
    return f"has {wrong!r} when read as {encoding}, which is {sign[0].decode()!r} in UTF-8; {remedy}"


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

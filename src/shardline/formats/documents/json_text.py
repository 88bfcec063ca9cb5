"""Parsing JSON in bounded memory: a line by itself, or a stream of values with its outer arrays opened."""

import json
import re
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np

from shardline.errors import InputError
from shardline.tables import limits

_SPACE = re.compile(r"[ \t\r\n\ufeff\x1e]*")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_CHUNK = 2**20
_LARGE = 2**23
_NOT_MARKS = bytes(set(range(256)) - set(b'"{}'))


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key {next(key for key in found if keys.count(key) > 1)!r} is given twice")
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_object)


def _decode(text: str, start: int, where: object) -> tuple[Any, int]:
    try:
        value, end = _DECODER.raw_decode(text, start)
        if _SURROGATE.search(text, start, end):
            json.dumps(value, ensure_ascii=False).encode()
    except RecursionError:
        raise limits.too_deep(where) from None
    except UnicodeError:
        raise ValueError("a \\u escape is half of a character") from None
    return value, end


def parse_line(line: str, where: object) -> Any:
    """Raises a ValueError that says what is wrong."""
    try:
        value, end = _decode(line, _skip(line, 0), where)
    except json.JSONDecodeError as error:
        raise ValueError(f"{_cause(error)} at character {error.pos + 1}") from None
    if line[end:].strip():
        raise ValueError(f"more follows the value, at character {end + 1}")
    return value


def _skip(text: str, start: int) -> int:
    found = _SPACE.match(text, start)
    return found.end() if found else start


def _cause(error: json.JSONDecodeError) -> str:
    return error.msg[0].lower() + error.msg[1:].removesuffix(" at")


def check_object_sizes(stream: IO[bytes], where: object) -> None:
    """Refuse a document with an object beyond the limit, by counting its braces and holding none of it."""
    depth = 0
    size = 0
    unfinished = b""
    for chunk in iter(lambda: stream.read(_CHUNK), b""):
        text = unfinished + chunk
        if b"\\" in text:
            text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
        marks = np.frombuffer(text.translate(None, _NOT_MARKS), np.uint8)
        in_string = np.logical_xor.accumulate(marks == ord('"'))
        braces = marks[~in_string & (marks != ord('"'))]
        depths = np.cumsum(np.append(depth, np.where(braces == ord("{"), 1, -1)))
        depth = int(depths[-1])
        size = size + len(chunk) if depths.min() > 0 else 0
        if size > limits.RECORD:
            raise _too_large(where)
        unfinished = b'"' if in_string[-1:].any() else b""
        if text.endswith(b"\\"):
            unfinished += b"\\"


def _too_large(where: object) -> InputError:
    limit = limits.size(limits.RECORD)
    return InputError(f"{where} has a JSON object of more than {limit}, the limit; save it as JSON Lines")


class ValueStream:
    """The values of a document. An array at the top stands for its items."""

    def __init__(self, read: Callable[[int], str], where: object, measure: Callable[[], None]) -> None:
        """`measure` is called once if a value turns out to be large, and may refuse the document."""
        self._read = read
        self._where = where
        self._measure: Callable[[], None] | None = measure
        self._text = ""
        self._at = 0
        self._dropped = 0
        self._lines = 1

    @property
    def offset(self) -> int:
        return self._dropped + self._at

    def __iter__(self) -> Iterator[tuple[Any, bool]]:
        """Each value, and whether it is all that the document holds."""
        first = True
        while mark := self._peek():
            if mark == "[":
                self._at += 1
                yield from ((item, False) for item in self._items())
            else:
                value = self._value()
                yield value, first and not self._peek()
            first = False

    def _items(self) -> Iterator[Any]:
        mark = "," if self._peek() != "]" else "]"
        self._at += mark == "]"
        while mark == ",":
            self._peek()
            yield self._value()
            if (mark := self._peek()) not in (",", "]"):
                raise self._wrong("expecting ',' or ']'" if mark else "the file ends inside an array", self._at)
            self._at += 1

    def _peek(self) -> str:
        while (at := _skip(self._text, self._at)) == len(self._text):
            self._at = at
            if not self._more():
                return ""
        self._at = at
        return self._text[at]

    def _value(self) -> Any:
        while True:
            try:
                value, end = _decode(self._text, self._at, self._where)
            except json.JSONDecodeError as error:
                in_string = error.msg.startswith("Unterminated")
                is_cut = in_string or error.pos > len(self._text) - 16
                place = self._dropped + error.pos
                if is_cut and self._more(error.pos if in_string else None):
                    continue
                raise self._wrong(_cause(error), place - self._dropped) from None
            except ValueError as error:
                raise self._wrong(str(error), self._at) from None
            # A number at the end of what has been read may go on.
            if not (isinstance(value, int | float) and end > len(self._text) - 3 and self._more()):
                self._at = end
                return value

    def _more(self, open_quote: int | None = None) -> bool:
        """Read on, if there is more. `open_quote` is where a string starts that has not ended yet."""
        held = len(self._text) - self._at
        if held > limits.RECORD:
            raise _too_large(self._where)
        if held > _LARGE and self._measure:
            self._measure()
            self._measure = None
        size = min(3 * held, limits.RECORD + 1 - held)
        if open_quote is not None and len(self._text) - open_quote > _CHUNK:
            left = limits.TEXT_ROW - (len(self._text) - open_quote)
            if left < 0:
                line = self._lines + self._text.count("\n", 0, open_quote)
                problem = f"a string is longer than {limits.size(limits.TEXT_ROW)}, the limit for a cell"
                raise InputError(f"{self._where}, line {line}: {problem}; check its quotes")
            size = min(size, left + 1)
        more = self._read(max(_CHUNK, size))
        if not more:
            return False
        self._lines += self._text.count("\n", 0, self._at)
        self._text, self._dropped, self._at = self._text[self._at :] + more, self.offset, 0
        return True

    def _wrong(self, cause: str, at: int) -> InputError:
        line, found = self._lines + self._text.count("\n", 0, at), self._text[at : at + 30].partition("\n")[0]
        return InputError(f"{self._where}, line {line}: this is not JSON: {cause}" + f", at {found!r}" * bool(found))

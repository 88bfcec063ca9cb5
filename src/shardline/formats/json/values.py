"""Parsing JSON in bounded memory: a line by itself, or a stream of values with its outer arrays opened.

ijson is twice as fast on a plain array (0.24 s to 0.50 s for 100,000 records), but it refuses NaN, Infinity and long
integers, drops one value of a repeated key, turns half a surrogate pair into `?`, and names no line in an error.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np

from shardline.errors import InputError
from shardline.tables import limits

_SPACE = re.compile(r"[ \t\r\n\ufeff\x1e]*")
_OPEN_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+\\?\Z', re.DOTALL)
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_CHUNK = 2**20
_LARGE = 2**23
_LONGEST_TOKEN = 16
"""More than a word like -Infinity or a pair of \\u escapes takes."""
_LONGEST_NUMBER_TAIL = len("e+")
_NOT_MARKS = bytes(set(range(256)) - set(b'"{}'))


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An object, unless it repeats a key: that would lose a value."""
    members = dict(pairs)
    if len(members) < len(pairs):
        counts = Counter(key for key, _ in pairs)
        repeated = next(key for key in members if counts[key] > 1)
        raise ValueError(f"the key {repeated!r} is given twice")
    return members


_DECODER = json.JSONDecoder(object_pairs_hook=_object)


def _decode(text: str, start: int, where: object) -> tuple[Any, int]:
    """The value that starts at an offset, and the offset after it."""
    try:
        value, end = _DECODER.raw_decode(text, start)
        if _SURROGATE.search(text, start, end):
            json.dumps(value, ensure_ascii=False).encode()  # Half a pair cannot be encoded.
    except RecursionError:
        raise limits.too_deep(where) from None
    except UnicodeError:
        raise ValueError("a \\u escape is half of a character") from None
    return value, end


def parse_line(line: str, where: object) -> Any:
    """The one value on a line. Raises a ValueError that says what is wrong."""
    try:
        value, end = _decode(line, _skip_spaces(line, 0), where)
    except json.JSONDecodeError as error:
        raise ValueError(f"{_cause(error)} at character {error.pos + 1}") from None
    rest = line[end:]
    if rest.strip():
        raise ValueError(f"more follows the value, at character {end + 1}")
    return value


def _skip_spaces(text: str, start: int) -> int:
    spaces = _SPACE.match(text, start)
    return spaces.end() if spaces else start


def _cause(error: json.JSONDecodeError) -> str:
    return error.msg[0].lower() + error.msg[1:].removesuffix(" at")


def check_object_sizes(stream: IO[bytes], where: object) -> None:
    """Refuse a document with an object beyond the limit, by counting its braces and holding none of it."""
    depth = 0
    size = 0
    unfinished = b""  # The quote of a string that is still open, and a backslash that escapes the next byte.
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
        self._at = 0  # In `_text`.
        self._dropped = 0  # The characters before `_text`.
        self._line = 1  # That on which `_text` starts.

    @property
    def offset(self) -> int:
        return self._dropped + self._at

    def __iter__(self) -> Iterator[tuple[Any, bool]]:
        """Each value, and whether it is all that the document holds."""
        is_first = True
        while self._peek():
            if self._peek() == "[":
                for item in self._items():
                    yield item, False
            else:
                value = self._value()
                yield value, is_first and not self._peek()
            is_first = False

    def _items(self) -> Iterator[Any]:
        """Those of the array that starts here."""
        self._at += len("[")
        if self._peek() == "]":
            self._at += len("]")
            return
        while True:
            self._peek()
            yield self._value()
            mark = self._peek()
            if not mark:
                raise self._not_json("the file ends inside an array", self._at)
            if mark not in ",]":
                raise self._not_json("expecting ',' or ']'", self._at)
            self._at += 1
            if mark == "]":
                return

    def _peek(self) -> str:
        """Move to the next character that is not a space, and return it. At the end, that is nothing."""
        self._at = _skip_spaces(self._text, self._at)
        while self._at == len(self._text):
            if not self._read_on():
                return ""
            self._at = _skip_spaces(self._text, self._at)
        return self._text[self._at]

    def _value(self) -> Any:
        while True:
            try:
                value, end = _decode(self._text, self._at, self._where)
            except json.JSONDecodeError as error:
                if self._read_past(error.pos):
                    continue
                raise self._not_json(_cause(error), error.pos) from None
            except ValueError as error:
                raise self._not_json(str(error), self._at) from None
            may_go_on = isinstance(value, int | float) and len(self._text) - end <= _LONGEST_NUMBER_TAIL
            if not (may_go_on and self._read_on()):
                self._at = end
                return value

    def _read_past(self, fault: int) -> bool:
        """Read on, if the fault at this offset may be only that the text is cut short."""
        if _OPEN_STRING.match(self._text, fault):
            return self._read_on(open_quote=fault)
        return len(self._text) - fault < _LONGEST_TOKEN and self._read_on()

    def _read_on(self, open_quote: int | None = None) -> bool:
        """Read more, if there is more. `open_quote` is where a string starts that has not ended yet."""
        held = len(self._text) - self._at
        if held > limits.RECORD:
            raise _too_large(self._where)
        if held > _LARGE and self._measure:
            self._measure()
            self._measure = None
        # A value is parsed anew after each read, so the text grows by a factor.
        size = min(3 * held, limits.RECORD + 1 - held)
        if open_quote is not None and len(self._text) - open_quote > _CHUNK:
            size = min(size, self._room_in_string(open_quote) + 1)
        more = self._read(max(_CHUNK, size))
        if not more:
            return False
        self._line = self._line_at(self._at)
        self._dropped += self._at
        self._text = self._text[self._at :] + more
        self._at = 0
        return True

    def _room_in_string(self, open_quote: int) -> int:
        room = limits.TEXT_ROW - (len(self._text) - open_quote)
        if room < 0:
            problem = f"a string is longer than {limits.size(limits.TEXT_ROW)}, the limit for a cell"
            raise InputError(f"{self._where}, line {self._line_at(open_quote)}: {problem}; check its quotes")
        return room

    def _line_at(self, offset: int) -> int:
        return self._line + self._text.count("\n", 0, offset)

    def _not_json(self, cause: str, offset: int) -> InputError:
        message = f"{self._where}, line {self._line_at(offset)}: this is not JSON: {cause}"
        excerpt = self._text[offset : offset + 30].partition("\n")[0]
        return InputError(f"{message}, at {excerpt!r}" if excerpt else message)

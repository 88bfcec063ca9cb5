"""Parsing JSON in bounded memory: a line by itself, or a stream of values with its outer arrays opened."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from shardline.errors import InputError
from shardline.sources import limits

_SPACE = re.compile(r"[ \t\r\n\ufeff\x1e]*")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_CHUNK = 2**20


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


class ValueStream:
    """The values of a document. An array at the top stands for its items."""

    def __init__(self, read: Callable[[int], str], where: object) -> None:
        self._read, self._where = read, where
        self._text, self._at, self._dropped, self._lines = "", 0, 0, 1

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
                cut = error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated")
                place = self._dropped + error.pos
                if cut and self._more():
                    continue
                raise self._wrong(_cause(error), place - self._dropped) from None
            except ValueError as error:
                raise self._wrong(str(error), self._at) from None
            # A number at the end of what has been read may go on.
            if not (isinstance(value, int | float) and end > len(self._text) - 3 and self._more()):
                self._at = end
                return value

    def _more(self) -> bool:
        held = len(self._text) - self._at
        if held > limits.RECORD:
            limit = limits.size(limits.RECORD)
            raise InputError(f"{self._where} has a JSON object of more than {limit}, the limit; save it as JSON Lines")
        if not (more := self._read(max(_CHUNK, min(3 * held, limits.RECORD + 1 - held)))):
            return False
        self._lines += self._text.count("\n", 0, self._at)
        self._text, self._dropped, self._at = self._text[self._at :] + more, self.offset, 0
        return True

    def _wrong(self, cause: str, at: int) -> InputError:
        line, found = self._lines + self._text.count("\n", 0, at), self._text[at : at + 30].partition("\n")[0]
        return InputError(f"{self._where}, line {line}: this is not JSON: {cause}" + f", at {found!r}" * bool(found))

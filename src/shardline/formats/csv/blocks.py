"""Cutting a stream of delimited text into blocks of whole records."""

import re
from collections.abc import Iterator
from functools import cache
from typing import IO

import numpy as np

from shardline.formats.csv.records import Block
from shardline.tables import limits

_LOOK_AHEAD = 2**16


class EndlessRow(Exception):
    """`lines` whole lines come before a row that does not end."""

    def __init__(self, lines: int, reason: str, remedy: str) -> None:
        self.lines = lines
        self.reason = reason
        self.remedy = remedy


class BlockReader:
    """The stream must stand at the start of a record, and `offset` is that of the next block."""

    def __init__(self, stream: IO[bytes], delimiter: str, offset: int) -> None:
        self.offset = offset
        self._stream = stream
        self._delimiter = delimiter
        self._ahead = b""
        self._ended = False

    @property
    def exhausted(self) -> bool:
        return self._is_near_end() and not self._ahead

    def take(self, size: int) -> bytes:
        """At least `size` bytes, up to the end of a record. Fewer at the end of the stream."""
        data = self._more(self._ahead, size + _LOOK_AHEAD - len(self._ahead))
        end = self._record_end(data, size - 1)
        while end is None and not self._ended and len(data) <= size + limits.TEXT_ROW:
            growth = max(_LOOK_AHEAD, 3 * (len(data) - size))
            to_limit = size + limits.TEXT_ROW + len(b"\r\n") - len(data)
            data = self._more(data, min(growth, to_limit))
            end = self._record_end(data, size - 1)
        if end is None or end > limits.TEXT_ROW:
            self._check_last_row(data, size - 1, end)
        assert end is not None
        self._ahead = data[end:]
        self.offset += end
        return data[:end]

    def take_with_short_rest(self, size: int) -> bytes:
        """The same, and the rest of the stream if that is short, so that a footer is never cut in two."""
        data = self.take(size)
        return data + self.take(_LOOK_AHEAD) if self._is_near_end() else data

    def until(self, end: int, size: int) -> Iterator[bytes]:
        """Blocks of about `size` bytes, with the records that start before an offset."""
        while self.offset < end:
            data = self.take(min(size, end - self.offset))
            if not data:
                return
            yield data

    def _is_near_end(self) -> bool:
        self._ahead = self._more(self._ahead, _LOOK_AHEAD - len(self._ahead))
        return len(self._ahead) < _LOOK_AHEAD

    def _record_end(self, data: bytes, offset: int) -> int | None:
        """The end of the record that holds this offset, or None if the data does not show it."""
        end = _line_end(data, offset)
        if end < len(data) or self._ended:
            quote = Block(data, self._delimiter).open_quote(end)
            if quote is not None:
                rest = _cells_pattern(self._delimiter).match(data, quote)
                if rest is None:
                    return None
                end = rest.end()
        return end if end < len(data) or self._ended else None  # A last \r may be half of \r\n.

    def _more(self, data: bytes, size: int) -> bytes:
        if size <= 0 or self._ended:
            return data
        more = self._stream.read(size)
        self._ended = not more
        return data + more

    def _check_last_row(self, data: bytes, offset: int, end: int | None) -> None:
        """Raise if the row that holds this offset has no end, or is longer than the limit."""
        first_end = _line_end(data, offset)
        before = Block(data[: min(offset + 1, len(data))], self._delimiter)
        start = int(before.bounds[-2]) if before.data else 0
        if end is not None and end - start <= limits.TEXT_ROW:
            return
        limit = limits.size(limits.TEXT_ROW)
        quote = before.open_quote(len(before.data))
        if quote is None and first_end - start <= limits.TEXT_ROW:
            quote = Block(data, self._delimiter).open_quote(first_end)
        culprit = start if quote is None else quote
        lines = int(np.searchsorted(before.line_ends, culprit, side="right"))
        if quote is None:
            raise EndlessRow(lines, f"the row is longer than {limit}, which is the limit", "check its line ends")
        when = "never closed" if end is None and self._ended else f"not closed within {limit}, the limit for a row"
        raise EndlessRow(lines, f"a quote opens here and is {when}", "close it, or write it twice")


def _line_end(data: bytes, offset: int) -> int:
    """The offset after the first line end from this one on, or the data's length."""
    line_feed = data.find(b"\n", offset)
    end = len(data) if line_feed < 0 else line_feed + 1
    carriage_return = data.find(b"\r", offset, end)
    if carriage_return < 0 or data[carriage_return : carriage_return + 2] == b"\r\n":
        return end
    return carriage_return + 1


@cache
def _cells_pattern(delimiter: str) -> re.Pattern[bytes]:
    """From the start of a cell to the end of its record, by the rules of `Block`."""
    gap = re.escape(delimiter)
    spaces = " \t".replace(delimiter, "")
    opening_quote = f'[{spaces}]*+"'
    quoted = f'{opening_quote}(?:[^"]++|"")*+"'
    cell = rf"(?:{quoted}|(?!{opening_quote}))[^{gap}\r\n]*+"
    return re.compile(rf"{cell}(?:{gap}{cell})*+(?:\r\n?|\n|\Z)".encode())

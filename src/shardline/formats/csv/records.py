"""Where records begin and end in delimited text, worked out on whole blocks of bytes.

Only runs of an odd number of quotes change whether we are inside a quoted cell. Such a run flips that state if
it stands at the start of a cell. Anywhere else it leaves us outside, whatever the state was: it either closes
a cell, or is an inch mark in a bare one. So the state at any byte follows from the runs since the last of that
second sort, and needs no scan from the top of the file.
"""

import re
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from typing import IO

import numpy as np
from numpy.typing import NDArray

from shardline.tables import limits

Offsets = NDArray[np.int64]

_QUOTE, _CR, _LF = b'"\r\n'
_LINE_END = re.compile(rb"\r\n?|\n")
_LOOK = 2**16
_PIECE = 2**22


class EndlessRow(Exception):
    """`lines` whole lines come before a row that does not end."""

    def __init__(self, lines: int, reason: str, remedy: str) -> None:
        self.lines, self.reason, self.remedy = lines, reason, remedy


@dataclass(frozen=True)
class Block:
    """Bytes that start where a record does."""

    data: bytes
    delimiter: str

    @cached_property
    def _bytes(self) -> NDArray[np.uint8]:
        return np.frombuffer(self.data, np.uint8)

    @cached_property
    def _padding(self) -> bytes:
        return b" \t".replace(self.delimiter.encode(), b"")

    def _among(self, offsets: Offsets, characters: bytes) -> NDArray[np.bool_]:
        """Whether the byte at each offset is one of `characters`. Outside the block there are line ends."""
        table = np.zeros(256, bool)
        table[list(characters)] = True
        inside = (offsets >= 0) & (offsets < len(self.data))
        return np.where(inside, table[self._bytes.take(offsets, mode="clip")], table[_LF])

    def _at_edge(self, offsets: Offsets) -> NDArray[np.bool_]:
        return self._among(offsets, self.delimiter.encode() + b"\r\n")

    def _runs(self, characters: bytes) -> tuple[Offsets, Offsets]:
        """The start and end of each run of the characters."""
        present = [self._bytes == character for character in characters if character in self.data]
        if not present:
            return np.empty(0, np.int64), np.empty(0, np.int64)
        at = np.flatnonzero(reduce(np.logical_or, present))
        gaps = np.flatnonzero(np.diff(at) > 1)
        return at[np.append(0, gaps + 1)], at[np.append(gaps, -1)] + 1

    @cached_property
    def _odd_runs(self) -> tuple[Offsets, NDArray[np.bool_]]:
        """Each odd run of quotes, and whether it stands at the start of a cell."""
        start, end = self._runs(b'"')
        start = start[(end - start) % 2 == 1]
        before, moving = start - 1, np.arange(len(start))
        while len(moving := moving[self._among(before[moving], self._padding)]):
            before[moving] -= 1
        return start, self._at_edge(before)

    @cached_property
    def _quoted_after(self) -> NDArray[np.bool_]:
        """The state before the first odd run, and after each."""
        flips = self._odd_runs[1]
        count = np.cumsum(flips)
        return np.append(False, (count - np.maximum.accumulate(np.where(flips, 0, count))) % 2 == 1)

    def quoted(self, offsets: Offsets) -> NDArray[np.bool_]:
        """Whether each offset, which must not be that of a quote, is inside a quoted cell."""
        return self._quoted_after[np.searchsorted(self._odd_runs[0], offsets)]

    def open_quote(self, end: int) -> int | None:
        """The offset of the quote that is open at `end`, if one is."""
        look = _LOOK
        while self.data.rfind(b'"', 0, end) >= 0:
            start = 0
            if end > look:  # Start after a line end, so that no run is cut in two.
                start = found.end() if (found := _LINE_END.search(self.data, end - look, end)) else end
            tail = Block(self.data[start:end], self.delimiter)
            at, flips = tail._odd_runs
            if start == 0 or not flips.all():
                return start + int(at[-1]) if tail._quoted_after[-1] else None
            look *= 16
        return None

    @cached_property
    def line_ends(self) -> Offsets:
        """The offset after each line's end, inside quotes too."""
        ends = self._bytes == _LF
        if _CR in self.data:
            ends |= (self._bytes == _CR) & ~np.append(ends[1:], False)
        return np.flatnonzero(ends) + 1

    @cached_property
    def bounds(self) -> Offsets:
        """The start of each record, blank ones too, and then the block's end."""
        if not self.data:
            return np.zeros(1, np.int64)
        ends = self.line_ends[self.line_ends < len(self.data)]
        if _QUOTE in self.data:
            ends = ends[~self.quoted(ends - 1)]
        return np.concatenate([[0], ends, [len(self.data)]])

    @cached_property
    def blank(self) -> NDArray[np.bool_]:
        return self._among(self.bounds[:-1], b"\r\n")

    @cached_property
    def cell_counts(self) -> Offsets:
        """The number of cells in each record."""
        counts = np.ones(len(self.bounds) - 1, np.int64)
        for start in range(0, len(self.data), _PIECE):
            delimiters = start + np.flatnonzero(self._bytes[start : start + _PIECE] == ord(self.delimiter))
            records = np.searchsorted(self.bounds, delimiters[~self.quoted(delimiters)], side="right") - 1
            np.add.at(counts, records, 1)
        return counts

    def are_bare(self, records: Offsets) -> NDArray[np.bool_]:
        """Whether each of some records is only delimiters."""
        bare = self._among(self.bounds[records], self.delimiter.encode())
        records = records[bare]
        ends = self.bounds[records + 1]
        line_end = self._among(ends - 1, b"\r\n").astype(np.int64)
        line_end += (line_end == 1) & self._among(ends - 2, b"\r")
        bare[bare] = ends - line_end - self.bounds[records] == self.cell_counts[records] - 1
        return bare

    def lines(self, records: Offsets) -> Offsets:
        """The line, from 0, on which each of some records starts."""
        return np.searchsorted(self.line_ends, self.bounds[records], side="right")

    def record(self, index: int) -> str:
        return self.data[self.bounds[index] : self.bounds[index + 1]].decode(errors="replace").rstrip("\r\n")

    def only(self, records: NDArray[np.bool_]) -> bytes:
        return self._bytes[np.repeat(records, np.diff(self.bounds))].tobytes()

    def unpadded(self) -> "Block":
        """The block without the spaces around its cells. Those inside quotes are data."""
        start, end = self._runs(self._padding)
        outer = np.flatnonzero(self._at_edge(start - 1) | self._at_edge(end)) if len(start) else start
        outer = outer[~self.quoted(start[outer])] if len(outer) else outer
        return self._without(start[outer], end[outer])

    def collapsed(self) -> "Block":
        """The block with one space for each run of spaces and tabs between cells, and none around a row."""
        block = Block(self.data.replace(b"\t", b" "), " ")
        start, end = block._runs(b" ")
        inner = ~(block._among(start - 1, b"\r\n") | block._among(end, b"\r\n"))
        cut = ~block.quoted(start) & (start + inner < end)
        return block._without((start + inner)[cut], end[cut])

    def _without(self, start: Offsets, end: Offsets) -> "Block":
        if not len(start):
            return self
        steps = np.zeros(len(self.data) + 1, np.int8)
        steps[start], steps[end] = 1, -1
        return Block(self._bytes[np.cumsum(steps[:-1], dtype=np.int8) == 0].tobytes(), self.delimiter)


class BlockReader:
    """Cuts a stream, which must stand at the start of a record, into blocks of whole records."""

    def __init__(self, stream: IO[bytes], delimiter: str, offset: int) -> None:
        self.offset = offset
        self._stream, self._delimiter = stream, delimiter
        self._ahead, self._ended = b"", False

    @property
    def exhausted(self) -> bool:
        return self.nearly_exhausted and not self._ahead

    @property
    def nearly_exhausted(self) -> bool:
        self._ahead = self._more(self._ahead, _LOOK - len(self._ahead))
        return len(self._ahead) < _LOOK

    def take(self, size: int) -> bytes:
        """At least `size` bytes, up to the end of a record. Fewer at the end of the stream."""
        data = self._more(self._ahead, size + _LOOK - len(self._ahead))
        end = self._record_end(data, size - 1)
        while end is None and not self._ended and len(data) <= size + limits.TEXT_ROW:
            wanted = min(max(_LOOK, 3 * (len(data) - size)), size + limits.TEXT_ROW + 2 - len(data))
            data = self._more(data, wanted)
            end = self._record_end(data, size - 1)
        if end is None or end > limits.TEXT_ROW:
            self._check_last_row(data, size - 1, end)
        assert end is not None
        self._ahead = data[end:]
        self.offset += end
        return data[:end]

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
        lines = int(np.searchsorted(before.line_ends, start if quote is None else quote, side="right"))
        if quote is None:
            raise EndlessRow(lines, f"the row is longer than {limit}, which is the limit", "check its line ends")
        when = "never closed" if end is None and self._ended else f"not closed within {limit}, the limit for a row"
        raise EndlessRow(lines, f"a quote opens here and is {when}", "close it, or write it twice")


def _line_end(data: bytes, offset: int) -> int:
    """The offset after the first line end from this one on, or the data's length."""
    end = data.find(b"\n", offset) + 1 or len(data)
    carriage_return = data.find(b"\r", offset, end)
    if carriage_return < 0 or data[carriage_return : carriage_return + 2] == b"\r\n":
        return end
    return carriage_return + 1


@cache
def _cells_pattern(delimiter: str) -> re.Pattern[bytes]:
    """From the start of a cell to the end of its record, by the rules of `Block`."""
    gap = re.escape(delimiter.encode())
    padding = b"[%b]*+" % b" \t".replace(delimiter.encode(), b"")
    cell = rb'(?:%b"(?:[^"]++|"")*+"|(?!%b"))[^%b\r\n]*+' % (padding, padding, gap)
    return re.compile(rb"%b(?:%b%b)*+(?:\r\n?|\n|\Z)" % (cell, gap, cell))

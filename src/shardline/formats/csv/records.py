"""Where records begin and end in delimited text, worked out on whole blocks of bytes.

Only runs of an odd number of quotes change whether we are inside a quoted cell. Such a run flips that state if
it stands at the start of a cell. Anywhere else it leaves us outside, whatever the state was: it either closes
a cell, or is an inch mark in a bare one. So the state at any byte follows from the runs since the last of that
second sort, and needs no scan from the top of the file.
"""

import re
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray

Offsets = NDArray[np.int64]

_QUOTE = ord('"')
_CR = ord("\r")
_LF = ord("\n")
_LINE_END = re.compile(rb"\r\n?|\n")
_LOOK_BACK = 2**16
_PIECE = 2**22
_CACHED_PIECE = 2**18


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
        is_listed = np.zeros(256, bool)
        is_listed[list(characters)] = True
        inside = (offsets >= 0) & (offsets < len(self.data))
        return np.where(inside, is_listed[self._bytes.take(offsets, mode="clip")], is_listed[_LF])

    def _at_edge(self, offsets: Offsets) -> NDArray[np.bool_]:
        return self._among(offsets, self.delimiter.encode() + b"\r\n")

    def _runs(self, characters: bytes) -> tuple[Offsets, Offsets]:
        """The start and end of each run of the characters."""
        present = [self._bytes == character for character in characters if character in self.data]
        if not present:
            return np.empty(0, np.int64), np.empty(0, np.int64)
        offsets = np.flatnonzero(reduce(np.logical_or, present))
        gaps = np.flatnonzero(np.diff(offsets) > 1)
        return offsets[np.append(0, gaps + 1)], offsets[np.append(gaps, -1)] + 1

    @cached_property
    def _odd_runs(self) -> tuple[Offsets, NDArray[np.bool_]]:
        """Each odd run of quotes, and whether it stands at the start of a cell."""
        start, end = self._runs(b'"')
        start = start[(end - start) % 2 == 1]
        before = start - 1
        on_padding = np.flatnonzero(self._among(before, self._padding))
        while len(on_padding):
            before[on_padding] -= 1
            on_padding = on_padding[self._among(before[on_padding], self._padding)]
        return start, self._at_edge(before)

    @cached_property
    def _quoted_after(self) -> NDArray[np.bool_]:
        """Whether we are inside a quoted cell before the first odd run, and after each."""
        _, flips = self._odd_runs
        flips_so_far = np.cumsum(flips)
        flips_at_last_reset = np.maximum.accumulate(np.where(flips, 0, flips_so_far))
        return np.append(False, (flips_so_far - flips_at_last_reset) % 2 == 1)

    def quoted(self, offsets: Offsets) -> NDArray[np.bool_]:
        """Whether each offset, which must not be that of a quote, is inside a quoted cell."""
        runs, _ = self._odd_runs
        return self._quoted_after[np.searchsorted(runs, offsets)]

    def open_quote(self, end: int) -> int | None:
        """The offset of the quote that is open at `end`, if one is."""
        look = _LOOK_BACK
        while self.data.rfind(b'"', 0, end) >= 0:
            start = 0
            if end > look:  # Start after a line end, so that no run is cut in two.
                line_end = _LINE_END.search(self.data, end - look, end)
                start = line_end.end() if line_end else end
            tail = Block(self.data[start:end], self.delimiter)
            runs, flips = tail._odd_runs
            if start == 0 or not flips.all():
                return start + int(runs[-1]) if tail._quoted_after[-1] else None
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
    def line_count(self) -> int:
        """How many `line_ends` there are, which takes a fraction of the time to find them."""
        if _CR in self.data:
            return len(self.line_ends)
        pieces = range(0, len(self.data), _CACHED_PIECE)
        return sum(int(np.count_nonzero(self._bytes[start : start + _CACHED_PIECE] == _LF)) for start in pieces)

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
        has_line_end = self._among(ends - 1, b"\r\n")
        has_two_byte_end = has_line_end & self._among(ends - 2, b"\r")
        lengths = ends - self.bounds[records] - has_line_end - has_two_byte_end
        bare[bare] = lengths == self.cell_counts[records] - 1
        return bare

    def lines(self, records: Offsets) -> Offsets:
        """The line, from 0, on which each of some records starts."""
        return np.searchsorted(self.line_ends, self.bounds[records], side="right")

    def record(self, index: int) -> str:
        return self.data[self.bounds[index] : self.bounds[index + 1]].decode(errors="replace").rstrip("\r\n")

    def only(self, records: NDArray[np.bool_]) -> bytes:
        """The bytes of the chosen records."""
        return self._bytes[np.repeat(records, np.diff(self.bounds))].tobytes()

    def unpadded(self) -> "Block":
        """The block without the spaces around its cells. Those inside quotes are data."""
        start, end = self._runs(self._padding)
        if not len(start):
            return self
        outer = np.flatnonzero(self._at_edge(start - 1) | self._at_edge(end))
        if not len(outer):
            return self
        outer = outer[~self.quoted(start[outer])]
        return self._without(start[outer], end[outer])

    def collapsed(self) -> "Block":
        """The block with one space for each run of spaces and tabs between cells, and none around a row."""
        block = Block(self.data.replace(b"\t", b" "), " ")
        start, end = block._runs(b" ")
        is_between_cells = ~(block._among(start - 1, b"\r\n") | block._among(end, b"\r\n"))
        first_surplus = start + is_between_cells
        has_surplus = ~block.quoted(start) & (first_surplus < end)
        return block._without(first_surplus[has_surplus], end[has_surplus])

    def _without(self, start: Offsets, end: Offsets) -> "Block":
        """The block without some ranges of bytes, which must not touch."""
        if not len(start):
            return self
        steps = np.zeros(len(self.data) + 1, np.int8)
        steps[start] = 1
        steps[end] = -1
        return Block(self._bytes[np.cumsum(steps[:-1], dtype=np.int8) == 0].tobytes(), self.delimiter)

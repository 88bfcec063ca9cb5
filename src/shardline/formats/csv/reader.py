"""Reading a range of a text file's bytes in a given dialect, and with given types.

Beside those of `TextColumns`, a read leaves these observations:

file, is_top  the file's name, and whether the range starts at its first row
start, end    the offsets between which records were read. `end` is absent if the read gave up
last_line     the start of the file's last line that holds anything, if no footer was skipped
footer        the starts of the lines that were
misread       the first `decoding.misread_character`
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO

import numpy as np
import pyarrow as pa

from shardline.formats.csv import endings, parsing
from shardline.formats.csv.blocks import BlockReader, EndlessRow
from shardline.formats.csv.records import Block
from shardline.formats.file_source import FilePart
from shardline.source_files.decoding import is_bytewise, misread_character, open_text
from shardline.tables.layouts import LINE_START, Dialect, filler
from shardline.tables.source import Batch, ReadLog, ReadStopped, Rejection
from shardline.tables.text_columns import TextColumns

_BLOCK = 32 * 2**20
_LOOK_BEHIND = 2**16
_NO_START = -1


@dataclass(frozen=True, kw_only=True)
class ByteRange(FilePart):
    """The records that start at or after `start` and before `end`."""

    dialect: Dialect
    start: int
    end: int | None
    footer_lines: int
    """How many lines to skip at the end of the file, not counting blank ones."""
    footer_is_known: bool = True
    """False while it is only assumed that there are none."""


@dataclass(frozen=True)
class CsvReader:
    columns: TextColumns
    keep_empty_rows: bool

    def read(self, partition: ByteRange, log: ReadLog) -> Iterator[Batch]:
        is_top = partition.start == partition.dialect.start
        log.observations |= {"file": str(partition.file), "is_top": is_top}
        if is_top:
            log.skipped += partition.dialect.skipped_rows
        with open_text(partition.file, partition.dialect.encoding) as stream:
            try:
                blocks = _from_first_record(stream, partition)
            except EndlessRow:
                # The look behind began within quotes, or an earlier partition reports the quote that is left open.
                log.observations["start"] = _NO_START
                return
            log.observations["start"] = blocks.offset
            try:
                yield from self._read_records(blocks, partition, log)
            except EndlessRow as row:
                log.reject(Rejection(log.extent + row.lines, row.reason, "", row.remedy, fatal=True))
        partition.file.check_unchanged()

    def _read_records(self, blocks: BlockReader, partition: ByteRange, log: ReadLog) -> Iterator[Batch]:
        """After too many bad rows, the rest is still looked at: it may show a type under which they are not bad."""
        if partition.end is None:
            pieces = _pieces_to_footer(blocks, partition, log)
        else:
            pieces = blocks.until(partition.end, _BLOCK)
        is_stopped = False
        for data in pieces:
            try:
                yield from self._batches(data, partition, log)
            except ReadStopped:
                is_stopped = True
                if partition.file.compression or not is_bytewise(partition.dialect.encoding):
                    break  # It is one partition whatever the settings, and may be vast.
        log.observations["end"] = blocks.offset
        if is_stopped:
            raise ReadStopped

    def _batches(self, data: bytes, partition: ByteRange, log: ReadLog) -> Iterator[Batch]:
        """The one batch of some whole records, or none if the types cannot read the partition."""
        dialect = partition.dialect
        block = parsing.tidy_block(data, dialect)
        parsed = parsing.parse(block, dialect.names, self.keep_empty_rows)
        top = log.extent
        _count_lines(block, parsed, log)
        misread = misread_character(data, dialect.encoding)
        if misread:
            log.observations.setdefault("misread", misread)

        converted = self.columns.convert(parsed.cells, log)
        if converted is None:
            return
        faults = list(parsing.faults(block, parsed.damaged[: log.limit + 1], len(dialect.names), dialect.encoding))
        for cell in converted.bad_cells:
            faults.append(parsing.Fault(int(parsed.records[cell.row]), cell.reason, cell.remedy, cell.column))
        for fault in sorted(faults, key=lambda fault: fault.record):
            line = top + int(block.lines(np.array([fault.record]))[0])
            remedy = fault.remedy
            if partition.start == dialect.start:
                remedy = dialect.remedy(remedy, dialect.first_row + line)
            log.reject(Rejection(line, fault.reason, block.record(fault.record), remedy, column=fault.column))

        table = pa.table({name: converted.values[name] for name in self.columns.schema.names})
        parsed = replace(parsed, cells=None)  # The batch must not keep the text cells in memory.
        yield Batch(table, lambda: top + block.lines(parsed.records)).filter(converted.good)


def _from_first_record(stream: IO[bytes], partition: ByteRange) -> BlockReader:
    """Take a point some way back to be outside quotes. The first closing quote after it puts that right."""
    top = partition.dialect.start
    offset = max(top, partition.start - _LOOK_BEHIND)
    if offset == top:
        stream.read(top)
    else:
        stream.seek(offset)
    blocks = BlockReader(stream, partition.dialect.delimiter, offset)
    if partition.start > offset:
        blocks.take(partition.start - offset)
    return blocks


def _pieces_to_footer(blocks: BlockReader, partition: ByteRange, log: ReadLog) -> Iterator[bytes]:
    """The rest of the file's records, without its footer."""
    dialect = partition.dialect
    data = blocks.take_with_short_rest(_BLOCK)
    while not blocks.exhausted:
        yield data
        data = blocks.take_with_short_rest(_BLOCK)

    start = endings.start_of_last_lines(data, dialect, partition.footer_lines or 1)
    lines = endings.filled_lines(data[start:], dialect)
    if partition.footer_lines:
        log.skipped += len(lines)
        log.observations["footer"] = [line[:LINE_START] for line in lines]
        data = data[:start]
    elif lines:
        log.observations["last_line"] = lines[0].lstrip(filler(dialect.delimiter))[:LINE_START]
    if data:
        yield data


def _count_lines(block: Block, parsed: parsing.Parsed, log: ReadLog) -> None:
    log.extent += block.line_count
    log.empty += parsed.empty
    accounted = len(parsed.cells) + len(parsed.damaged) + parsed.empty
    # Finding the records' bounds is slow, and needless where each line is a row.
    if block.line_count > accounted or not block.data.endswith(b"\n"):
        log.blank += len(block.bounds) - 1 - accounted

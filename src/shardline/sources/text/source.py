"""Delimited text files. A partition is a range of one file's bytes.

Two things are guessed, so that no partition waits for another, and then checked against what all of them
report: the columns' types, from the first rows, and where each partition's first record starts.
"""

import copy
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import IO, Any

import pyarrow as pa

from shardline.errors import InputError
from shardline.sources.base import Batch, Evidence, ReadLog, Rejection
from shardline.sources.file_source import (
    FilePart,
    FileSource,
    agreed,
    check_named_columns,
    check_same_columns,
    distinct,
    selected,
)
from shardline.sources.inference import TextColumns
from shardline.sources.listing import SourceFile
from shardline.sources.text import notices, parsing
from shardline.sources.text.dialect import WHITESPACE, Dialect, sniff, split_footer
from shardline.sources.text.encoding import could_be_windows, open_text
from shardline.sources.text.records import Block, BlockReader, EndlessRow
from shardline.spec.source import SourceSettings
from shardline.store.artifact import digest
from shardline.store.files import concurrently

_SAMPLE = 2**20
_BLOCK = 32 * 2**20
_LOOK_BEHIND = 2**16


@dataclass(frozen=True, kw_only=True)
class ByteRange(FilePart):
    """The records that start at or after `start` and before `end`."""

    dialect: Dialect
    start: int
    end: int | None


class TextSource(FileSource[ByteRange]):
    unit = "line"
    planning = ("_dialects", "_unsplit")

    def __init__(self, files: Sequence[SourceFile], settings: SourceSettings) -> None:
        sniffed = dict(zip(files, concurrently(lambda file: sniff(file, settings), files), strict=True))
        self._dialects = {
            file: replace(dialect, names=distinct(dialect.names)) for file, dialect in sniffed.items() if dialect
        }
        if not self._dialects:
            raise InputError(f"{files[0]} is empty" + (", like all the other files" if files[1:] else ""))
        super().__init__(list(self._dialects), settings)
        first, dialect = next(iter(self._dialects.items()))
        check_named_columns(settings, dialect.names)
        for file, other in self._dialects.items():
            check_same_columns(file, selected(settings, other.names), first, selected(settings, dialect.names))
        self._unsplit: frozenset[SourceFile] = frozenset()
        self._set_columns(TextColumns.of(self._sample(selected(settings, dialect.names)), settings, dialect.delimiter))
        self.notices = [*notices.of_files(sniffed, settings), *self._columns.notices]

    def detected(self) -> dict[str, Any]:
        layouts = [
            {
                "encoding": dialect.encoding,
                "delimiter": WHITESPACE if dialect.aligned else dialect.delimiter,
                "header": dialect.header,
                "skip_lines": dialect.skipped,
            }
            for dialect in self._dialects.values()
        ]
        return agreed(layouts) | self._columns.detected()

    def partitions(self) -> list[ByteRange]:
        partitions = []
        columns = self._columns.identity
        for file, dialect in self._dialects.items():
            count = 1
            if dialect.seekable and not file.compression and file not in self._unsplit:
                count = max(1, -(-(file.size - dialect.start) // self.settings.partition_size))
            starts = [dialect.start + (file.size - dialect.start) * index // count for index in range(count)]
            identity = [file.fingerprint, digest(asdict(dialect)), columns]
            partitions += [
                ByteRange(
                    origin=str(file),
                    identity=[*identity, start, end],
                    first=dialect.above + 1 if start == dialect.start else None,
                    file=file,
                    dialect=dialect,
                    start=start,
                    end=end,
                )
                for start, end in itertools.zip_longest(starts, starts[1:])
            ]
        return partitions

    def read(self, partition: ByteRange, log: ReadLog) -> Iterator[Batch]:
        with open_text(partition.file, partition.dialect.encoding) as stream:
            try:
                reader = _first_record(stream, partition)
            except EndlessRow:
                log.evidence["start"] = -1  # The guess was wrong, or an earlier partition reports the quote.
                return
            log.evidence["start"] = reader.offset
            try:
                while data := _next_block(reader, partition.end):
                    if reader.exhausted:
                        data, total = split_footer(data, partition.dialect, self.settings.skip_footer)
                        log.evidence |= {"total": total} if total else {}
                    yield from self._batches(data, partition.dialect, log)
            except EndlessRow as row:
                log.reject(Rejection(log.extent + row.lines, row.reason, "", row.remedy, fatal=True))
            log.evidence["end"] = reader.offset
        partition.file.check_unchanged()

    def revised(self, evidence: Sequence[Evidence | None]) -> "TextSource | None":
        trusted = []
        dialects, unsplit = dict(self._dialects), set(self._unsplit)
        end = None
        for partition, found in zip(self.partitions(), evidence, strict=True):
            # Only a partition whose start its neighbour confirms has read real cells.
            confirmed = found and (partition.first is not None or found["start"] == end)
            if found and not confirmed and end is not None:
                unsplit.add(partition.file)
            end = found.get("end") if found and confirmed else None
            if found and confirmed:
                trusted.append(found)
                if "encoding" in found:
                    dialects[partition.file] = replace(partition.dialect, encoding=found["encoding"])
        columns = self._columns.revised(trusted)
        if (columns, dialects, unsplit) == (self._columns, self._dialects, self._unsplit):
            return None
        revision = copy.copy(self)
        revision._dialects, revision._unsplit = dialects, frozenset(unsplit)
        revision._set_columns(columns)
        revision.notices = [
            *self.notices,
            *(f"{file} was read by one worker: its quotes hide where rows start" for file in unsplit - self._unsplit),
            *(f"{file} was read as Windows-1252" for file in dialects if dialects[file] != self._dialects[file]),
        ]
        return revision

    def findings(self, evidence: Sequence[Evidence]) -> list[str]:
        self._columns.check_settled(evidence)
        return [f"skipped the last line: {found['total'][:80]}" for found in evidence if "total" in found][:3]

    def _set_columns(self, columns: TextColumns) -> None:
        self._columns, self.schema, self.unseen = columns, columns.schema, columns.unseen

    def _sample(self, names: Sequence[str]) -> pa.Table:
        """The cells of the first megabyte."""
        tables: list[pa.Table] = []
        left = _SAMPLE
        for file, dialect in itertools.islice(self._dialects.items(), 100):
            with open_text(file, dialect.encoding) as stream:
                stream.read(dialect.start)
                try:
                    reader = BlockReader(stream, dialect.delimiter, dialect.start)
                    data = reader.take(left)
                    data = split_footer(data, dialect, self.settings.skip_footer)[0] if reader.exhausted else data
                except EndlessRow:
                    data = b""  # Reading reports it, with its line.
                tables.append(parsing.parse(_block(data, dialect), dialect.names).cells.select(names))
            if (left := left - len(data)) <= 0:
                break
        return pa.concat_tables(tables)

    def _batches(self, data: bytes, dialect: Dialect, log: ReadLog) -> Iterator[Batch]:
        block = _block(data, dialect)
        parsed = parsing.parse(block, dialect.names)
        top, faults = log.extent, parsed.faults
        log.extent += len(block.line_ends)
        if len(block.line_ends) > len(parsed.cells) + len(faults):
            log.blank += len(block.bounds) - 1 - len(parsed.cells) - len(faults)
        guessed = self.settings.encoding is None and dialect.encoding == "utf-8"
        if faults and guessed and not data.isascii() and could_be_windows(data):
            log.evidence["encoding"] = "cp1252"

        converted = self._columns.convert(parsed.cells, log)
        if converted is None or "encoding" in log.evidence:
            return  # The partition will be read again.
        faults += [parsing.Fault(int(parsed.records[row]), *why) for row, *why in converted.faults]
        for fault in sorted(faults, key=lambda fault: fault.record):
            line = top + int(block.lines[fault.record])
            log.reject(Rejection(line, fault.reason, block.record(fault.record), fault.remedy))
        table = pa.table({name: converted.values[name] for name in self.schema.names})
        parsed = replace(parsed, cells=None)
        yield Batch(table, lambda: top + block.lines[parsed.records]).filter(converted.good)


def _block(data: bytes, dialect: Dialect) -> Block:
    if dialect.seekable and not dialect.encoding.startswith("utf-8") and not data.isascii():
        data = data.decode(dialect.encoding).encode()
    block = Block(data, dialect.delimiter)
    return block.collapsed() if dialect.aligned else block.unpadded()


def _first_record(stream: IO[bytes], partition: ByteRange) -> BlockReader:
    """Guess that a point some way back is outside quotes. The first closing quote after it puts that right."""
    top = partition.dialect.start
    offset = max(top, partition.start - _LOOK_BEHIND)
    if offset == top:
        stream.read(top)
    else:
        stream.seek(offset)
    reader = BlockReader(stream, partition.dialect.delimiter, offset)
    if partition.start > offset:
        reader.take(partition.start - offset)
    return reader


def _next_block(reader: BlockReader, end: int | None) -> bytes:
    size = _BLOCK if end is None else min(_BLOCK, end - reader.offset)
    data = reader.take(size) if size > 0 else b""
    # A footer must not be cut in two.
    return data + reader.take(_BLOCK) if end is None and reader.nearly_exhausted and not reader.exhausted else data

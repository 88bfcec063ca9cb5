"""Delimited text files. A partition is a range of one file's bytes.

Two things are guessed, so that no partition waits for another, and then checked against what all of them
report: the columns' types, from the first rows, and where each partition's first record starts.
"""

import copy
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import IO, Any

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.errors import InputError
from shardline.sources import cells
from shardline.sources.base import Batch, Evidence, Partition, ReadLog, Rejection
from shardline.sources.file_source import FileSource, check_named_columns, check_same_columns
from shardline.sources.listing import SourceFile, concurrently
from shardline.sources.text import parsing
from shardline.sources.text.dialect import Dialect, could_be_windows, open_text, sniff
from shardline.sources.text.records import Block, BlockReader, UnclosedQuote
from shardline.spec.source import SourceSettings
from shardline.store.artifact import digest

_SAMPLE = 2**20
_BLOCK = 32 * 2**20
_LOOK_BEHIND = 2**16
_UNNAMED = "unnamed_"


@dataclass(frozen=True, kw_only=True)
class ByteRange(Partition):
    """The records that start at or after `start` and before `end`."""

    file: SourceFile
    dialect: Dialect
    start: int
    end: int | None


class TextSource(FileSource[ByteRange]):
    unit = "line"

    def __init__(self, files: Sequence[SourceFile], settings: SourceSettings) -> None:
        sniffed = dict(zip(files, concurrently(lambda file: sniff(file, settings), files), strict=True))
        self._dialects = {
            file: replace(dialect, names=_distinct(dialect.names)) for file, dialect in sniffed.items() if dialect
        }
        if not self._dialects:
            raise InputError(f"{files[0]} is empty" + (", like all the other files" if files[1:] else ""))
        super().__init__(list(self._dialects), settings)
        first, dialect = next(iter(self._dialects.items()))
        for file, other in self._dialects.items():
            check_same_columns(file, other.names, first, dialect.names)
        check_named_columns(settings, dialect.names)
        self._unsplit: frozenset[SourceFile] = frozenset()
        sample = self._sample()
        self._set_columns([cells.infer(name, arrays.whole(sample[name]), settings) for name in dialect.names])
        self._codes = [
            column.name
            for column in self._columns
            if column.literal and "NA" in sample[column.name].unique().to_pylist()
        ]
        self.notices = list(self._notices(sniffed))

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_dialects": {}}

    def detected(self) -> dict[str, Any]:
        found: dict[str, Any] = {"literal": self._codes} if self._codes else {}
        names = {"encoding": "encoding", "delimiter": "delimiter", "header": "header", "skip_lines": "skipped"}
        for setting, name in names.items():
            if len(values := {getattr(dialect, name) for dialect in self._dialects.values()}) == 1:
                found[setting] = values.pop()
        return found

    def partitions(self) -> list[ByteRange]:
        partitions = []
        columns = digest([asdict(column) for column in self._columns])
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
                    first=dialect.first_line if start == dialect.start else None,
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
            except UnclosedQuote:
                log.evidence["start"] = -1  # The guess was wrong, or an earlier partition reports the quote.
                return
            log.evidence["start"] = reader.offset
            try:
                while data := _next_block(reader, partition.end):
                    yield from self._batches(data, partition.dialect, log)
            except UnclosedQuote as quote:
                reason, remedy = "a quote opens here and is never closed", "close it, or write it twice"
                log.reject(Rejection(log.extent + quote.lines, reason, "", remedy, fatal=True))
            log.evidence["end"] = reader.offset
        partition.file.check_unchanged()

    def revised(self, evidence: Sequence[Evidence | None]) -> "TextSource | None":
        columns = {column.name: column for column in self._columns}
        dialects, unsplit = dict(self._dialects), set(self._unsplit)
        end = None
        for partition, found in zip(self.partitions(), evidence, strict=True):
            # Only a partition whose start its neighbour confirms has read real cells.
            confirmed = found and (partition.first is not None or found["start"] == end)
            if found and not confirmed and end is not None:
                unsplit.add(partition.file)
            end = found.get("end") if found and confirmed else None
            if found and confirmed:
                for name, kind in found.get("kinds", {}).items():
                    columns[name] = columns[name].widened([kind])
                if "encoding" in found:
                    dialects[partition.file] = replace(partition.dialect, encoding=found["encoding"])
        if (list(columns.values()), dialects, unsplit) == (self._columns, self._dialects, self._unsplit):
            return None
        revision = copy.copy(self)
        revision.files, revision._dialects, revision._unsplit = self.files, dialects, frozenset(unsplit)
        revision._set_columns(list(columns.values()))
        revision.notices = [
            *self.notices,
            *(f"{file} was read by one worker: its quotes hide where rows start" for file in unsplit - self._unsplit),
            *(f"{file} was read as Windows-1252" for file in dialects if dialects[file] != self._dialects[file]),
        ]
        return revision

    def _set_columns(self, columns: list[cells.Column]) -> None:
        self._columns = columns
        real = [column for column in columns if column.kind != "empty" or not column.name.startswith(_UNNAMED)]
        self.schema = pa.schema((column.name, column.type) for column in real)
        self.unseen = [column.name for column in real if column.kind == "empty"]

    def _sample(self) -> pa.Table:
        """The cells of the first megabyte."""
        tables: list[pa.Table] = []
        left = _SAMPLE
        for file, dialect in itertools.islice(self._dialects.items(), 100):
            with open_text(file, dialect.encoding) as stream:
                stream.read(dialect.start)
                try:
                    data = BlockReader(stream, dialect.delimiter, dialect.start).take(left)
                except UnclosedQuote:
                    data = b""  # Reading reports it, with its line.
            table = parsing.parse(_block(data, dialect), dialect.names).cells
            tables.append(table.select(tables[0].column_names) if tables else table)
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

        values, good = {}, np.ones(len(parsed.cells), bool)
        for column in self._columns:
            text = arrays.whole(parsed.cells[column.name])
            typed = cells.convert(text, column)
            values[column.name] = typed.values
            if typed.wider:
                kinds = log.evidence.setdefault("kinds", {})
                kinds[column.name] = cells.join(kinds.get(column.name, "empty"), typed.wider)
            elif typed.bad is not None:
                for row in np.flatnonzero(typed.bad & good)[: log.limit + 1]:
                    faults.append(parsing.Fault(int(parsed.records[row]), *column.complaint(text[row])))
                good &= ~typed.bad
        if log.evidence.keys() & {"kinds", "encoding"}:
            return  # The partition will be read again. Going on only gathers the rest of the evidence.
        for fault in sorted(faults, key=lambda fault: fault.record):
            line = top + int(block.lines[fault.record])
            log.reject(Rejection(line, fault.reason, block.record(fault.record), fault.remedy))
        table = pa.table({name: values[name] for name in self.schema.names})
        parsed = replace(parsed, cells=None)
        yield Batch(table, lambda: top + block.lines[parsed.records]).filter(good)

    def _notices(self, sniffed: dict[SourceFile, Dialect | None]) -> Iterator[str]:
        notices: dict[str, list[SourceFile]] = {}
        for file, dialect in sniffed.items():
            for notice in self._peculiarities(dialect) if dialect else ["is empty"]:
                notices.setdefault(notice, []).append(file)
        for notice, files in notices.items():
            yield f"{files[0]}{f' (and {len(files) - 1} more)' if files[1:] else ''} {notice}"

    def _peculiarities(self, dialect: Dialect) -> Iterator[str]:
        settings = self.settings
        if dialect.skipped and settings.skip_lines is None:
            yield f"has {dialect.skipped} line{'s' * (dialect.skipped > 1)} above its table, skipped"
        if not dialect.header and settings.header is None and not settings.columns:
            yield "has no header; name its columns in `source.columns`, or set `source.header: true`"
        if dialect.encoding == "cp1252" and settings.encoding is None:
            yield "was read as Windows-1252"
        if repeated := sorted({name for name in dialect.names if name and dialect.names.count(name) > 1}):
            yield f"repeats the name {repeated[0]!r}; later columns of one name end in _2, _3, ..."


def _distinct(names: Sequence[str]) -> tuple[str, ...]:
    taken: dict[str, None] = {}
    for place, written in enumerate(names, 1):
        name = written or f"{_UNNAMED}{place}"
        numbered = (other for n in itertools.count(2) if (other := f"{name}_{n}") not in names)
        taken[next(other for other in itertools.chain([name], numbered) if other not in taken)] = None
    return tuple(taken)


def _block(data: bytes, dialect: Dialect) -> Block:
    if dialect.seekable and not dialect.encoding.startswith("utf-8") and not data.isascii():
        data = data.decode(dialect.encoding).encode()
    return Block(data, dialect.delimiter).unpadded()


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
    return reader.take(size) if size > 0 else b""

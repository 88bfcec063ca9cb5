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
from shardline.errors import InputError, SettingError
from shardline.sources import cells
from shardline.sources.base import Batch, Evidence, Partition, ReadLog, Rejection
from shardline.sources.file_source import FileSource, check_named_columns, check_same_columns
from shardline.sources.listing import SourceFile, concurrently
from shardline.sources.text import notices, parsing
from shardline.sources.text.dialect import Dialect, could_be_windows, open_text, sniff, total_row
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
        self._set_columns(cells.infer(sample, settings, dialect.delimiter))
        self._codes = [
            column.name
            for column in self._columns
            if column.literal and "NA" in sample[column.name].unique().to_pylist()
        ]
        self.notices = [*notices.of_files(sniffed, settings), *notices.of_columns(self._columns, sample)]

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_dialects": {}}

    def detected(self) -> dict[str, Any]:
        found: dict[str, Any] = {"literal": self._codes} if self._codes else {}
        for setting, kinds in (("decimal", ("float",)), ("day_first", ("date", "timestamp"))):
            values = {getattr(column, setting) for column in self._columns if column.kind in kinds}
            if len(values) == 1 and (value := values.pop()) not in (".", None):
                found[setting] = value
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
                    if reader.exhausted and (total := total_row(data, partition.dialect)):
                        data, log.evidence["total"] = data[: total.start()], total[0].decode(errors="replace").strip()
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
                for name, order in found.get("orders", {}).items():
                    if columns[name].day_first is None and order != "unsettled":
                        columns[name] = replace(columns[name], day_first=order == "day")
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

    def findings(self, evidence: Sequence[Evidence]) -> list[str]:
        for name in (name for found in evidence for name in found.get("orders", ())):
            problem = f"no date in column {name!r} shows whether the day or the month comes first; set true or false"
            raise SettingError(("source", "day_first"), problem)
        return [f"skipped the last row, a total: {found['total'][:80]}" for found in evidence if "total" in found][:3]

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
                    reader = BlockReader(stream, dialect.delimiter, dialect.start)
                    data = reader.take(left)
                    data = data[: total.start()] if reader.exhausted and (total := total_row(data, dialect)) else data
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
            if typed.order:
                orders = log.evidence.setdefault("orders", {})
                orders[column.name] = min(orders.get(column.name, "unsettled"), typed.order)
            elif typed.wider:
                kinds = log.evidence.setdefault("kinds", {})
                kinds[column.name] = cells.join(kinds.get(column.name, "empty"), typed.wider)
            elif typed.bad is not None:
                for row in np.flatnonzero(typed.bad & good)[: log.limit + 1]:
                    faults.append(parsing.Fault(int(parsed.records[row]), *column.complaint(text[row])))
                good &= ~typed.bad
        if log.evidence.keys() & {"kinds", "encoding", "orders"}:
            return  # The partition will be read again. Going on only gathers the rest of the evidence.
        for fault in sorted(faults, key=lambda fault: fault.record):
            line = top + int(block.lines[fault.record])
            log.reject(Rejection(line, fault.reason, block.record(fault.record), fault.remedy))
        table = pa.table({name: values[name] for name in self.schema.names})
        parsed = replace(parsed, cells=None)
        yield Batch(table, lambda: top + block.lines[parsed.records]).filter(good)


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

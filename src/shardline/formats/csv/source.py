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

from shardline.errors import InputError, NoRowsError
from shardline.formats.csv import footer, notices, parsing
from shardline.formats.csv.delimiter import WHITESPACE
from shardline.formats.csv.dialect import Dialect, sniff
from shardline.formats.csv.encoding import mojibake_in, open_text
from shardline.formats.csv.records import BlockReader, EndlessRow
from shardline.formats.file_source import (
    FilePart,
    FileSource,
    agreed,
    check_named_columns,
    check_same_columns,
    selected,
)
from shardline.formats.inference import TextColumns
from shardline.source_files.listing import SourceFile
from shardline.spec.source import SourceSettings
from shardline.store.artifact import digest
from shardline.store.files import concurrently
from shardline.tables.source import Batch, Evidence, ReadLog, ReadStopped, Rejection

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
    has_text_cells = True
    planning = ("_dialects", "_last_starts")

    def __init__(self, files: Sequence[SourceFile], settings: SourceSettings) -> None:
        sniffed = dict(zip(files, concurrently(lambda file: sniff(file, settings), files), strict=True))
        self._dialects = {file: dialect for file, dialect in sniffed.items() if dialect}
        if not self._dialects:
            raise NoRowsError(f"{files[0]} is empty" + (", like all the other files" if files[1:] else ""))
        super().__init__(list(self._dialects), settings)
        first, dialect = next(iter(self._dialects.items()))
        check_named_columns(settings, dialect.names)
        for file, other in self._dialects.items():
            check_same_columns(file, selected(settings, other.names), first, selected(settings, dialect.names))
        large = [file for file in self._dialects if self._can_split(file) and file.size > settings.partition_size]
        footers = concurrently(lambda file: footer.earliest_start(file, self._dialects[file], settings), large)
        # For each file that is split, the offset after which no partition may start.
        self._last_starts = dict(zip(large, footers, strict=True))
        self._set_columns(TextColumns.of(self._sample(selected(settings, dialect.names)), settings, dialect.delimiter))
        remarks = [
            (file, remark)
            for file, dialect in sniffed.items()
            for remark in (dialect.remarks if dialect else ["is empty"])
        ]
        self.notices = [*notices.of_files(remarks), *self._columns.notices]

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
            starts = self._starts(file, dialect)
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
        if partition.first is not None:
            log.skipped += partition.dialect.skipped_rows
        with open_text(partition.file, partition.dialect.encoding) as stream:
            try:
                reader = _first_record(stream, partition)
            except EndlessRow:
                log.evidence["start"] = -1  # The guess was wrong, or an earlier partition reports the quote.
                return
            log.evidence["start"] = reader.offset
            try:
                yield from self._read_records(reader, partition, log)
            except EndlessRow as row:
                log.reject(Rejection(log.extent + row.lines, row.reason, "", row.remedy, fatal=True))
        partition.file.check_unchanged()

    def revised(self, evidence: Sequence[Evidence | None]) -> "TextSource | None":
        trusted = []
        tangled: dict[SourceFile, None] = {}
        end = None
        for partition, report in zip(self.partitions(), evidence, strict=True):
            # Only a partition whose start its neighbour confirms has read real cells.
            if report and (partition.first is not None or report["start"] == end):
                trusted.append(report)
                end = report.get("end")
                continue
            if report and end is not None:
                tangled[partition.file] = None
            end = None
        # Types wait until all rows have been told apart, since the first of them to show a date's order counts.
        columns = self._columns if tangled else self._columns.revised(trusted)
        if columns == self._columns and not tangled:
            return None
        revision = copy.copy(self)
        revision._last_starts = {file: start for file, start in self._last_starts.items() if file not in tangled}
        revision._set_columns(columns)
        revision.notices = [
            *self.notices,
            *(f"{file} was read by one worker: its quotes hide where rows start" for file in tangled),
        ]
        return revision

    def findings(self, evidence: Sequence[Evidence]) -> list[str]:
        remarks: dict[tuple[str, str], str] = {}
        for report in evidence:
            for topic, remark in report.get("remarks", {}).items():
                remarks.setdefault((report["file"], topic), remark)
        of_files = notices.of_files((file, remark) for (file, _), remark in sorted(remarks.items()))
        return [*of_files, *self._columns.findings(evidence)]

    def _set_columns(self, columns: TextColumns) -> None:
        self._columns = columns
        self.schema = columns.schema
        self.unseen = columns.unseen

    def _can_split(self, file: SourceFile) -> bool:
        return self._dialects[file].seekable and not file.compression

    def _starts(self, file: SourceFile, dialect: Dialect) -> list[int]:
        size = file.size - dialect.start
        count = -(-size // self.settings.partition_size) if file in self._last_starts else 1
        later = (dialect.start + size * index // count for index in range(1, count))
        return [dialect.start, *(start for start in later if start <= self._last_starts[file])]

    def _sample(self, names: Sequence[str]) -> pa.Table:
        """The cells of the first megabyte."""
        tables: list[pa.Table] = []
        left = _SAMPLE
        for file, dialect in itertools.islice(self._dialects.items(), 100):
            with open_text(file, dialect.encoding) as stream:
                stream.read(dialect.start)
                reader = BlockReader(stream, dialect.delimiter, dialect.start)
                try:
                    data = _with_short_rest(reader, reader.take(left))
                except EndlessRow as row:
                    line = dialect.above + row.lines + 1
                    raise InputError(f"{file}, line {line}: {row.reason}; {row.remedy}") from None
                if reader.exhausted:
                    data = data[: footer.find_footer(file, dialect, self.settings, data, dialect.start).start]
            tables.append(parsing.parse(dialect.block(data), dialect.names).cells.select(names))
            left -= len(data)
            if left <= 0:
                break
        return pa.concat_tables(tables)

    def _read_records(self, reader: BlockReader, partition: ByteRange, log: ReadLog) -> Iterator[Batch]:
        """After too many bad rows, the rest is still looked at: it may show a type under which they are not bad."""
        is_stopped = False
        for data in self._blocks(reader, partition, log):
            try:
                yield from self._batches(data, partition, log)
            except ReadStopped:
                is_stopped = True
                if partition.file.compression or not partition.dialect.seekable:
                    break  # It is one partition whatever the settings, and may be vast.
        log.evidence["end"] = reader.offset
        if is_stopped:
            raise ReadStopped

    def _blocks(self, reader: BlockReader, partition: ByteRange, log: ReadLog) -> Iterator[bytes]:
        """The partition's records, without the file's footer."""
        if partition.end is not None:
            while reader.offset < partition.end:
                data = reader.take(min(_BLOCK, partition.end - reader.offset))
                if not data:
                    return
                yield data
            return
        while True:
            offset = reader.offset
            data = _with_short_rest(reader, reader.take(_BLOCK))
            if reader.exhausted:
                break
            yield data
        below = footer.find_footer(partition.file, partition.dialect, self.settings, data, offset)
        log.skipped += below.rows
        for remark in below.remarks:
            _remark(log, partition.file, "footer", remark)
        if below.start:
            yield data[: below.start]

    def _batches(self, data: bytes, partition: ByteRange, log: ReadLog) -> Iterator[Batch]:
        dialect = partition.dialect
        block = dialect.block(data)
        parsed = parsing.parse(block, dialect.names, self.settings.keep_empty_rows)
        top = log.extent
        log.extent += len(block.line_ends)
        log.empty += parsed.empty
        accounted = len(parsed.cells) + len(parsed.damaged) + parsed.empty
        if len(block.line_ends) > accounted or not block.data.endswith(b"\n"):
            log.blank += len(block.bounds) - 1 - accounted
        mojibake = mojibake_in(data, dialect.encoding)
        if mojibake:
            _remark(log, partition.file, "encoding", mojibake)

        converted = self._columns.convert(parsed.cells, log)
        if converted is None:
            return  # The partition will be read again.
        faults = [
            *parsing.faults(block, parsed.damaged[: log.limit + 1], len(dialect.names), dialect.encoding),
            *(parsing.Fault(int(parsed.records[row]), *why) for row, *why in converted.faults),
        ]
        for fault in sorted(faults, key=lambda fault: fault.record):
            line = top + int(block.lines(np.array([fault.record]))[0])
            remedy = fault.remedy if partition.first is None else dialect.remedy(fault.remedy, dialect.above + line)
            log.reject(Rejection(line, fault.reason, block.record(fault.record), remedy))
        table = pa.table({name: converted.values[name] for name in self.schema.names})
        parsed = replace(parsed, cells=None)
        yield Batch(table, lambda: top + block.lines(parsed.records)).filter(converted.good)


def _remark(log: ReadLog, file: SourceFile, topic: str, remark: str) -> None:
    """Keep the partition's first remark on a topic, for `findings`."""
    log.evidence["file"] = str(file)
    log.evidence.setdefault("remarks", {}).setdefault(topic, remark)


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


def _with_short_rest(reader: BlockReader, data: bytes) -> bytes:
    """The block, and the rest of the file if that is short. A footer must not be cut in two."""
    return data + reader.take(_BLOCK) if reader.nearly_exhausted else data

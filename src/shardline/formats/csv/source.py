"""Delimited text files as a source. A partition is a range of one file's bytes."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import lru_cache

from shardline.detection.text_files import TextDetection, TextFile
from shardline.formats.csv import joining
from shardline.formats.csv.reader import ByteRange, CsvReader
from shardline.formats.csv.sampler import CsvSampler
from shardline.formats.detected_files import DetectedFiles
from shardline.formats.joining import join_lines
from shardline.source_files.file import SourceFile
from shardline.spec.source import SourceSettings
from shardline.spec.text import GridSettings
from shardline.store.artifact import digest
from shardline.tables.layouts import Dialect
from shardline.tables.source import Batch, Joined, ReadLog


def open_csv(files: Sequence[SourceFile], settings: SourceSettings) -> "CsvSource":
    return CsvSource(TextDetection.detect(files, settings, CsvSampler()))


class CsvSource(DetectedFiles[TextDetection, ByteRange]):
    unit = "line"
    has_text_cells = True

    def __init__(self, detection: TextDetection) -> None:
        super().__init__(detection)
        columns = detection.types.text_columns
        self._reader = CsvReader(columns, detection.given.part(GridSettings).keep_empty_rows)
        self.schema = columns.schema
        self.unseen = columns.unseen

    def under(self, detection: TextDetection) -> "CsvSource":
        return CsvSource(detection)

    def partitions(self) -> list[ByteRange]:
        return [part for text_file in self.detection.text_files.values() for part in self._ranges(text_file)]

    def read(self, partition: ByteRange, log: ReadLog) -> Iterator[Batch]:
        return self._reader.read(partition, log)

    def joined(self, partitions: Sequence[ByteRange], limit: int) -> Iterator[Joined]:
        return join_lines(partitions, joining.piece_of, joining.range_over)

    def _ranges(self, text_file: TextFile) -> Iterator[ByteRange]:
        file = text_file.file
        dialect = text_file.dialect
        identity = [file.fingerprint, _digest_of(dialect), self._reader.columns.identity]
        starts = self._starts(text_file)
        for start, end in itertools.zip_longest(starts, starts[1:]):
            footer_lines = text_file.footer_lines if end is None else 0
            yield ByteRange(
                origin=str(file),
                identity=[*identity, start, end, footer_lines],
                first=dialect.first_row + 1 if start == dialect.start else None,
                file=file,
                dialect=dialect,
                start=start,
                end=end,
                footer_lines=footer_lines,
                footer_is_known=text_file.footer is not None,
            )

    def _starts(self, text_file: TextFile) -> list[int]:
        """The offsets that cut the file's rows into even parts."""
        top = text_file.dialect.start
        if text_file.last_start is None:
            return [top]
        size = text_file.file.size - top
        count = math.ceil(size / self.detection.given.partition_size)
        later = (top + size * index // count for index in range(1, count))
        return [top, *(start for start in later if start <= text_file.last_start)]


@lru_cache(maxsize=8)
def _digest_of(dialect: Dialect) -> str:
    """Most of a source's files have the same."""
    return digest(asdict(dialect))

"""JSON or XML files as a source, given the format's parser."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from shardline.detection.documents import SAMPLE_RECORDS, DocumentDetection
from shardline.errors import InputError
from shardline.formats.detected_files import DetectedFiles
from shardline.formats.documents.parser import RecordParser
from shardline.formats.documents.reader import DocumentReader
from shardline.formats.file_source import Span
from shardline.source_files.file import SourceFile
from shardline.store.artifact import digest
from shardline.tables.source import Batch, Joined, ReadLog, ReadStopped

SAMPLE = 2**20
_SAMPLE_FILES = 100


class DocumentSource(DetectedFiles[DocumentDetection, Span]):
    def __init__(self, parser: RecordParser, detection: DocumentDetection) -> None:
        super().__init__(detection)
        self._parser = parser
        self._reader = DocumentReader(parser, detection.layout, detection.given)
        self.unit = parser.unit
        self.schema = self._reader.schema
        self.unseen = self._reader.unseen

    def under(self, detection: DocumentDetection) -> "DocumentSource":
        return DocumentSource(self._parser, detection)

    def partitions(self) -> list[Span]:
        layout = self.detection.layout
        settings = digest([self.unit, repr(layout.shape), layout.text_columns.identity, self.detected()])
        return [span for file in self.detection.files for span in Span.cut(file, self._starts(file), settings)]

    def read(self, partition: Span, log: ReadLog) -> Iterator[Batch]:
        return self._reader.read(partition, log)

    def joined(self, partitions: Sequence[Span], limit: int) -> Iterator[Joined]:
        return self._parser.joined(partitions)

    def _starts(self, file: SourceFile) -> list[int]:
        if not self._parser.can_split(file):
            return [0]
        count = max(1, math.ceil(file.size / self.detection.given.partition_size))
        return [file.size * index // count for index in range(count)]


def first_records(parser: RecordParser, files: Sequence[SourceFile]) -> list[dict[str, Any]]:
    """The sample from which detection guesses the records' shape."""
    sample: list[dict[str, Any]] = []
    for file in files[:_SAMPLE_FILES]:
        log = ReadLog(limit=SAMPLE_RECORDS)
        sample += _first_block(parser, file, log)
        for rejection in log.rejections:
            if rejection.fatal or not sample:
                where = f"{file}, {parser.unit} {rejection.position + 1}"
                raise InputError(f"{where}: {rejection.reason}; {rejection.remedy}")
        if len(sample) >= SAMPLE_RECORDS or (sample and file.size >= SAMPLE):
            break
    return sample


def _first_block(parser: RecordParser, file: SourceFile, log: ReadLog) -> list[dict[str, Any]]:
    whole_file = Span(origin=str(file), identity=None, file=file)
    with suppress(ReadStopped):
        for records in parser.records(whole_file, SAMPLE, log):
            if records.objects:
                return records.objects
    return []

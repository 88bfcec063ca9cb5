"""TFRecord files as a source. A file is one partition."""

from collections.abc import Iterator, Sequence

from shardline.detection.tf_examples import ExampleDetection
from shardline.formats.detected_files import DetectedFiles
from shardline.formats.file_source import FilePart
from shardline.formats.tfrecord.reader import ExampleReader, feature_blocks
from shardline.source_files.file import SourceFile
from shardline.spec.source import SourceSettings
from shardline.store.artifact import digest
from shardline.tables.feature_forms import Form
from shardline.tables.source import Batch, ReadLog

_SAMPLE = 2**20


def open_tfrecords(files: Sequence[SourceFile], settings: SourceSettings) -> "TFRecordSource":
    return TFRecordSource(ExampleDetection.detect(files, settings, _first_forms(files)))


def _first_forms(files: Sequence[SourceFile]) -> dict[str, Form]:
    """The forms in the first block of records that has any feature."""
    for file in files:
        for features, _ in feature_blocks(file, _SAMPLE):
            if features:
                return {name: feature.form for name, feature in features.items()}
    return {}


class TFRecordSource(DetectedFiles[ExampleDetection, FilePart]):
    unit = "record"

    def __init__(self, detection: ExampleDetection) -> None:
        super().__init__(detection)
        self._reader = ExampleReader(detection.forms, detection.absent, detection.given)
        self.schema = self._reader.schema
        self.unseen = self._reader.unseen

    def under(self, detection: ExampleDetection) -> "TFRecordSource":
        return TFRecordSource(detection)

    def partitions(self) -> list[FilePart]:
        forms = digest(self.detection.forms)
        files = self.detection.files
        return [FilePart(origin=str(file), identity=[file.fingerprint, forms], file=file) for file in files]

    def read(self, partition: FilePart, log: ReadLog) -> Iterator[Batch]:
        return self._reader.read(partition.file, log)

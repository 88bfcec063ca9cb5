"""TFRecord files of tf.Example or tf.SequenceExample, read and written without TensorFlow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from shardline.formats.base import FileFormat
from shardline.formats.rows import Rows
from shardline.spec.source import SourceSettings

if TYPE_CHECKING:
    from shardline.source_files.file import SourceFile
    from shardline.store.files import Writer
    from shardline.tables.source import Source


class TFRecord(FileFormat):
    name = "tfrecord"
    priority = 10
    extensions = ("tfrecord", "tfrecords")

    def recognises(self, file: SourceFile) -> bool:
        from shardline.compute.tfrecord.framing import is_tfrecord

        return is_tfrecord(file.head)

    def open(self, files: Sequence[SourceFile], settings: SourceSettings) -> Source[Any]:
        from shardline.formats.tfrecord.source import open_tfrecords

        return open_tfrecords(files, settings)

    def write(self, sink: Writer, rows: Rows) -> None:
        from shardline.formats.tfrecord.writer import write_tfrecord

        write_tfrecord(sink, rows)

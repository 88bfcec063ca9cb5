"""Reading records of a given shape as rows.

Beside those of `TextColumns`, a read leaves these observations if some records do not fit the shape:

shape     one that holds them too
examples  the first values, as text, of the columns for which the given shape has none
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.formats.documents.parser import RecordParser
from shardline.formats.file_source import Span
from shardline.source_files.file import SourceFile
from shardline.spec.source import SourceSettings
from shardline.tables import limits, shapes
from shardline.tables.conforming import Conformer
from shardline.tables.layouts import RecordLayout
from shardline.tables.row_text import row_text
from shardline.tables.source import Batch, Positions, ReadLog, ReadStopped, Rejection

BLOCK = 8 * 2**20


class DocumentReader:
    def __init__(self, parser: RecordParser, layout: RecordLayout, settings: SourceSettings) -> None:
        self._parser = parser
        self._layout = layout
        self._shapes = shapes.columns(layout.shape)
        types = {name: shapes.arrow_type(self._shapes.get(name, "null")) for name in layout.names}
        types |= {column.name: column.type for column in layout.text_columns.columns}
        self._conformer = Conformer.within(pa.schema(types), settings)
        self.schema = self._conformer.schema
        self.unseen = [*self._conformer.unseen, *layout.text_columns.unseen]

    def read(self, partition: Span, log: ReadLog) -> Iterator[Batch]:
        shape = self._layout.shape
        is_stopped = False
        for records in self._parser.records(partition, BLOCK, log, shape):
            objects = records.objects
            if isinstance(objects, list):
                self._observe_shape(objects, partition.file, log)
            if "shape" in log.observations or not len(objects):
                continue  # The rest is parsed only for what else it shows.
            if isinstance(objects, list):
                objects = shapes.build(objects, shape)
            try:
                yield from self._batches(objects, np.asarray(records.positions), log)
            except ReadStopped:
                is_stopped = True  # The rest may show a type under which these rows are not bad.
                if not self._parser.can_split(partition.file):
                    break  # It is one partition whatever the settings, and may be vast.
        if is_stopped:
            raise ReadStopped
        partition.file.check_unchanged()

    def _observe_shape(self, objects: list[dict[str, Any]], file: SourceFile, log: ReadLog) -> None:
        shape = shapes.join(log.observations.get("shape", self._layout.shape), shapes.shape_of(objects, file))
        if shape == self._layout.shape:
            return
        limits.check_columns(file, len(shapes.columns(shape)))
        log.observations["shape"] = shape
        examples = log.observations.setdefault("examples", {})
        count = self._layout.example_count
        for name, texts in shapes.first_texts(objects, shape, count).items():
            if self._shapes.get(name, "null") == "null":
                examples[name] = [*examples.get(name, ()), *texts][:count]

    def _batches(self, objects: pa.StructArray, positions: Positions, log: ReadLog) -> Iterator[Batch]:
        """The one batch of the objects, or none if the types cannot read the partition."""
        names = self._layout.names
        present = dict(zip(self._shapes, shapes.flattened(objects), strict=True))
        nothing = pa.nulls(len(objects))
        table = pa.table({name: present.get(name, nothing) for name in names})
        converted = self._layout.text_columns.convert(table, log)
        if converted is None:
            return
        for cell in converted.bad_cells:
            content = row_text(table, cell.row)
            log.reject(Rejection(int(positions[cell.row]), cell.reason, content, cell.remedy, column=cell.column))
        typed = pa.table({name: converted.values.get(name, table[name]) for name in names})
        yield self._conformer.conform(Batch(typed, lambda: positions).filter(converted.good), log)

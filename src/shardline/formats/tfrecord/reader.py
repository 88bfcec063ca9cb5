"""Reading a TFRecord file whose features have given forms.

If some records do not fit them, a read leaves the observation `forms`: forms that hold those records too.
"""

from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa

from shardline.formats.tfrecord.examples import Feature, features_of
from shardline.formats.tfrecord.records import RecordReader
from shardline.source_files.damage import blaming
from shardline.source_files.file import SourceFile
from shardline.spec.source import SourceSettings
from shardline.tables import feature_forms
from shardline.tables.column_names import selected
from shardline.tables.conforming import Conformer
from shardline.tables.feature_forms import Form
from shardline.tables.source import Batch, ReadLog

_BLOCK = 8 * 2**20


class ExampleReader:
    """`absent` are columns to give though no record has them."""

    def __init__(self, forms: Mapping[str, Form], absent: Sequence[str], settings: SourceSettings) -> None:
        self._forms = forms
        self._columns = {**forms, **dict.fromkeys(absent, Form())}
        self._settings = settings
        native = pa.schema({name: form.type for name, form in self._columns.items()})
        self._conformer = Conformer.within(native, settings)
        self.schema = self._conformer.schema
        self.unseen = self._conformer.unseen

    def read(self, file: SourceFile, log: ReadLog) -> Iterator[Batch]:
        forms = self._forms
        for features, count in feature_blocks(file, _BLOCK):
            seen = {name: features[name].form for name in selected(self._settings, list(features))}
            forms = feature_forms.joined(forms, seen, file)
            if forms != self._forms:
                log.observations["forms"] = forms
                continue  # The rest is parsed only for what else it shows.
            columns = {
                name: features[name].column(form) if name in features else pa.nulls(count, form.type)
                for name, form in self._columns.items()
            }
            batch = Batch.counted(pa.table(columns), log.extent)
            log.extent += count
            yield self._conformer.conform(batch, log)
        file.check_unchanged()


def feature_blocks(file: SourceFile, size: int) -> Iterator[tuple[dict[str, Feature], int]]:
    """The features of about `size` bytes of records at a time, and the number of those records."""
    with file.open() as stream, blaming(file, "TFRecord", ValueError):
        reader = RecordReader(stream)
        records = reader.take(size)
        while records:
            yield features_of(records), len(records)
            records = reader.take(size)

"""TFRecord files, each one partition. Their features are guessed from the first records and revised by all."""

import copy
from collections.abc import Iterator, Sequence

import pyarrow as pa

from shardline.errors import InputError
from shardline.formats.file_source import (
    FilePart,
    FileSource,
    absence_notices,
    absent_columns,
    blaming,
    check_named_columns,
    selected,
)
from shardline.formats.tfrecord.examples import Feature, Form, features_of
from shardline.formats.tfrecord.records import RecordReader
from shardline.source_files.listing import SourceFile
from shardline.spec.source import SourceSettings
from shardline.store.artifact import digest
from shardline.tables import limits
from shardline.tables.source import Batch, Evidence, ReadLog
from shardline.tables.typed import Conformer

_SAMPLE, _BLOCK = 2**20, 8 * 2**20
_Forms = dict[str, Form]


class TFRecordSource(FileSource[FilePart]):
    unit = "record"

    def __init__(self, files: Sequence[SourceFile], settings: SourceSettings) -> None:
        super().__init__(files, settings)
        sample = next((found for file in files for found, _ in _batches(file, _SAMPLE) if found), {})
        if not sample:
            raise InputError(f"{files[0]} has no features")
        check_named_columns(settings, [*sample, *absent_columns(settings, sample)])
        self._settle({name: sample[name].form for name in selected(settings, sorted(sample))})

    def partitions(self) -> list[FilePart]:
        guess = digest(self._forms)
        return [FilePart(origin=str(file), identity=[file.fingerprint, guess], file=file) for file in self.files]

    def read(self, partition: FilePart, log: ReadLog) -> Iterator[Batch]:
        forms = self._forms
        for features, count in _batches(partition.file, _BLOCK):
            seen = {name: features[name].form for name in selected(self.settings, list(features))}
            if (forms := _joined(forms, seen, partition.file)) != self._forms:
                log.evidence["forms"] = forms
                continue  # The partition will be read again.
            columns = {
                name: features[name].column(form) if name in features else pa.nulls(count, form.type)
                for name, form in (self._absent | forms).items()
            }
            log.extent += count
            yield self._conformer.conform(Batch.counted(pa.table(columns), log.extent - count), log)
        partition.file.check_unchanged()

    def revised(self, evidence: Sequence[Evidence | None]) -> "TFRecordSource | None":
        forms = self._forms
        for file, found in zip(self.files, evidence, strict=True):
            if found and "forms" in found:
                forms = _joined(forms, {name: Form(*form) for name, form in found["forms"].items()}, file)
        if forms == self._forms:
            return None
        revision = copy.copy(self)
        revision._settle(forms)
        return revision

    def _settle(self, forms: _Forms) -> None:
        absent = selected(self.settings, absent_columns(self.settings, forms))
        self._forms, self._absent, self.notices = forms, dict.fromkeys(absent, Form()), absence_notices(absent, forms)
        native = pa.schema({name: form.type for name, form in (forms | self._absent).items()})
        self._conformer = Conformer.within(native, self.settings)
        self.schema, self.unseen = self._conformer.schema, self._conformer.unseen


def _batches(file: SourceFile, size: int) -> Iterator[tuple[dict[str, Feature], int]]:
    with file.open() as stream, blaming(file, "TFRecord", ValueError):
        reader = RecordReader(stream)
        while records := reader.take(size):
            yield features_of(records), len(records)


def _joined(known: _Forms, seen: _Forms, file: SourceFile) -> _Forms:
    """In the order of the names, since a record's own order is arbitrary."""
    names = sorted({*known, *seen})
    limits.check_columns(file, len(names))
    with blaming(file, "TFRecord", ValueError):
        for name in known.keys() & seen.keys():
            if known[name].steps != seen[name].steps:
                raise ValueError(f"{name!r} is both a feature of the context and a feature list")
        return {name: known.get(name, Form()).join(seen.get(name, Form()), name) for name in names}

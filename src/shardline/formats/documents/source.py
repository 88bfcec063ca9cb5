"""What JSON and XML share: the records' shape is guessed from the first ones, and revised by all the others."""

import copy
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from shardline.compute import arrays
from shardline.errors import InputError, NoRowsError
from shardline.formats.csv import notices
from shardline.formats.csv.encoding import UTF_8, Encoding, encoding_of
from shardline.formats.documents import shapes
from shardline.formats.documents.shapes import Shape
from shardline.formats.file_source import (
    FileSource,
    Span,
    absence_notices,
    absent_columns,
    check_named_columns,
    distinct,
    listed,
    selected,
)
from shardline.formats.inference import TextColumns
from shardline.source_files.listing import SourceFile
from shardline.spec.source import SourceSettings
from shardline.store.artifact import digest
from shardline.store.files import concurrently
from shardline.tables import limits
from shardline.tables.source import Batch, Evidence, ReadLog, ReadStopped, Rejection
from shardline.tables.typed import Conformer, row_text

SAMPLE = 2**20
BLOCK = 8 * 2**20
_SAMPLE_FILES, _SAMPLE_RECORDS, _LATE_EXAMPLES = 100, 5000, 100


@dataclass(frozen=True)
class Records:
    objects: list[dict[str, Any]] | pa.StructArray
    """An array only if they are known to fit the source's shape."""
    positions: Sequence[int]


class DocumentSource(FileSource[Span]):
    planning = ("_examples",)
    all_text = False
    """Whether the format has no types, so that quotes around a number say nothing."""
    shape: Shape = None
    """None while the sample is read."""

    def __init__(self, files: Sequence[SourceFile], settings: SourceSettings) -> None:
        super().__init__(files, settings)
        self._opening = self.notices
        sample = self._sample()
        shape = shapes.shape_of(sample, files[0]) if sample else {}
        self._settle(shape, _examples(shapes.build(sample, shape), shape, _SAMPLE_RECORDS))

    @abstractmethod
    def records(self, span: Span, size: int, log: ReadLog) -> Iterator[Records]:
        """The span's records, about `size` bytes at a time. This counts `log.extent`."""

    def settle_encodings(self, files: Sequence[SourceFile]) -> None:
        """Find each file's encoding, before anything is read from it."""
        encodings = dict(zip(map(str, files), concurrently(self.find_encoding, files), strict=True))
        self._usual_encoding = self.settings.encoding or UTF_8
        self._encodings = {file: one.name for file, one in encodings.items() if one.name != self._usual_encoding}
        guesses = {one.name if one.notice else None for one in encodings.values()}
        self._guessed_encoding = guesses.pop() if len(guesses) == 1 else None
        self.notices = notices.of_files((file, one.notice) for file, one in encodings.items() if one.notice)

    def find_encoding(self, file: SourceFile) -> Encoding:
        return encoding_of(file, self.settings)

    def encoding(self, file: SourceFile) -> str:
        return self._encodings.get(str(file), self._usual_encoding)

    def can_split(self, file: SourceFile) -> bool:
        """Whether a partition can start anywhere in the file."""
        return False

    def _starts(self, file: SourceFile) -> list[int]:
        count = max(1, -(-file.size // self.settings.partition_size)) if self.can_split(file) else 1
        return [file.size * index // count for index in range(count)]

    def partitions(self) -> list[Span]:
        guess = digest([repr(self.shape), self._text.identity, self.detected()])
        return [span for file in self.files for span in Span.cut(file, self._starts(file), guess)]

    def read(self, partition: Span, log: ReadLog) -> Iterator[Batch]:
        is_stopped = False
        for records in self.records(partition, BLOCK, log):
            objects = records.objects
            if isinstance(objects, list):
                self._note_wider_shape(objects, partition.file, log)
            if "shape" in log.evidence or not len(objects):
                continue  # A partition that has shown a wider shape will be read again.
            if isinstance(objects, list):
                objects = shapes.build(objects, self.shape)
            try:
                yield from self._typed(objects, np.asarray(records.positions), log)
            except ReadStopped:
                is_stopped = True  # The rest may show a type under which these rows are not bad.
                if not self.can_split(partition.file):
                    break  # It is one partition whatever the settings, and may be vast.
        if is_stopped:
            raise ReadStopped
        partition.file.check_unchanged()

    def _note_wider_shape(self, objects: list[dict[str, Any]], file: SourceFile, log: ReadLog) -> None:
        """Add to the evidence a shape that these objects need, and the first values of columns that had none."""
        shape = shapes.join(log.evidence.get("shape", self.shape), shapes.shape_of(objects, file))
        if shape == self.shape:
            return
        limits.check_columns(file, len(list(shapes.leaves(shape))))
        log.evidence["shape"] = shape
        known = _leaves(self.shape)
        examples = log.evidence.setdefault("examples", {})
        for name, texts in _examples(shapes.build(objects, shape), shape, _LATE_EXAMPLES).items():
            if known.get(name, "null") == "null":
                examples[name] = [*examples.get(name, ()), *texts][:_LATE_EXAMPLES]

    def revised(self, evidence: Sequence[Evidence | None]) -> "DocumentSource | None":
        shape = self.shape
        examples = dict(self._examples)
        for report in filter(None, evidence):
            shape = shapes.join(shape, report.get("shape", "null"))
            for name, texts in report.get("examples", {}).items():
                examples[name] = [*examples.get(name, ()), *texts][:_LATE_EXAMPLES]
        revision = copy.copy(self)
        if shape != self.shape:
            revision._settle(shape, examples)
        elif (text := self._text.revised(evidence)) != self._text:
            revision._set_text(text)
        else:
            return None
        return revision

    def findings(self, evidence: Sequence[Evidence]) -> list[str]:
        return self._text.findings(evidence)

    def detected(self) -> dict[str, Any]:
        encoding = {"encoding": self._guessed_encoding} if self._guessed_encoding else {}
        return encoding | {key: value for key, value in self._text.detected().items() if value != "."}

    def _sample(self) -> list[dict[str, Any]]:
        sample: list[dict[str, Any]] = []
        for file in self.files[:_SAMPLE_FILES]:
            log, span = ReadLog(limit=_SAMPLE_RECORDS), Span(origin=str(file), identity=None, file=file)
            with suppress(ReadStopped), closing(self.records(span, SAMPLE, log)) as blocks:  # type: ignore[type-var]
                sample += next((records.objects for records in blocks if len(records.objects)), [])
            refused = [rejection for rejection in log.rejections if rejection.fatal or not sample]
            if refused:
                first = refused[0]
                raise InputError(f"{file}, {self.unit} {first.position + 1}: {first.reason}; {first.remedy}")
            if len(sample) >= _SAMPLE_RECORDS or (sample and file.size >= SAMPLE):
                break
        return sample

    def _settle(self, shape: dict[str, Shape], examples: dict[str, list[str]]) -> None:
        self.shape, self._examples, leaves = shape, examples, _leaves(shape)
        if not leaves:
            raise NoRowsError(f"{self.files[0]} has no rows")
        limits.check_columns(self.files[0], len(leaves))
        self._names, absent = list(leaves), absent_columns(self.settings, leaves)
        leaves |= dict.fromkeys(absent, "null")
        check_named_columns(self.settings, leaves)
        self._chosen = selected(self.settings, list(leaves))
        texts = {name: examples.get(name, []) for name in self._chosen if leaves[name] in ("text", "mixed", "huge")}
        length = max(map(len, texts.values()), default=0)
        sample = pa.table({n: pa.array(t + [None] * (length - len(t)), pa.string()) for n, t in texts.items()})
        # JSON's own numbers have a point, whatever its texts have.
        decimal = self.settings.decimal or (None if self.all_text else ".")
        text = TextColumns.of(sample, self.settings.model_copy(update={"decimal": decimal}))

        quoted = [
            column
            for column in text.columns
            if not self.all_text and leaves[column.name] == "text" and not pa.types.is_temporal(column.type)
        ]
        self.notices = [*self._opening, *text.notices, *absence_notices(absent, self._names)]
        if numbers := [one.name for one in quoted if one.basis == "sampled" and one.kind in ("int", "float")]:
            self.notices.append(f"the numbers in {listed(numbers)} are in quotes, so are text unless in `source.types`")
        if unlike := [name for name in self._chosen if leaves[name] == "json"]:
            self.notices.append(f"{listed(unlike)} holds objects among other values, so is kept as JSON text")
        as_text = {column.name for column in quoted}
        typed = tuple(column for column in text.columns if column.name not in as_text)
        self._set_text(replace(text, columns=typed, codes=text.codes if self.all_text else ()))

    def _set_text(self, text: TextColumns) -> None:
        leaves = _leaves(self.shape)
        types = {name: shapes.arrow_type(leaves.get(name, "null")) for name in self._chosen}
        types |= {column.name: column.type for column in text.columns}
        self._text, self._conformer = text, Conformer.within(pa.schema(types), self.settings)
        self.schema, self.unseen = self._conformer.schema, [*self._conformer.unseen, *text.unseen]

    def _typed(self, objects: pa.StructArray, positions: Any, log: ReadLog) -> Iterator[Batch]:
        found = dict(zip(self._names, shapes.flattened(objects), strict=True))
        table = pa.table({name: found[name] if name in found else pa.nulls(len(objects)) for name in self._chosen})
        if (converted := self._text.convert(table, log)) is None:
            return
        for row, reason, remedy in converted.faults:
            log.reject(Rejection(int(positions[row]), reason, row_text(table, row), remedy))
        typed = pa.table({name: converted.values.get(name, table[name]) for name in self._chosen})
        yield self._conformer.conform(Batch(typed, lambda: positions).filter(converted.good), log)


def _leaves(shape: dict[str, Shape]) -> dict[str, Shape]:
    found = list(shapes.leaves(shape))
    return dict(zip(distinct([name for name, _ in found]), (leaf for _, leaf in found), strict=True))


def _examples(objects: pa.StructArray, shape: dict[str, Shape], count: int) -> dict[str, list[str]]:
    """Each column's first values, as the text from which its type is guessed."""
    return {
        name: arrays.whole(values).drop_null()[:count].cast(pa.string()).to_pylist()
        if leaf != "json" and isinstance(leaf, str)
        else []
        for (name, leaf), values in zip(_leaves(shape).items(), shapes.flattened(objects), strict=True)
    }

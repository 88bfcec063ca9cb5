"""The explicit settings for JSON and XML records: their shape is guessed from the first, and revised by all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import pyarrow as pa

from shardline.detection.base import Detection
from shardline.detection.column_types import ColumnTypes
from shardline.errors import NoRowsError
from shardline.source_files.file import SourceFile
from shardline.spec.source import SourceSettings
from shardline.store import request_log
from shardline.tables import limits, shapes
from shardline.tables.column_names import absence_notices, absent_columns, check_named_columns, listed, selected
from shardline.tables.layouts import RecordLayout
from shardline.tables.shapes import Shape
from shardline.tables.source import Observations
from shardline.tables.text_columns import TextColumns

SAMPLE_RECORDS = 5000
_LATE_EXAMPLES = 100
_TEXT_SHAPES = ("text", "mixed", "huge")

Examples = Mapping[str, list[str]]
"""The first values of each column, as text."""


@dataclass(frozen=True)
class Syntax:
    """What was detected of the files before any record was parsed, such as their encoding and the records' path."""

    answers: dict[str, Any]
    notices: Sequence[str]
    all_text: bool
    """Whether the format has no types, so that a number's being text says nothing."""


@dataclass(frozen=True, kw_only=True)
class DocumentDetection(Detection):
    """It takes the observations of `formats.documents.reader`."""

    syntax: Syntax
    shape: dict[str, Shape]
    names: tuple[str, ...]
    types: ColumnTypes
    examples: Examples

    @classmethod
    def detect(
        cls, files: Sequence[SourceFile], given: SourceSettings, syntax: Syntax, sample: Sequence[dict[str, Any]]
    ) -> Self:
        shape = shapes.shape_of(sample, files[0]) if sample else {}
        return cls._of_shape(files, given, syntax, shape, shapes.first_texts(sample, shape, SAMPLE_RECORDS))

    @classmethod
    def _of_shape(
        cls,
        files: Sequence[SourceFile],
        given: SourceSettings,
        syntax: Syntax,
        shape: dict[str, Shape],
        examples: Examples,
    ) -> Self:
        present = shapes.columns(shape)
        if not present:
            raise NoRowsError(f"{files[0]} has no rows")
        limits.check_columns(files[0], len(present))
        absent = absent_columns(given, present)
        columns = present | dict.fromkeys(absent, "null")
        check_named_columns(given, columns)
        names = selected(given, list(columns))

        texts = {name: examples.get(name, []) for name in names if columns[name] in _TEXT_SHAPES}
        if syntax.all_text:
            types = ColumnTypes.detect(_padded_table(texts), given)
            quote_notices: list[str] = []
        else:
            types, quote_notices = _types_in_json(_padded_table(texts), columns, given)
        notices = [*syntax.notices, *types.notices, *absence_notices(absent, present), *quote_notices]
        kept_as_json = [name for name in names if columns[name] == "json"]
        if kept_as_json:
            notices.append(f"{listed(kept_as_json)} holds objects among other values, so is kept as JSON text")
        return cls(
            files=files,
            given=given,
            notices=notices,
            syntax=syntax,
            shape=shape,
            names=tuple(names),
            types=types,
            examples=examples,
        )

    @property
    def layout(self) -> RecordLayout:
        return RecordLayout(self.shape, self.names, self.types.text_columns, _LATE_EXAMPLES)

    def answers(self) -> dict[str, Any]:
        spelling = self.types.answers()
        if spelling.get("decimal") == ".":
            del spelling["decimal"]
        return self.syntax.answers | spelling

    def revised(self, observations: Sequence[Observations | None]) -> Self | None:
        """Types wait until the shape holds all records, since it decides which columns are text."""
        shape = self.shape
        examples = dict(self.examples)
        for observed in observations:
            if observed is None:
                continue
            shape = shapes.join(shape, observed.get("shape", "null"))
            for name, texts in observed.get("examples", {}).items():
                examples[name] = [*examples.get(name, ()), *texts][:_LATE_EXAMPLES]
        if shape != self.shape:
            return self._of_shape(self.files, self.given, self.syntax, shape, examples)
        types = self.types.revised(observations)
        return None if types is None else replace(self, types=types)

    def notices_after_reading(self, observations: Sequence[Observations]) -> list[str]:
        return self.types.notices_after_reading(observations)


def _padded_table(texts: Examples) -> pa.Table:
    length = max(map(len, texts.values()), default=0)
    columns = {}
    for name, values in texts.items():
        padding = [None] * (length - len(values))
        columns[name] = pa.array([*values, *padding], pa.string())
    return pa.table(columns)


def _types_in_json(
    sample: pa.Table, columns: Mapping[str, Shape], given: SourceSettings
) -> tuple[ColumnTypes, list[str]]:
    """What JSON puts in quotes stays text unless it is a time. Also a notice, if that leaves numbers as text."""
    # JSON's own numbers have a point, whatever its texts have.
    types = ColumnTypes.detect(sample, given.model_copy(update={"decimal": given.decimal or "."}))
    converted = []
    quoted_numbers = []
    for column in types.columns:
        if columns[column.name] != "text" or pa.types.is_temporal(column.type):
            converted.append(column)
        elif request_log.is_reserved(column.name):
            continue  # The server means its own columns, such as the version, to be text.
        elif column.basis == "sampled" and column.kind in ("int", "float"):
            quoted_numbers.append(column.name)
    types = replace(types, text_columns=TextColumns(tuple(converted)), codes=())
    if not quoted_numbers:
        return types, []
    return types, [f"the numbers in {listed(quoted_numbers)} are in quotes, so are text unless in `source.types`"]

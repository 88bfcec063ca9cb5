"""The types of text columns: guessed from a sample, and revised by what reading all rows shows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from shardline.compute import arrays
from shardline.detection import type_notices
from shardline.detection.cell_sample import Sample
from shardline.detection.column_guesses import guess_columns, widened
from shardline.errors import SettingError
from shardline.spec.source import SourceSettings
from shardline.tables import cells
from shardline.tables.cells import Column
from shardline.tables.source import Observations
from shardline.tables.text_columns import DATE_ORDERS, DOUBTS, MISFITS, TextColumns, convert_columns

_INEXACT_KINDS = ("float", "timestamp", "timestamptz")


@dataclass(frozen=True)
class ColumnTypes:
    text_columns: TextColumns
    """What a reader needs."""
    codes: tuple[str, ...]
    """The columns in which NA was seen, and taken for a value."""
    notices: tuple[str, ...]
    sampled_doubts: frozenset[tuple[str, str]]
    """Each column and cause of doubt that `notices` tell already."""

    @classmethod
    def detect(cls, table: pa.Table, settings: SourceSettings, delimiter: str = ",") -> "ColumnTypes":
        """`table` has the first cells, as text. `delimiter` is blank for a format that has none."""
        sample = Sample.of(table, settings)
        columns = guess_columns(sample, settings, delimiter)
        has_na = sample.count_values(arrays.is_among(sample.values, ["NA"])) > 0
        codes = [column.name for place, column in enumerate(columns) if column.literal and has_na[place]]
        notices = type_notices.of_sample(sample, columns)
        # Where commas part the cells, or any column shows its mark, a point is a point.
        if delimiter not in ("", ",") and not settings.decimal:
            notices += type_notices.doubtful_points(sample, columns)

        doubts = {}
        inexact = [column for column in columns if column.kind in _INEXACT_KINDS]
        for column, typed in convert_columns(table, inexact):
            for cause, example in typed.doubts.items():
                doubts[column.name, cause] = example
        notices += type_notices.of_doubts(doubts)
        return cls(TextColumns(tuple(columns)), tuple(codes), tuple(notices), frozenset(doubts))

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.text_columns.columns

    def point_notices(self, first_texts: Iterable[str], settings: SourceSettings) -> list[str]:
        """For a format with no delimiter: a warning about texts like 1.234, if a point was only assumed."""
        if settings.decimal or any(column.decimal != "." for column in self.columns):
            return []
        return type_notices.point_notices(first_texts)

    def answers(self) -> dict[str, Any]:
        """The keys of `source` that would pin the spelling, where the columns agree on it."""
        answers: dict[str, Any] = {}
        if self.codes:
            answers["literal"] = list(self.codes)
        marks = {column.decimal for column in self.columns if column.kind == "float"}
        if len(marks) == 1:
            answers["decimal"] = marks.pop()
        days_first = {column.day_first for column in self.columns if column.kind in ("date", "timestamp")}
        if days_first in ({True}, {False}):
            answers["day_first"] = days_first.pop()
        return answers

    def revised(self, observations: Iterable[Observations | None]) -> "ColumnTypes | None":
        """Types that hold the values which did not fit, or None if they are these."""
        columns = {column.name: column for column in self.columns}
        for observed in observations:
            if observed is None:
                continue
            for name, kinds in observed.get(MISFITS, {}).items():
                columns[name] = widened(columns[name], kinds)
            for name, order in observed.get(DATE_ORDERS, {}).items():
                if columns[name].day_first is None and order != "unsettled":
                    columns[name] = replace(columns[name], day_first=order == "day")
        text_columns = TextColumns(tuple(columns.values()))
        return None if text_columns == self.text_columns else replace(self, text_columns=text_columns)

    def notices_after_reading(self, observations: Sequence[Observations]) -> list[str]:
        """Notices about the cells beyond the sample. Refuses dates whose order no row has settled."""
        doubts: dict[tuple[str, str], str] = {}
        for observed in observations:
            if DATE_ORDERS in observed:
                name = next(iter(observed[DATE_ORDERS]))
                problem = f"no date in column {name!r} shows whether the day or the month comes first"
                raise SettingError(("source", "day_first"), f"{problem}; set true or false")
            for name, examples in observed.get(DOUBTS, {}).items():
                for cause, example in examples.items():
                    if (name, cause) not in self.sampled_doubts:
                        doubts.setdefault((name, cause), example)
        return type_notices.of_doubts(doubts)


def detect_whole_column(texts: pa.Table, settings: SourceSettings) -> Column:
    """How to read one column of which all values are at hand: by its declared type, one that all fit, or as text."""
    (column,) = guess_columns(Sample.of(texts, settings), settings, delimiter=",")
    if column.basis == "declared":
        return column
    typed = cells.convert(arrays.whole(texts[0]), column)
    if column.kind == "empty" or typed.bad is not None or typed.misfits or typed.order:
        return replace(column, kind="string", disproved_by=())
    return column

"""Columns of text cells whose types are guessed from a sample, and revised by what reading all rows shows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.compute import arrays
from shardline.detection import guessing, type_notices
from shardline.detection.type_notices import point_notices
from shardline.errors import SettingError
from shardline.formats.file_source import UNNAMED
from shardline.spec.source import SourceSettings
from shardline.store.artifact import digest
from shardline.tables import cells
from shardline.tables.cells import Column, Typed
from shardline.tables.source import Evidence, ReadLog

__all__ = ["Converted", "TextColumns", "point_notices"]


@dataclass(frozen=True)
class Converted:
    values: dict[str, pa.Array]
    good: NDArray[np.bool_]
    faults: list[tuple[int, str, str]]
    """A bad row, the reason and the remedy."""


@dataclass(frozen=True)
class TextColumns:
    columns: tuple[Column, ...]
    codes: tuple[str, ...] = ()
    """The columns in which NA was seen, and taken for a value."""
    notices: tuple[str, ...] = ()
    noticed: frozenset[tuple[str, str]] = frozenset()
    """Each column and cause of doubt that the sample showed, and so `notices` tell already."""

    @classmethod
    def of(cls, table: pa.Table, settings: SourceSettings, delimiter: str = ",") -> "TextColumns":
        """`table` has the first cells, as text."""
        sample = guessing.Sample.of(table, settings)
        columns = guessing.guess_columns(sample, settings, delimiter)
        has_na = sample.count_values(arrays.is_among(sample.values, ["NA"])) > 0
        codes = [column.name for column, seen in zip(columns, has_na, strict=True) if column.literal and seen]
        notices = type_notices.of_sample(sample, columns)
        # Where commas part the cells, or any column shows its mark, a point is a point.
        if delimiter not in ("", ",") and not settings.decimal:
            notices += type_notices.doubtful_points(sample, columns)

        inexact = [column for column in columns if column.kind in ("float", "timestamp", "timestamptz")]
        doubts = {
            (column.name, cause): example
            for column, typed in _convert_all(table, inexact)
            for cause, example in typed.doubts.items()
        }
        notices += _doubt_notices(doubts)
        return cls(tuple(columns), tuple(codes), tuple(notices), frozenset(doubts))

    @cached_property
    def identity(self) -> str:
        return digest([vars(column) for column in self.columns])

    @property
    def schema(self) -> pa.Schema:
        """Without the columns that have neither a name nor a value."""
        real = [column for column in self.columns if column.kind != "empty" or not column.name.startswith(UNNAMED)]
        return pa.schema((column.name, column.type) for column in real)

    @property
    def unseen(self) -> list[str]:
        return [one.name for one in self.columns if one.kind == "empty" and not one.name.startswith(UNNAMED)]

    def convert(self, table: pa.Table, log: ReadLog) -> Converted | None:
        """None once the partition is known to need another reading. Going on only gathers the rest of the evidence."""
        values = {}
        good = np.ones(len(table), bool)
        faults = []
        for column, typed in _convert_all(table, self.columns):
            values[column.name] = typed.values
            for cause, example in typed.doubts.items():
                log.evidence.setdefault("doubts", {}).setdefault(column.name, {}).setdefault(cause, example)
            if typed.order:
                orders = log.evidence.setdefault("orders", {})
                if orders.get(column.name, "unsettled") == "unsettled":
                    orders[column.name] = typed.order
            elif typed.wider:
                kinds = log.evidence.setdefault("kinds", {})
                kinds[column.name] = cells.join(kinds.get(column.name, "empty"), typed.wider)
            elif typed.bad is not None:
                for row in np.flatnonzero(typed.bad & good)[: log.limit + 1]:
                    faults.append((int(row), *column.complaint(table[column.name][row])))
                good &= ~typed.bad
        return None if log.evidence.keys() & {"kinds", "orders"} else Converted(values, good, sorted(faults))

    def revised(self, evidence: Iterable[Evidence | None]) -> "TextColumns":
        columns = {column.name: column for column in self.columns}
        for shown in filter(None, evidence):
            for name, kind in shown.get("kinds", {}).items():
                columns[name] = columns[name].widened([kind])
            for name, order in shown.get("orders", {}).items():
                if columns[name].day_first is None and order != "unsettled":
                    columns[name] = replace(columns[name], day_first=order == "day")
        return replace(self, columns=tuple(columns.values()))

    def check_settled(self, evidence: Sequence[Evidence]) -> None:
        for name in (name for shown in evidence for name in shown.get("orders", ())):
            problem = f"no date in column {name!r} shows whether the day or the month comes first; set true or false"
            raise SettingError(("source", "day_first"), problem)

    def findings(self, evidence: Sequence[Evidence]) -> list[str]:
        """Notices about the cells beyond the sample. Refuses dates whose order no row has settled."""
        self.check_settled(evidence)
        doubts: dict[tuple[str, str], str] = {}
        for shown in evidence:
            for name, examples in shown.get("doubts", {}).items():
                for cause, example in examples.items():
                    if (name, cause) not in self.noticed:
                        doubts.setdefault((name, cause), example)
        return _doubt_notices(doubts)

    def detected(self) -> dict[str, Any]:
        detected: dict[str, Any] = {"literal": list(self.codes)} if self.codes else {}
        for setting, kinds in (("decimal", ("float",)), ("day_first", ("date", "timestamp"))):
            values = {getattr(column, setting) for column in self.columns if column.kind in kinds}
            if len(values) == 1 and None not in values:
                detected[setting] = values.pop()
        return detected


def _doubt_notices(doubts: dict[tuple[str, str], str]) -> list[str]:
    return type_notices.first_few([cells.doubt_notice(*key, doubts[key]) for key in sorted(doubts)])


def _convert_all(table: pa.Table, columns: Sequence[Column]) -> list[tuple[Column, Typed]]:
    """Each column with its converted cells. Short columns that are read alike are converted together."""
    alike = defaultdict(list)
    for column in columns:
        alike[replace(column, name="")].append(column)
    converted: dict[str, Typed] = {}
    for members in alike.values():
        for group in arrays.short_groups(members, len(table)):
            converted.update(zip([column.name for column in group], _convert_group(table, group), strict=True))
    return [(column, converted[column.name]) for column in columns]


def _convert_group(table: pa.Table, group: Sequence[Column]) -> Iterator[Typed]:
    texts = [arrays.whole(table[column.name]) for column in group]
    # Text stays encoded, and each column needs a dictionary of its own.
    if len(group) > 1 and group[0].kind not in ("string", "padded"):
        together = cells.convert(pa.concat_arrays(map(arrays.decoded, texts)), group[0])
        if together.bad is None and not (together.wider or together.order or together.doubts):
            rows = len(table)
            return (Typed(together.values.slice(place * rows, rows)) for place in range(len(group)))
    return map(cells.convert, texts, group)

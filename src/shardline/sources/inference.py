"""Columns of text cells whose types are guessed from a sample, and revised by what reading all rows shows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.compute import arrays
from shardline.errors import SettingError
from shardline.sources import cells, spelling
from shardline.sources.base import Evidence, ReadLog
from shardline.sources.cells import Column
from shardline.sources.file_source import UNNAMED
from shardline.spec.source import SourceSettings
from shardline.store.artifact import digest

_AMOUNT = r"-?\p{Sc} ?-?\d[\d.,' ]*|-?\d[\d.,' ]*(%|\p{Sc})"
_MEASURE = r"-?\d+([.,]\d+)? ?(?i:[kmc]?[gm]|m?l|m?s|min|h|k?wh?|k?hz|v|[kmg]b|lbs?|oz|ft|°[cf])"
_DATE_NAME = re.compile(r"(?i)date|(^|[\W_])day|time|created|updated|_(at|on)$")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_SHORT_YEAR = r"\d\d?[/.-]\d\d?[/.-]\d\d( \d\d?:\d\d.*)?"
_SERIAL = r"[2-5]\d{4}(\.\d+)?"
_NEAR_MISSES = ((_AMOUNT, "sign", "numbers"), (_MEASURE, "unit", "numbers"), (_SHORT_YEAR, "short year", "dates"))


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

    @classmethod
    def of(cls, sample: pa.Table, settings: SourceSettings, delimiter: str = ",") -> "TextColumns":
        columns = cells.infer(sample, settings, delimiter)
        codes = [one.name for one in columns if one.literal and "NA" in sample[one.name].unique().to_pylist()]
        notices = [notice for one in columns if one.basis == "sampled" for notice in _notices(one, sample[one.name])]
        # Where commas part the cells, or any column shows its mark, a point is a point.
        if delimiter not in ("", ",") and not settings.decimal:
            notices += _doubtful_points([sample[one.name] for one in columns if one.kind == "float"])
        return cls(tuple(columns), tuple(codes), tuple(notices))

    @property
    def identity(self) -> str:
        return digest([asdict(column) for column in self.columns])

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
        values, good, faults = {}, np.ones(len(table), bool), []
        for column in self.columns:
            text = arrays.whole(table[column.name])
            typed = cells.convert(text, column)
            values[column.name] = typed.values
            if typed.order:
                orders = log.evidence.setdefault("orders", {})
                orders[column.name] = min(orders.get(column.name, "unsettled"), typed.order)
            elif typed.wider:
                kinds = log.evidence.setdefault("kinds", {})
                kinds[column.name] = cells.join(kinds.get(column.name, "empty"), typed.wider)
            elif typed.bad is not None:
                for row in np.flatnonzero(typed.bad & good)[: log.limit + 1]:
                    faults.append((int(row), *column.complaint(text[row])))
                good &= ~typed.bad
        return None if log.evidence.keys() & {"kinds", "orders"} else Converted(values, good, sorted(faults))

    def revised(self, evidence: Iterable[Evidence | None]) -> "TextColumns":
        columns = {column.name: column for column in self.columns}
        for found in filter(None, evidence):
            for name, kind in found.get("kinds", {}).items():
                columns[name] = columns[name].widened([kind])
            for name, order in found.get("orders", {}).items():
                if columns[name].day_first is None and order != "unsettled":
                    columns[name] = replace(columns[name], day_first=order == "day")
        return replace(self, columns=tuple(columns.values()))

    def check_settled(self, evidence: Sequence[Evidence]) -> None:
        for name in (name for found in evidence for name in found.get("orders", ())):
            problem = f"no date in column {name!r} shows whether the day or the month comes first; set true or false"
            raise SettingError(("source", "day_first"), problem)

    def detected(self) -> dict[str, Any]:
        found: dict[str, Any] = {"literal": list(self.codes)} if self.codes else {}
        for setting, kinds in (("decimal", ("float",)), ("day_first", ("date", "timestamp"))):
            values = {getattr(column, setting) for column in self.columns if column.kind in kinds}
            if len(values) == 1 and (value := values.pop()) is not None:
                found[setting] = value
        return found


def _notices(column: Column, sample: arrays.Column) -> Iterator[str]:
    values, name = arrays.whole(sample).drop_null()[:100], column.name
    if column.kind == "string":
        for pattern, cause, wanted in _NEAR_MISSES:
            if 2 * len(marked := arrays.matching(values, pattern).drop_null()) > len(values):
                cause = f"because of the {cause} in values like {marked[0].as_py()!r}"
                yield f"column {name!r} is text, {cause}; `source.derive` can make {wanted} of them"
                return
        yield from _mostly_typed(column, arrays.whole(sample).drop_null()[:1000])
    elif column.kind == "float" and column.decimal == ",":
        yield f"column {name!r} was read with a decimal comma"
    elif _DATE_NAME.search(name) and len(values) and not arrays.matching(values, _SERIAL).null_count:
        remedy = "if they are a spreadsheet's dates, `source.derive` can add them as days to DATE '1899-12-30'"
        yield f"column {name!r} holds numbers like {values[0]}; {remedy}"


def _doubtful_points(numbers: Sequence[arrays.Column]) -> list[str]:
    values = [arrays.whole(column).drop_null() for column in numbers]
    if not values or any(spelling.decimal_mark(column) for column in values):
        return []
    return point_notices([text for column in values for text in column[:100].to_pylist()])


def point_notices(texts: Iterable[str]) -> list[str]:
    """A warning if any of the texts is like 1.234."""
    example = next(filter(_GROUPED.fullmatch, texts), None)
    remedy = 'if it groups thousands, set `source.decimal: ","`'
    return [f"the point in numbers like {example} was read as a decimal mark; {remedy}"] if example else []


def _mostly_typed(column: Column, values: pa.Array) -> Iterator[str]:
    """A few stray cells make text of a short column, where in a long one they would be bad rows."""
    if 2 * arrays.matching(values, r"[-+(]?\d[\d.,:/ TZ+-]*\)?").null_count > len(values):
        return
    kinds = cells.classify(spelling.plain(values, column.decimal))
    strays = values.filter((kinds == "string") & ~cells.is_missing(values, column)).to_pylist()
    if strays and "padded" not in kinds and 2 * (kinds == "string").sum() <= len(kinds):
        remedy = "list such values in `source.null_values`, or declare the column's type"
        yield f"column {column.name!r} is text, because of values like {strays[0][:40]!r}; {remedy}"

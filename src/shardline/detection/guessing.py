"""Guessing the type and the spelling of text columns from their first cells.

The distinct values of all columns lie end to end in one array, so each rule runs once however many columns there are.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardline.compute import arrays
from shardline.errors import SettingError
from shardline.spec.source import SourceSettings
from shardline.tables import cells, spelling
from shardline.tables.cells import Column, Kind

# A column keeps a type that this share of its sampled values have; the others are then bad rows.
_MAJORITY = 0.95

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Sample:
    """The distinct values of each column, trimmed, column after column and each in the order of its rows."""

    names: Sequence[str]
    values: pa.Array
    owners: NDArray[np.int64]
    """For each value, the place of its column in `names`."""
    counts: NDArray[np.int64]
    """For each value, the cells that have it."""
    present: Mask
    """For each value, whether it is one even in a column that is not text, as NA is not."""

    @classmethod
    def of(cls, table: pa.Table, settings: SourceSettings) -> "Sample":
        counted = [pc.value_counts(column) for column in table.columns]
        pairs = pa.chunked_array(counted, pa.struct({"values": pa.string(), "counts": pa.int64()})).combine_chunks()
        owners = np.repeat(np.arange(len(counted)), [len(values) for values in counted])
        filled = arrays.mask(pairs.field("values").is_valid())
        pairs = pairs.filter(filled)
        values = pc.utf8_trim_whitespace(pairs.field("values"))
        present = ~arrays.is_among(values, ("", *cells.MISSING_OTHERWISE, *settings.null_values))
        return cls(table.column_names, values, owners[filled], pairs.field("counts").to_numpy(), present)

    def matches(self, pattern: str) -> Mask:
        return arrays.contains(self.values, f"^(?:{pattern})$")

    def count_values(self, chosen: Mask) -> NDArray[np.int64]:
        """For each column, how many of its values are chosen."""
        return np.bincount(self.owners[chosen], minlength=len(self.names))

    def count_cells(self, chosen: Mask) -> NDArray[np.float64]:
        """For each column, how many of its cells have a chosen value."""
        return np.bincount(self.owners[chosen], self.counts[chosen], len(self.names)).astype(np.float64)

    def examples(self, chosen: Mask) -> dict[int, str]:
        """The first chosen value of each column that has one, by the column's place."""
        places = np.flatnonzero(chosen)
        owners, firsts = np.unique(self.owners[places], return_index=True)
        return dict(zip(owners.tolist(), self.values.take(places[firsts]).to_pylist(), strict=True))

    def of_columns(self, chosen: Iterable[bool]) -> Mask:
        """The values that are present in the chosen columns."""
        return np.fromiter(chosen, bool, len(self.names))[self.owners] & self.present

    def kinds(self, columns: Sequence[Column], chosen: Mask) -> NDArray[np.str_]:
        """The narrowest kind of each chosen value under its column's decimal mark, and blank for the others."""
        kinds = np.full(len(self.values), "", "<U11")
        for mark in {column.decimal for column in columns}:
            marked = chosen & self.of_columns(column.decimal == mark for column in columns)
            kinds[marked] = cells.classify(spelling.plain(self.values.filter(marked), mark))
        return kinds


def guess_columns(sample: Sample, settings: SourceSettings, delimiter: str) -> list[Column]:
    """`delimiter` is blank for a format that has none."""
    evidence = sample.of_columns(settings.types.get(name) != "string" for name in sample.names)
    marks = decimal_marks(sample, evidence)
    orders = _date_orders(sample, evidence)
    # A column that settles nothing itself follows the others, if they agree.
    usual_mark = _only(marks, (".", ","))
    usual_order = _only(orders, ("day", "month"))
    has_points = "." in marks
    has_codes = _hold_codes(sample)
    literal = set(settings.literal)

    columns = []
    for place, name in enumerate(sample.names):
        mark = settings.decimal or marks[place]
        if mark == "unsettled" and not usual_mark and delimiter != ",":
            example = sample.examples(arrays.contains(sample.values, ","))[place]
            problem = f"column {name!r} has {example}, whose comma may be a decimal mark or may group thousands"
            raise SettingError(("source", "decimal"), f'{problem}; set it to "," or "."')
        if mark == "," == delimiter and not settings.decimal and has_points:
            mark = "."  # Beside decimal points, "1,2" is more likely a list.
        if mark not in (".", ","):
            mark = usual_mark or ""
        order = orders[place] if orders[place] in ("day", "month") else usual_order
        column = Column(
            name,
            "empty",
            "unseen",
            settings.null_values,
            literal=bool(has_codes[place]) or name in literal,
            decimal=mark or ".",
            day_first=order == "day" if settings.day_first is None and order else settings.day_first,
            decimal_assumed=not mark and delimiter != ",",
        )
        columns.append(column)

    kinds = _majority_kinds(sample, columns, sample.of_columns(name not in settings.types for name in sample.names))
    for place, (column, kind) in enumerate(zip(columns, kinds, strict=True)):
        if column.name in settings.types:
            columns[place] = replace(column, kind=settings.types[column.name], basis="declared")
        else:
            basis = column.basis if kind == "empty" else "sampled"
            columns[place] = replace(column, kind="string" if column.name in literal else kind, basis=basis)
    return columns


def decimal_marks(sample: Sample, evidence: Mask) -> list[str]:
    """The mark that each column of numbers shows, `unsettled` if its only clues are like 1,234, or else blank."""
    point, comma = (fits & evidence for fits in spelling.fitting_marks(sample.values))
    is_numeric = 2 * sample.count_values(point | comma) > sample.count_values(evidence)
    shows_mark = sample.count_values(point != comma) > 0
    mostly_comma = sample.count_values(comma) > sample.count_values(point)
    has_comma = sample.count_values(point & arrays.contains(sample.values, ",")) > 0
    conditions = [~is_numeric, shows_mark & mostly_comma, shows_mark, has_comma]
    return np.select(conditions, ["", ",", ".", "unsettled"], "").tolist()


def _date_orders(sample: Sample, evidence: Mask) -> list[str]:
    """For each column, `day` or `month` as most of its values show, or blank if none does."""
    orders = spelling.date_orders(sample.values)
    days = sample.count_values(evidence & (orders == "day"))
    months = sample.count_values(evidence & (orders == "month"))
    return np.select([months > days, days > 0], ["month", "day"], "").tolist()


def _only(shown: Sequence[str], choices: tuple[str, ...]) -> str | None:
    chosen = [choice for choice in choices if choice in shown]
    return chosen[0] if len(chosen) == 1 else None


def _hold_codes(sample: Sample) -> Mask:
    """For each column, whether its other values are short codes in capitals, among which NA is Namibia."""
    others = ~arrays.is_among(sample.values, ("", "NA", "NO"))
    codes = sample.count_values(others & sample.matches("[A-Z]{2,5}"))
    pairs = sample.count_values(others & sample.matches("[A-Z]{2}"))
    return (pairs > 0) & (codes >= _MAJORITY * sample.count_values(others))


def _majority_kinds(sample: Sample, columns: Sequence[Column], evidence: Mask) -> list[Kind]:
    """For each column, the widest kind in the family of nearly all its cells, or else text."""
    kinds = sample.kinds(columns, evidence)
    filled = sample.count_cells(evidence)
    majority = np.full(len(columns), "string", "<U11")
    for family in cells.FAMILIES:
        prevails = sample.count_cells(np.isin(kinds, family)) >= _MAJORITY * filled
        for kind in family:
            majority[prevails & (sample.count_values(kinds == kind) > 0)] = kind
    majority[sample.count_values(kinds == "padded") > 0] = "string"
    # With no other number beside them, (1) and (2) are marks rather than debts.
    majority[sample.count_cells(evidence & sample.matches(r"\(\d+\)|\d+-")) == filled] = "string"
    majority[filled == 0] = "empty"
    return majority.tolist()

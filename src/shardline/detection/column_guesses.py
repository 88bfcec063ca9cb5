"""Guessing the type and the spelling of text columns from their first cells, and widening a type that fails."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, reduce
from typing import Literal

import numpy as np

from shardline.compute import arrays
from shardline.detection.cell_sample import Mask, Sample
from shardline.errors import SettingError
from shardline.spec.source import SourceSettings
from shardline.tables import cells, spelling
from shardline.tables.cells import Column, Kind

# A column keeps a type that this share of its sampled values have; the others are then bad rows.
_MAJORITY = 0.95
_MARKS = (".", ",")
_ORDERS = ("day", "month")


def guess_columns(sample: Sample, settings: SourceSettings, delimiter: str) -> list[Column]:
    """How to read each column, where the settings do not say. `delimiter` is blank for a format that has none."""
    telling = sample.of_columns(settings.types.get(name) != "string" for name in sample.names)
    marks = _choose_marks(sample, telling, settings.decimal, delimiter)
    days_first = _choose_date_orders(sample, telling, settings.day_first)
    has_codes = _hold_codes(sample)
    literal = set(settings.literal)
    untyped = [
        Column(
            name,
            kind="empty",
            basis="unseen",
            null_values=settings.null_values,
            literal=bool(has_codes[place]) or name in literal,
            decimal=marks[place] or ".",
            day_first=days_first[place],
            decimal_assumed=not marks[place] and delimiter != ",",
        )
        for place, name in enumerate(sample.names)
    ]

    undeclared = sample.of_columns(name not in settings.types for name in sample.names)
    columns = []
    for column, kind in zip(untyped, _majority_kinds(sample, untyped, undeclared), strict=True):
        if column.name in settings.types:
            columns.append(replace(column, kind=settings.types[column.name], basis="declared"))
            continue
        basis: Literal["sampled", "unseen"] = "unseen" if kind == "empty" else "sampled"
        if column.name in literal:
            kind = "string"
        columns.append(replace(column, kind=kind, basis=basis, disproved_by=_disproving_kinds(kind, basis)))
    return columns


def widened(column: Column, misfits: Iterable[Kind]) -> Column:
    """The column with a kind that also holds values of these kinds."""
    kind = reduce(_join, misfits, column.kind)
    return replace(column, kind=kind, disproved_by=_disproving_kinds(kind, column.basis))


def _join(first: Kind, second: Kind) -> Kind:
    """The narrowest kind that holds both. The order in which kinds are joined makes no difference."""
    if first == "empty":
        return second
    for family in cells.FAMILIES:
        if first in family and second in family:
            return max(first, second, key=family.index)
    return "string"


@cache
def _disproving_kinds(kind: Kind, basis: str) -> tuple[Kind, ...]:
    """The kinds of value for which a guessed column is widened."""
    widening = [other for other in cells.VALUE_KINDS if _join(kind, other) != kind]
    if basis == "unseen":
        return tuple(widening)
    # Stray text among numbers is more likely a mistake than a sign that the column is text.
    return tuple(other for other in widening if _join(kind, other) != "string" or other == "padded")


def _choose_marks(sample: Sample, telling: Mask, given: str | None, delimiter: str) -> list[str | None]:
    """Each column's decimal mark, if anything shows it. One that shows none follows the others, if they agree."""
    if given:
        return [given] * len(sample.names)
    shown = decimal_marks(sample, telling)
    usual = _only(shown, _MARKS)
    has_points = "." in shown
    marks = []
    for place, mark in enumerate(shown):
        if mark == "unsettled" and not usual and delimiter != ",":
            example = sample.examples(arrays.contains(sample.values, ","))[place]
            name = sample.names[place]
            problem = f"column {name!r} has {example}, whose comma may be a decimal mark or may group thousands"
            raise SettingError(("source", "decimal"), f'{problem}; set it to "," or "."')
        if mark == "," and delimiter == "," and has_points:
            mark = "."  # Beside decimal points, "1,2" is more likely a list.
        marks.append(mark if mark in _MARKS else usual)
    return marks


def _choose_date_orders(sample: Sample, telling: Mask, given: bool | None) -> list[bool | None]:
    """For each column, whether the day comes first. One that does not show it follows the others, if they agree."""
    if given is not None:
        return [given] * len(sample.names)
    shown = _date_orders(sample, telling)
    usual = _only(shown, _ORDERS)
    is_day_first = {"day": True, "month": False, None: None}
    return [is_day_first[order or usual] for order in shown]


def decimal_marks(sample: Sample, chosen: Mask) -> list[str]:
    """The mark that each column of numbers shows, `unsettled` if its only clues are like 1,234, or else blank."""
    point, comma = spelling.fitting_marks(sample.values)
    point = point & chosen
    comma = comma & chosen
    is_numeric = 2 * sample.count_values(point | comma) > sample.count_values(chosen)
    shows_mark = sample.count_values(point != comma) > 0
    mostly_comma = sample.count_values(comma) > sample.count_values(point)
    has_comma = sample.count_values(point & arrays.contains(sample.values, ",")) > 0
    conditions = [~is_numeric, shows_mark & mostly_comma, shows_mark, has_comma]
    return np.select(conditions, ["", ",", ".", "unsettled"], "").tolist()


def _date_orders(sample: Sample, chosen: Mask) -> list[str]:
    """For each column, `day` or `month` as most of its values show, or blank if none does."""
    orders = spelling.date_orders(sample.values)
    days = sample.count_values(chosen & (orders == "day"))
    months = sample.count_values(chosen & (orders == "month"))
    return np.select([months > days, days > 0], ["month", "day"], "").tolist()


def _only(shown: Sequence[str], choices: tuple[str, ...]) -> str | None:
    """The one of the choices that is shown, if just one is."""
    present = [choice for choice in choices if choice in shown]
    return present[0] if len(present) == 1 else None


def _hold_codes(sample: Sample) -> Mask:
    """For each column, whether its other values are short codes in capitals, among which NA is Namibia."""
    others = ~arrays.is_among(sample.values, ("", "NA", "NO"))
    codes = sample.count_values(others & sample.matches("[A-Z]{2,5}"))
    pairs = sample.count_values(others & sample.matches("[A-Z]{2}"))
    return (pairs > 0) & (codes >= _MAJORITY * sample.count_values(others))


def _majority_kinds(sample: Sample, columns: Sequence[Column], chosen: Mask) -> list[Kind]:
    """For each column, the widest kind in the family of nearly all its cells, or else text."""
    kinds = sample.kinds(columns, chosen)
    filled = sample.count_cells(chosen)
    majority = np.full(len(columns), "string", "<U11")
    for family in cells.FAMILIES:
        prevails = sample.count_cells(np.isin(kinds, family)) >= _MAJORITY * filled
        for kind in family:
            majority[prevails & (sample.count_values(kinds == kind) > 0)] = kind
    majority[sample.count_values(kinds == "padded") > 0] = "string"
    # With no other number beside them, (1) and (2) are marks rather than debts.
    majority[sample.count_cells(chosen & sample.matches(r"\(\d+\)|\d+-")) == filled] = "string"
    majority[filled == 0] = "empty"
    return majority.tolist()

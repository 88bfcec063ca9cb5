"""One column's JSON values, typed as training had them.

The steps are those of `predict` on a JSON file: the values' own type, the source's `types` and `null_values`, and then
the column's `Meaning`. Where `predict` looks at the whole file to see how it spells numbers and dates, the spelling of
training holds here, unless the value itself rules it out.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from types import NoneType
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.compute import arrays
from shardline.errors import InputError
from shardline.scoring.columns import Needs
from shardline.scoring.meaning import Meaning
from shardline.scoring.settings import training_spelling
from shardline.serving.rows.errors import RowError, renumbering, shown, unexpected
from shardline.serving.rows.parts import Part, merged_by_type, rows_by
from shardline.tables import cells, conforming, shapes, spelling
from shardline.tables.arrow_types import without_nan

_INT64 = range(-(2**63), 2**63)
_DATE = r"\d{4}-\d\d-\d\d"
_TIME = _DATE + r"[ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
# Text that the rules for cells would hand to Arrow's cast as it is. They take a millisecond to find that out.
_PLAIN_TEXT = {
    "int": [(re.compile(r"-?\d{1,18}", re.ASCII), pa.int64())],
    "float": [(re.compile(r"-?\d+(\.\d+)?", re.ASCII), pa.float64())],
    "timestamptz": [
        (re.compile(_TIME + r"(Z|[+-]\d\d:\d\d)", re.ASCII), pa.timestamp("us", "UTC")),
        (re.compile(f"{_TIME}|{_DATE}", re.ASCII), pa.timestamp("us")),
    ],
}
_YEAR = re.compile(r"\d{4}")


@dataclass(frozen=True)
class Spelling:
    """How the training source wrote its values."""

    null_values: tuple[str, ...]
    decimal: str
    day_first: bool | None

    @classmethod
    def of(cls, needs: Needs) -> Self:
        known = training_spelling(needs.trained, given={})
        return cls(needs.given.null_values, known.get("decimal", "."), known.get("day_first"))


class ValueReader:
    """Types the values of one column. A value's result depends on no other value."""

    def __init__(self, meaning: Meaning, spelled: Spelling) -> None:
        self._name = meaning.name
        self.column = meaning.column
        self._meaning = meaning
        # Only a value that JSON did not keep as text can have lost its spelling.
        self._meaning_of_text = replace(meaning, compared_with=())
        self._spelling = spelled
        self._stays_text = self.column.kind == "string" and not self.column.depth
        self._missing_texts = frozenset(spelled.null_values) | (meaning.missing_texts if self._stays_text else set())
        self.null_numbers = conforming.null_numbers(spelled.null_values)

    def read(self, values: Sequence[Any]) -> list[Part]:
        """One part for each type that the values turn out to have. Raises a RowError."""
        groups = self._groups(values)
        if len(groups) == 1:
            return [Part(range(len(values)), self._read_alike(values))]
        parts = []
        for rows in groups:
            with renumbering(rows):
                parts.append(Part(rows, self._read_alike([values[row] for row in rows])))
        return merged_by_type(parts, len(values))

    def _groups(self, values: Sequence[Any]) -> list[Sequence[int]]:
        """The rows whose values have the same form. The nulls go with the first group."""
        types = set(map(type, values)) - {NoneType}
        is_typed_text = types == {str} and self.column.kind is not None
        are_small_integers = types == {int} and max(map(abs, filter(None, values)), default=0) in _INT64
        if is_typed_text or are_small_integers or types in (set(), {float}, {bool}):
            return [range(len(values))]
        kinds = {} if self.column.kind else _kinds_of_texts(values)
        by_form = rows_by(self._form(row, value, kinds) for row, value in enumerate(values))
        nulls = by_form.pop(NoneType.__name__, [])
        first, *others = by_form.values()
        return [first + nulls, *others]

    def _form(self, row: int, value: Any, kinds_of_texts: Mapping[str, str]) -> str:
        """What decides the type in which a value is read."""
        form = type(value)
        if form is int and value not in _INT64:
            return "huge"
        if form is str:
            return kinds_of_texts.get(value, "string")
        if form in (NoneType, bool, int, float):
            return form.__name__
        if form not in (list, dict):
            raise RowError(row, self._name, f"found a {form.__name__}, expected a JSON value")
        try:
            return repr(shapes.shape_of([value], "the value"))
        except InputError as error:
            raise RowError(row, self._name, str(error)) from None

    def _read_alike(self, values: Sequence[Any]) -> pa.Array:
        example = next((value for value in values if value is not None), None)
        is_text = isinstance(example, str)
        given = self._as_arrow(values, example)
        if is_text and self._stays_text:
            return given
        if isinstance(example, list | dict) and self.column.kind is not None and not self.column.depth:
            raise self._unexpected(values.index(example), values)

        meaning = self._meaning_of_text if is_text else self._meaning
        declared = meaning.declared(given.type)
        if isinstance(example, str) and self.column.kind is None:
            declared = _kinds_of_texts([example]).get(example)
        read = self._as_declared(given, values, declared)
        converted = meaning.convert(read, read.type)
        if converted.bad is not None and converted.bad.any():
            raise self._unexpected(int(converted.bad.argmax()), values)
        return arrays.decoded(converted.values)

    def _as_arrow(self, values: Sequence[Any], example: Any) -> pa.Array:
        """The values in JSON's own type, with a null for each text that means missing."""
        try:
            if isinstance(example, str):
                return pa.array([None if text in self._missing_texts else text for text in values], pa.string())
            shape = shapes.shape_of([example], "the value")
            return without_nan(shapes.build(values, shape))
        except (UnicodeError, pa.ArrowException):
            if len(values) == 1:
                raise RowError(0, self._name, f"found {shown(example)}, which is not valid JSON") from None
        for row, value in enumerate(values):
            with renumbering([row]):
                self._as_arrow([value], value)
        raise AssertionError("values that can each be read could not be read together")

    def _as_declared(self, given: pa.Array, values: Sequence[Any], declared: str | None) -> pa.Array:
        """What a reader gives for the values, under `null_values` and with this entry in `types`."""
        if given.type != pa.string():
            read = conforming.without_numbers(given, self.null_numbers)
            return read.cast(pa.string()) if declared == "string" else read
        if declared in (None, "string"):
            return given

        # A reader takes any time for what it is, and only the meaning cuts it to a date or drops its zone.
        kind = "timestamptz" if declared in cells.TIMES else str(declared)
        typed = self._parse_plain(given, kind)
        if typed is None:
            typed = self._parse(given, values, kind)
        return typed if self.column.kind else typed.cast(cells.ARROW_TYPES[str(declared)])

    def _parse_plain(self, texts: pa.Array, kind: str) -> pa.Array | None:
        """None unless all the texts are in the same one of the plainest forms."""
        if kind == "float" and self._spelling.decimal != ".":
            return None
        present = [text for text in texts.to_pylist() if text is not None]
        for pattern, arrow_type in _PLAIN_TEXT.get(kind, ()):
            if all(map(pattern.fullmatch, present)):
                with suppress(pa.ArrowInvalid):  # The 31st of April, for example.
                    return texts.cast(arrow_type)
        return None

    def _parse(self, texts: pa.Array, values: Sequence[Any], kind: str) -> pa.Array:
        """By the spelling of training, or else with a decimal point and the other order of day and month."""
        null_values = self._spelling.null_values
        day_first = self._spelling.day_first
        if kind in cells.TIMES and day_first is None:
            self._refuse_ambiguous_dates(texts, values)
        column = cells.Column(
            self._name, kind, "declared", null_values, decimal=self._spelling.decimal, day_first=bool(day_first)
        )
        first = cells.convert(texts, column)
        if first.bad is None:
            return first.values
        second = cells.convert(texts, replace(column, decimal=".", day_first=not day_first))
        if second.bad is not None and (first.bad & second.bad).any():
            raise self._unexpected(int((first.bad & second.bad).argmax()), values)
        return pc.coalesce(first.values, second.values)

    def _refuse_ambiguous_dates(self, texts: pa.Array, values: Sequence[Any]) -> None:
        ambiguous = np.flatnonzero(spelling.date_orders(pc.utf8_trim_whitespace(texts)) == "unsettled")
        if len(ambiguous):
            row = int(ambiguous[0])
            expected = "a date like 2026-01-31, since training did not show whether the day or the month comes first"
            raise unexpected(row, self._name, values[row], expected)

    def _unexpected(self, row: int, values: Sequence[Any]) -> RowError:
        return unexpected(row, self._name, values[row], self._meaning.expected)


def _kinds_of_texts(values: Sequence[Any]) -> dict[str, str]:
    """The texts that are dates or times, for a column whose type the model does not record. The others stay text."""
    texts = [value for value in values if isinstance(value, str) and value.isascii() and _YEAR.search(value)]
    if not texts:
        return {}
    kinds = cells.classify(spelling.plain(pc.utf8_trim_whitespace(pa.array(texts)), ".")).tolist()
    return {text: kind for text, kind in zip(texts, kinds, strict=True) if kind in cells.TIMES}

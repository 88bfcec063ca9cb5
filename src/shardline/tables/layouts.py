"""How a source's files are laid out, with nothing left open. Detection makes these, and readers obey them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from shardline.tables.shapes import Shape
from shardline.tables.text_columns import TextColumns

LINE_START = 100
"""How many characters of a line are enough to tell whether it may be a footer, and to show it."""

_LONGEST_SHOWN = 80


@dataclass(frozen=True)
class Row:
    """A row of a text file or of a sheet, as text cells."""

    cells: list[str]
    lines: range
    """Those that it takes up, numbered from 0."""

    @property
    def text(self) -> str:
        """The row as a notice shows it."""
        text = ", ".join(cell[: _LONGEST_SHOWN + 1] for cell in self.cells if cell)
        return text if len(text) <= _LONGEST_SHOWN else f"{text[: _LONGEST_SHOWN - 3]}..."


def filler(delimiter: str) -> str:
    """The characters of a line of delimited text that holds nothing."""
    return f" \t\r\n{delimiter}"


def cell_columns(rows: Sequence[Row], width: int) -> list[pa.Array]:
    """The columns of some rows of one width, with null for an empty cell."""
    columns = zip(*(row.cells for row in rows), strict=True) if rows else [()] * width
    return [pa.array([cell or None for cell in column], pa.string()) for column in columns]


@dataclass(frozen=True, kw_only=True)
class Grid:
    """A table among rows of cells."""

    names: tuple[str, ...]
    first_row: int
    """The line, from 0, on which the data starts."""
    first_row_hint: str
    """What to say before any other remedy, if that row is bad."""
    skipped_rows: int
    """How many rows around the data hold something, and are not the header. A text file's footer is not counted."""

    def remedy(self, remedy: str, line: int) -> str:
        """What to do about a bad row on this line, counted from 0."""
        if self.first_row_hint and line == self.first_row:
            return f"{self.first_row_hint}; otherwise {remedy}"
        return remedy


@dataclass(frozen=True, kw_only=True)
class Dialect(Grid):
    """The table in one file of delimited text."""

    encoding: str
    delimiter: str
    aligned: bool
    """Whether any run of spaces and tabs is one delimiter."""
    start: int
    """The offset of the first row in what `decoding.open_text` gives."""


@dataclass(frozen=True, kw_only=True)
class SheetLayout(Grid):
    """The table in one sheet. There is a name for each of the sheet's columns, and it may be blank."""

    end_row: int
    """The row after the last of the data."""


@dataclass(frozen=True)
class Encodings:
    """The encoding of each of a source's files."""

    usual: str
    exceptions: Mapping[str, str]
    """By the file's name."""

    def of(self, file: object) -> str:
        return self.exceptions.get(str(file), self.usual)


@dataclass(frozen=True)
class RecordLayout:
    """The columns of JSON or XML records."""

    shape: dict[str, Shape]
    names: tuple[str, ...]
    """The columns to give. One that the shape lacks has no values."""
    text_columns: TextColumns
    """Those whose text is converted to another type."""
    example_count: int
    """How many values to report of a column for which the shape has none."""

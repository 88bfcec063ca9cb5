"""What passes between Shardline and a file format: a row that cannot be read, and the rows to write."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from shardline.lazy import pa


@dataclass(frozen=True)
class BadRow:
    """A row that a format cannot read. It stops the run, or is set aside if `source.max_bad_rows` allows."""

    number: int
    """Its place among all the file's rows, good and bad, from 1."""
    reason: str
    """What is wrong, like "it has 3 cells, not 4"."""
    content: str
    """The row as the file holds it."""
    remedy: str = "mend the row"


@dataclass
class Rows:
    """What is to be written. It can be read again and again, whole or a column at a time."""

    schema: pa.Schema
    count: int
    read: Callable[[Sequence[str]], Iterable[pa.Table]]
    """Gives the named columns as they are stored, with text that may be dictionary-encoded."""
    extension: str
    """That of the file to write, without the dot."""
    escape_formulas: bool = False
    """Whether text that a spreadsheet would run gets an apostrophe before it, in a format that spreadsheets open."""
    changed: dict[str, dict[str, None]] = field(default_factory=dict)
    """The columns that the format could not hold as they are, by what became of them."""

    def tables(self, names: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """The named columns or else all, with text as plain strings. No table is empty."""
        from shardline.compute import arrays

        for table in self.read(names or self.schema.names):
            if len(table):
                yield pa.table([arrays.decoded(column) for column in table.columns], table.column_names)

    def note(self, column: str, change: str) -> None:
        """Tell the user what became of a column, like "written as float64"."""
        self.changed.setdefault(change, {})[column] = None

"""Writing rows as one file."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from shardline.compute import arrays
from shardline.formats.base import FILE_FORMATS, FileFormat
from shardline.store.files import Writer


@dataclass
class Rows:
    """What is to be written. It can be read again and again, whole or a column at a time."""

    schema: pa.Schema
    count: int
    read: Callable[[Sequence[str]], Iterable[pa.Table]]
    extension: str
    """That of the file to write, without the dot."""
    escape_formulas: bool = False
    """Whether text that a spreadsheet would run gets an apostrophe before it, in a format that spreadsheets open."""
    changed: dict[str, dict[str, None]] = field(default_factory=dict)
    """The columns that the format could not hold as they are, by what became of them."""

    def tables(self, names: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """With text as plain strings."""
        for table in filter(len, self.read(names or self.schema.names)):
            yield pa.table(list(map(arrays.decoded, table.columns)), table.column_names)

    def note(self, column: str, change: str) -> None:
        self.changed.setdefault(change, {})[column] = None


def formats_by_extension() -> dict[str, type[FileFormat]]:
    """The formats that can be written."""
    return {extension: format for format in FILE_FORMATS.values() for extension in format.written_extensions}


def write(sink: Writer, rows: Rows) -> None:
    format = formats_by_extension()[rows.extension]
    format().write(sink, rows)

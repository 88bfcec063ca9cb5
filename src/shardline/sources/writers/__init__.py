"""Writing rows as one file. A new format is one function and one row here."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name

import pyarrow as pa

from shardline.compute import arrays
from shardline.store.files import Writer

# By extension, `module:function` in this package.
WRITERS = {
    "parquet": "columnar:write_parquet",
    "orc": "columnar:write_orc",
    "arrow": "columnar:write_arrow",
    "feather": "columnar:write_arrow",
    "csv": "text:write_csv",
    "tsv": "text:write_tsv",
    "jsonl": "text:write_jsonl",
    "ndjson": "text:write_jsonl",
    "avro": "avro:write_avro",
    "tfrecord": "examples:write_tfrecord",
    "tfrecords": "examples:write_tfrecord",
    "npz": "ndarrays:write_npz",
    "h5": "ndarrays:write_hdf5",
    "hdf5": "ndarrays:write_hdf5",
    "nc": "ndarrays:write_netcdf",
}


@dataclass
class Rows:
    """What is to be written. It can be read again and again, whole or a column at a time."""

    schema: pa.Schema
    count: int
    read: Callable[[Sequence[str]], Iterable[pa.Table]]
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


def write(extension: str, sink: Writer, rows: Rows) -> None:
    resolve_name(f"{__package__}.{WRITERS[extension]}")(sink, rows)

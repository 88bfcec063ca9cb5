"""The shard formats. Each is a module with these functions."""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from shardline.features.schema import Field
from shardline.shards import parquet, tfrecord
from shardline.shards.rows import Rows
from shardline.store.files import Writer


class Format(Protocol):
    EXTENSION: str

    def row_size(self, fields: Sequence[Field], sample: Callable[[], Rows]) -> float:
        """The bytes that a row takes, measured on a sample if the fields do not tell."""

    def write(self, sink: Writer, fields: Sequence[Field], batches: Iterable[Rows]) -> None: ...

    def read(self, data: bytes, fields: Sequence[Field]) -> Rows:
        """Ids may come in any integer type that holds them."""


FORMATS: dict[str, Format] = {"tfrecord": tfrecord, "parquet": parquet}

"""Summarising a new file's rows for later steps while they are still in memory, so that those need not read it.

It only saves time. A later pass finds these summaries as it finds last night's, and reads a part of which too
little was kept.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa

from shardline.compute.dataset import Dataset
from shardline.compute.parts import USUAL_BUNDLE_ROWS, Part, Parts
from shardline.store.artifact import File
from shardline.store.cache import Attempt

_MOST_HELD_BYTES = 128 * 2**20


@dataclass(frozen=True)
class NewPart:
    """A part that was written a moment ago."""

    part: Part
    rows: pa.Table
    """Text may be encoded."""
    dataset: Dataset
    """Of its file alone."""
    expected_rows: int
    """A guess at the rows of its whole split, by which to size a sample."""
    attempt: Attempt


Summariser = Callable[[NewPart], None]
"""Keeps what one later pass needs of a part. It must be able to travel to a worker."""


@dataclass(frozen=True)
class Ahead:
    """The work that a step does for later ones."""

    summarisers: Sequence[Summariser]
    attempt: Attempt
    file_count: int
    """About how many files of each split hold rows."""


class NewFile:
    """Holds the first row groups of a file that is being written, and summarises them once it has a checksum."""

    def __init__(self, ahead: Ahead) -> None:
        self._ahead = ahead
        self._row_groups: list[pa.Table] = []
        self._bytes = 0

    def hold(self, row_group: pa.Table) -> None:
        self._bytes += row_group.nbytes
        if self._ahead.summarisers and self._bytes <= _MOST_HELD_BYTES:
            self._row_groups.append(row_group)

    def summarise(self, file: File) -> None:
        """Smaller parts than `USUAL_BUNDLE_ROWS` are left out, since later steps may join them with others."""
        if sum(map(len, self._row_groups)) < USUAL_BUNDLE_ROWS:
            return
        held = pa.concat_tables(self._row_groups)
        attempt = self._ahead.attempt
        dataset = Dataset(attempt.uri, [file])
        if not _reads_back_alike(held.schema, dataset.schema):
            return
        split, _, _ = file.path.partition("/")
        expected_rows = (file.rows or 0) * self._ahead.file_count
        for part in Parts(dataset, attempt).by_split[split]:
            rows = held.slice(part.chunk.first_row, part.chunk.rows)
            if len(rows) < max(part.chunk.rows, USUAL_BUNDLE_ROWS):
                continue
            for summariser in self._ahead.summarisers:
                # A plug-in may raise anything. The step that needs the summary meets the same fault, and tells of it.
                with suppress(Exception):
                    summariser(NewPart(part, rows, dataset, expected_rows, attempt))


def _reads_back_alike(written: pa.Schema, stored: pa.Schema) -> bool:
    """Parquet lacks a few types, such as times in whole seconds, and stores others in their place."""
    plain_types = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in written.types]
    return bool(plain_types == stored.types)

"""Keeping what a pass gathers from each part of a dataset, so that a retry or the next night reads only new parts.

A part is named by its content, and not by its split or its place. So what is kept of it must depend on its rows alone.
"""

import json
import struct
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.compute.dataset import Chunk, Dataset
from shardline.compute.farmhash import scramble
from shardline.spec.split import SPLITS
from shardline.store.artifact import digest
from shardline.store.cache import Attempt
from shardline.store.partitions import Marker, Result
from shardline.wording import counted

Summaries = dict[str, pa.Table]
"""What a pass has gathered from one part, by names of the pass's choosing."""

HEADROOM = 4
"""A part keeps this many times the sample that is needed of it, so that it still serves a window that has shrunk."""

USUAL_BUNDLE_ROWS = 20_000
"""A chunk of this many rows is always a part by itself."""

# Each part costs time for every column, however few rows it has. Beyond either limit, small files share a part.
_MOST_UNBUNDLED_FILES = 128
_MOST_UNBUNDLED_COLUMNS = 2000
_ALWAYS_KEPT_BYTES = 4 * 2**20
_USUAL_COMPRESSION = 2
_ATTACHMENT = "summaries"
_SIZE = struct.Struct("<Q")
_NAME_KEY = b"name"
_NOTE_KEY = b"note"
_FLOAT64_DIGITS = 53


@dataclass(frozen=True)
class Part:
    """A chunk with a name that it has in every artifact that holds its rows."""

    chunk: Chunk
    name: str

    def draws(self, rows: int) -> NDArray[np.float64]:
        """A random number from 0 up to 1 for each of the first rows. No two parts of a dataset have the same."""
        seed = np.uint64(int(self.name[:16], 16))
        bits = scramble(scramble(np.arange(rows, dtype=np.uint64)) + seed)
        return (bits >> (64 - _FLOAT64_DIGITS)) / 2**_FLOAT64_DIGITS


class Parts:
    """A dataset's parts, as one attempt goes over them."""

    def __init__(self, dataset: Dataset, attempt: Attempt | None) -> None:
        """Without an attempt, nothing is kept."""
        self.attempt = attempt
        self.by_split = _parts_by_split(dataset)
        """Each split in source order. An empty split has one empty part."""
        self._with_rows = {part.name for split in SPLITS for part in self.by_split[split] if part.chunk.rows}
        self._reused = set(self._with_rows)

    def record_new(self, names: Iterable[str]) -> None:
        """Note the parts of which a pass could not reuse the summaries."""
        self._reused.difference_update(names)

    @property
    def count(self) -> int:
        return len(self._with_rows)

    @property
    def reused(self) -> int:
        """How many were summarised for an earlier run, in every pass."""
        return len(self._reused)

    @property
    def reuse_in_words(self) -> str:
        """An ending for a step's summary, which is empty if nothing was reused."""
        return f"; {self.reused:,} of {counted(self.count, 'part')} reused" if self.reused else ""


def _parts_by_split(dataset: Dataset) -> dict[str, list[Part]]:
    chunks = {split: dataset.parts(split) for split in SPLITS}
    count = sum(len(of_split) for of_split in chunks.values())
    if count > _MOST_UNBUNDLED_FILES or count * len(dataset.schema) > _MOST_UNBUNDLED_COLUMNS:
        chunks = {split: [_joined(bundle) for bundle in _bundles(dataset, chunks[split])] for split in SPLITS}

    # A file that was delivered twice must not have the same rows drawn twice, so each copy gets a name of its own.
    copies: Counter[str] = Counter()
    parts: dict[str, list[Part]] = {split: [] for split in SPLITS}
    for split in SPLITS:
        for chunk in chunks[split]:
            content = digest(dataset.identity_of(chunk))
            parts[split].append(Part(chunk, digest([content, copies[content]])))
            copies[content] += 1
    return parts


def _bundles(dataset: Dataset, chunks: Sequence[Chunk]) -> Iterator[list[Chunk]]:
    """Runs of small chunks. Their content decides where a run ends, so one that comes or goes changes only its own."""
    usual_rows = min(USUAL_BUNDLE_ROWS, dataset.most_chunk_rows)
    bundle: list[Chunk] = []
    bundle_rows = 0
    for chunk in chunks:
        if bundle and (chunk.rows >= usual_rows or bundle_rows + chunk.rows > dataset.most_chunk_rows):
            yield bundle
            bundle = []
            bundle_rows = 0
        bundle.append(chunk)
        bundle_rows += chunk.rows
        if int(digest(dataset.identity_of(chunk)), 16) % usual_rows < chunk.rows:
            yield bundle
            bundle = []
            bundle_rows = 0
    if bundle:
        yield bundle


def _joined(neighbours: Sequence[Chunk]) -> Chunk:
    groups = tuple(group for chunk in neighbours for group in chunk.groups)
    return replace(neighbours[0], groups=groups, rows=sum(chunk.rows for chunk in neighbours))


class KeptSummaries(Result):
    """Its one attachment holds the tables."""

    step: str | None = None
    """The step that made or last used them."""


class Kept(NamedTuple):
    summaries: Summaries
    """Empty if nothing was saved, or if it is gone or damaged."""
    is_reused: bool
    """False if the step that wrote the part has made them, and they serve for the first time."""


@dataclass(frozen=True)
class SummaryStore:
    """Where one pass keeps the summaries of each part. It can travel to a worker."""

    attempt: Attempt | None
    identity: tuple[Any, ...]
    """All on which the summaries depend, besides the part and their own names."""

    def load(self, part: Part) -> Kept:
        """What was saved last."""
        marker = self._marker(part)
        saved = marker.peek() if marker else None
        if marker is None or saved is None or not saved.attachments:
            return Kept({}, is_reused=False)
        content = marker.read_if_intact(saved.attachments[0])
        if content is None:
            return Kept({}, is_reused=False)
        # The marker moves on to this attempt, so that it still serves once the earlier one has been cleaned away.
        marker.save(KeptSummaries(attachments=saved.attachments, step=marker.attempt.step))
        return Kept(_deserialised(content), is_reused=saved.step in (None, marker.attempt.step))

    def save(self, part: Part, summaries: Summaries) -> None:
        """Replace what is kept of a part."""
        marker = self._marker(part)
        if marker is not None:
            attachment = marker.attach(_ATTACHMENT, _serialised(summaries))
            marker.save(KeptSummaries(attachments=[attachment], step=marker.attempt.step))

    def _marker(self, part: Part) -> Marker[KeptSummaries] | None:
        """An empty part has none, since its name does not tell its columns."""
        if self.attempt is None or not part.chunk.rows:
            return None
        return Marker.of(self.attempt, KeptSummaries, self.identity, part.name)


def is_worth_keeping(summaries: Summaries, rows: pa.Table) -> bool:
    """False for large summaries that would take about the room of the `rows` that they were made from."""
    size = sum(table.get_total_buffer_size() for table in summaries.values())
    return bool(size <= max(_ALWAYS_KEPT_BYTES, _USUAL_COMPRESSION * rows.get_total_buffer_size()))


def with_note(table: pa.Table, note: Any) -> pa.Table:
    """The table with plain data in its metadata, which stays with it when it is kept or emitted."""
    return table.replace_schema_metadata({_NOTE_KEY: json.dumps(note)})


def note_of(table: pa.Table) -> Any:
    return json.loads(table.schema.metadata[_NOTE_KEY])


def _serialised(summaries: Summaries) -> bytes:
    """An Arrow stream for each table, all compressed as one, after their size."""
    sink = pa.BufferOutputStream()
    for name, table in summaries.items():
        metadata = table.schema.metadata or {}
        named = table.replace_schema_metadata({**metadata, _NAME_KEY: name})
        with pa.ipc.new_stream(sink, named.schema) as writer:
            writer.write_table(named)
    streams = sink.getvalue()
    return _SIZE.pack(streams.size) + bytes(pa.compress(streams, "zstd"))


def _deserialised(content: bytes) -> Summaries:
    (size,) = _SIZE.unpack_from(content)
    streams = pa.BufferReader(pa.decompress(content[_SIZE.size :], size, "zstd"))
    summaries = {}
    while streams.tell() < streams.size():
        table = pa.ipc.open_stream(streams).read_all()
        metadata = table.schema.metadata
        name = metadata.pop(_NAME_KEY).decode()
        summaries[name] = table.replace_schema_metadata(metadata or None)
    return summaries

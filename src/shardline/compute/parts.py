"""Keeping what a pass gathers from each part of a dataset, so that a retry or the next night reads only new parts.

A part is named by its content, and not by its split or its place. So what is kept of it must depend on its rows alone.
"""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardline.compute.dataset import Chunk, Dataset
from shardline.compute.farmhash import scramble
from shardline.spec.split import SPLITS
from shardline.store.artifact import digest
from shardline.store.cache import Attempt
from shardline.store.partitions import Marker, Result

Summaries = dict[str, pa.Table]
"""What a pass has gathered from one part, by names of the pass's choosing."""

HEADROOM = 4
"""A part keeps this many times the sample that is needed of it, so that it still serves a window that has shrunk."""

# Each part costs time for every column, however few rows it has. Beyond either limit, small files share a part.
_MOST_UNBUNDLED_FILES = 128
_MOST_UNBUNDLED_COLUMNS = 2000
_USUAL_BUNDLE_ROWS = 20_000
# Summaries that are larger than this are kept only if they are smaller than the rows that they are of.
_ALWAYS_KEPT_BYTES = 4 * 2**20
_ATTACHMENT = "arrows.zst"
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


def parts_by_split(dataset: Dataset) -> dict[str, list[Part]]:
    """Each split in source order. An empty split has one empty part."""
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
    usual_rows = min(_USUAL_BUNDLE_ROWS, dataset.most_chunk_rows)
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
    """Its one attachment holds the tables, as a compressed series of Arrow streams."""


@dataclass(frozen=True)
class SummaryStore:
    """Where one pass keeps the summaries of each part. It can travel to a worker."""

    attempt: Attempt
    identity: Any
    """Plain data that holds all on which the summaries depend, besides the part and their own names."""

    def load(self, part: Part) -> Summaries:
        """What was saved last. Empty if nothing was, or if it is gone or damaged."""
        marker = self._marker(part)
        if not part.chunk.rows or marker.resume() is None:
            return {}
        try:
            return _deserialised(marker.read_attachment(_ATTACHMENT))
        except FileNotFoundError:  # It was cleaned away a moment ago.
            return {}

    def save(self, part: Part, summaries: Summaries, bytes_read: int) -> None:
        """Replace what is kept of a part, unless its rows, of `bytes_read` in memory, are the smaller."""
        size = sum(table.get_total_buffer_size() for table in summaries.values())
        if not part.chunk.rows or size > max(_ALWAYS_KEPT_BYTES, bytes_read):
            return
        marker = self._marker(part)
        attachment = marker.attach(_ATTACHMENT, _serialised(summaries))
        marker.save(KeptSummaries(attachments=[attachment]))

    def _marker(self, part: Part) -> Marker[KeptSummaries]:
        return Marker.of(self.attempt, KeptSummaries, self.identity, part.name)


def with_note(table: pa.Table, note: Any) -> pa.Table:
    """The table with plain data in its metadata, which stays with it when it is kept or emitted."""
    return table.replace_schema_metadata({_NOTE_KEY: json.dumps(note)})


def note_of(table: pa.Table) -> Any:
    return json.loads(table.schema.metadata[_NOTE_KEY])


def _serialised(summaries: Summaries) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.CompressedOutputStream(sink, "zstd") as compressed:
        for name, table in summaries.items():
            metadata = table.schema.metadata or {}
            named = table.replace_schema_metadata({**metadata, _NAME_KEY: name})
            with pa.ipc.new_stream(compressed, named.schema) as writer:
                writer.write_table(named)
    return sink.getvalue()


def _deserialised(content: bytes) -> Summaries:
    streams = pa.BufferReader(pa.CompressedInputStream(pa.BufferReader(content), "zstd").read_buffer())
    summaries = {}
    while streams.tell() < streams.size():
        table = pa.ipc.open_stream(streams).read_all()
        metadata = table.schema.metadata
        name = metadata.pop(_NAME_KEY).decode()
        summaries[name] = table.replace_schema_metadata(metadata or None)
    return summaries

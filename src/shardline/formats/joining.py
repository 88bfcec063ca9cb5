"""Reading small files as one, since parsing, typing and splitting cost about the same for 20 rows as for 2,000."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from shardline.formats.file_source import SMALL_FILE, FilePart, Span
from shardline.source_files.file import JoinedFile
from shardline.store.files import concurrently
from shardline.tables.source import Batch, Joined, ReadLog, ReadStopped

F = TypeVar("F", bound=FilePart)

MOST_BYTES = 8 * 2**20
"""What one file may unpack to if it is to be joined, and what ends a run of files."""


class Piece(NamedTuple):
    """The rows of one file, in memory."""

    rows: Any
    size: int
    layout: Any
    """Files are joined only if they agree on it."""
    log: ReadLog

    @classmethod
    def of_lines(cls, data: bytes, count: int, layout: Any) -> "Piece":
        """For a file of text. Each of its lines must have its end."""
        return cls(data, len(data), layout, ReadLog(limit=0, extent=count))


@dataclass(frozen=True, kw_only=True)
class JoinedRows(Span):
    """The rows of several files, as they are stored."""

    batch: Batch


def join_lines(
    partitions: Sequence[F], piece_of: Callable[[F], Piece | None], over: Callable[[Sequence[F], JoinedFile], F]
) -> Iterator[Joined]:
    """`Source.joined` for files of lines.

    `piece_of` gives None for a partition that must be read alone. `over` makes the partition that reads the lines of
    some others from one file.
    """
    for members, pieces in _runs(partitions, piece_of):
        if len(members) == 1:
            yield Joined.alone(members[0])
            continue
        file = JoinedFile.of(members[0].file, b"".join(piece.rows for piece in pieces))
        yield Joined(over(members, file), members, [piece.log for piece in pieces])


def join_batches(
    spans: Sequence[Span], batches_of: Callable[[Span, ReadLog], Iterator[Batch]], limit: int
) -> Iterator[Joined]:
    """`Source.joined` for files that must be decoded one by one. Those that it joins become `JoinedRows`."""
    for members, pieces in _runs(spans, lambda span: _decoded(span, batches_of, limit)):
        batch = _concatenated(pieces)
        if batch is None:
            yield from map(Joined.alone, members)
            continue
        rows = JoinedRows(origin=members[0].origin, identity=None, file=members[0].file, batch=batch)
        yield Joined(rows, members, [piece.log for piece in pieces])


def _runs(partitions: Sequence[F], piece_of: Callable[[F], Piece | None]) -> Iterator[tuple[list[F], list[Piece]]]:
    """Neighbours of one layout, with their pieces. A partition that has none is a run by itself."""
    members: list[F] = []
    pieces: list[Piece] = []
    size = 0
    for partition in concurrently(_fetched, partitions):
        piece = piece_of(partition) if partition.file.size < SMALL_FILE else None
        if members and (piece is None or piece.layout != pieces[0].layout or size >= MOST_BYTES):
            yield members, pieces
            members = []
            pieces = []
            size = 0
        if piece is None:
            yield [partition], []
            continue
        members.append(partition)
        pieces.append(piece)
        size += piece.size
    if members:
        yield members, pieces


def _fetched(partition: F) -> F:
    """If its file is small, the partition with that in memory, and checked to be as it was listed."""
    if partition.file.size >= SMALL_FILE:
        return partition
    if partition.file.stored is None:
        partition = replace(partition, file=partition.file.in_memory())
    partition.file.check_unchanged()
    return partition


def _decoded(span: Span, batches_of: Callable[[Span, ReadLog], Iterator[Batch]], limit: int) -> Piece | None:
    """None unless all the span's rows were read, and have one schema and little size."""
    log = ReadLog(limit)
    batches = []
    size = 0
    try:
        for batch in batches_of(span, log):
            batches.append(batch)
            size += batch.table.get_total_buffer_size()
            if size > MOST_BYTES:
                return None
    except ReadStopped:
        return None

    batches = [batch for batch in batches if len(batch.table)]
    if not batches or log.ruled_out:
        return None
    schema = batches[0].table.schema
    if any(batch.table.schema != schema for batch in batches[1:]):
        return None
    log.extent = max(log.extent, int(batches[-1].positions()[-1]) + 1)
    return Piece(batches, size, schema, log)


def _concatenated(pieces: Sequence[Piece]) -> Batch | None:
    """None for no pieces, and where a dictionary's index is too narrow for the values of them all."""
    tables = []
    positions = []
    start = 0
    for piece in pieces:
        for batch in piece.rows:
            tables.append(batch.table)
            positions.append(start + batch.positions())
        start += piece.log.extent
    if tables:
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return Batch(pa.concat_tables(tables).combine_chunks(), lambda: np.concatenate(positions))
    return None

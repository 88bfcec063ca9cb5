"""A join on Beam for when our parts see too many of their rows to each read those for itself.

Both tables' keys, times and values go to the cells. Each cell writes its results to a file, a piece for each of our
parts, and a part then fetches its pieces. Our other columns never travel.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa

from shardline.compute.beam import Beam, Emit
from shardline.compute.dataset import Chunk
from shardline.joins import cells
from shardline.joins.cells import Cells, Sample
from shardline.joins.join import ROW, Join
from shardline.joins.matching import Matcher, result_schema
from shardline.store import files

_ROW_BITS = 32
"""A `ROW` has the index of our part above so many bits, and in them the row's number within the part."""


class Piece(NamedTuple):
    """Where some results lie, as an Arrow stream."""

    uri: str
    start: int
    end: int


@dataclass(frozen=True)
class Shuffled:
    """The results of one of our parts."""

    join: Join
    first_row: int
    pieces: Sequence[Piece]

    def results(self, part: pa.Table) -> pa.Table:
        def fetch(piece: Piece) -> pa.Table:
            return pa.ipc.open_stream(files.read(*piece)).read_all()

        return pa.concat_tables([result_schema(self.join).empty_table(), *files.concurrently(fetch, self.pieces)])


@dataclass(frozen=True)
class _Task:
    chunks: Sequence[Chunk]
    our_part: int | None = None
    """None for their rows."""


def shuffle(
    join: Join, our_columns: pa.Schema, our_parts: Sequence[Chunk], their_chunks: Sequence[Chunk], beam: Beam
) -> list[Shuffled]:
    """The results of each of our parts."""
    # A cell gets its pieces in the order of the tasks: all of theirs in source order, and then ours.
    their_tasks = [_Task(chunks) for chunks in _batched(their_chunks, cells.most_rows(join) // 2)]
    tasks = [*their_tasks, *(_Task([part], index) for index, part in enumerate(our_parts))]
    reading = _Reading(join, our_columns)

    cell_rows = cells.rows_per_cell(join, sum(chunk.rows for chunk in [*our_parts, *their_chunks]))
    samples = beam.map(f"sampling {join.name}", tasks, partial(reading.sample, cells.sampled_share(cell_rows)))
    layout = Cells.plan(join, samples[len(their_tasks) :], samples[: len(their_tasks)], cell_rows)

    work = _Shuffle(reading, layout, files.join(beam.scratch, "joins", join.name))
    _, pieces_by_cell = beam.shuffle(f"matching {join.name}", tasks, work.scatter, work.gather, keys=layout.count)
    pieces: list[list[Piece]] = [[] for _ in our_parts]
    for cell, its_pieces in pieces_by_cell.items():
        for part, start, end in its_pieces:
            pieces[part].append(Piece(work.results_uri(cell), start, end))
    return [Shuffled(join, index << _ROW_BITS, its_pieces) for index, its_pieces in enumerate(pieces)]


def _batched(chunks: Sequence[Chunk], most_rows: int) -> Iterator[list[Chunk]]:
    """Runs of neighbours, since each task costs a piece in every cell however few rows it has."""
    batch: list[Chunk] = []
    for chunk in chunks:
        if batch and sum(member.rows for member in batch) + chunk.rows > most_rows:
            yield batch
            batch = []
        batch.append(chunk)
    if batch:
        yield batch


@dataclass(frozen=True)
class _Reading:
    join: Join
    our_columns: pa.Schema

    def rows(self, task: _Task) -> pa.Table:
        if task.our_part is None:
            return self.join.prepare_theirs(_read(task.chunks, self.join.their_columns))
        return self.join.prepare_ours(_read(task.chunks, self.our_columns), task.our_part << _ROW_BITS)

    def sample(self, share: float, task: _Task) -> Sample:
        if task.our_part is None:
            rows = self.join.prepare_their_keys(_read(task.chunks, self.join.their_key_columns))
        else:
            rows = self.rows(task)
        return cells.draw(self.join, rows, share, seed=task.chunks[0].first_row)


def _read(chunks: Sequence[Chunk], columns: pa.Schema) -> pa.Table:
    return pa.concat_tables(chunk.read(columns) for chunk in chunks)


@dataclass(frozen=True)
class _Shuffle:
    """The two halves of the shuffle. It travels to the workers."""

    reading: _Reading
    layout: Cells
    folder: str

    def results_uri(self, cell: str) -> str:
        return files.join(self.folder, f"{cell}.arrows")

    def scatter(self, task: _Task, emit: Emit) -> None:
        for cell, rows in self.layout.divide(self.reading.rows(task), are_ours=task.our_part is not None):
            emit(str(cell), rows)

    def gather(self, cell: str, tables: Iterator[pa.Table]) -> list[tuple[int, int, int]]:
        """Join a cell. Returns the part, the start and the end of each piece of results."""
        join = self.reading.join
        matcher = None
        pieces: list[tuple[int, int, int]] = []
        with files.open_to_write(self.results_uri(cell)) as sink:
            for are_ours, side in groupby(tables, lambda table: ROW in table.column_names):
                if not are_ours:
                    matcher = Matcher(join, pa.concat_tables(side))
                elif matcher is not None:
                    for batch in _concatenated(side, cells.most_rows(join) // 2):
                        pieces += _write(matcher.match(batch), sink)
        return pieces


def _concatenated(tables: Iterator[pa.Table], enough_rows: int) -> Iterator[pa.Table]:
    """Our rows in batches, so that no cell is too large even if they all have one key and one time."""
    held = []
    held_rows = 0
    for table in tables:
        held.append(table)
        held_rows += len(table)
        if held_rows >= enough_rows:
            yield pa.concat_tables(held)
            held = []
            held_rows = 0
    if held:
        yield pa.concat_tables(held)


def _write(results: pa.Table, sink: files.Writer) -> Iterator[tuple[int, int, int]]:
    for part, rows in cells.grouped(results, results[ROW].to_numpy() >> _ROW_BITS):
        start = sink.tell()
        with pa.ipc.new_stream(sink, rows.schema) as writer:
            writer.write_table(rows)
        yield part, start, sink.tell()

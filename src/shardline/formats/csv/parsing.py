"""From a block of records to a table of text cells, in which every row can be traced to its line."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.csv

from shardline.compute import arrays
from shardline.formats.csv.records import Block, Offsets
from shardline.source_files.decoding import as_utf8, undecodable
from shardline.tables.layouts import Dialect
from shardline.wording import counted

_DECODED_AT_ONCE = 2**14
# Arrow turns rows into columns twice as fast when a piece fits the processor's cache.
_SMALLEST_PIECE = 2**20
_PIECE_PER_COLUMN = 2**12


@dataclass(frozen=True)
class Fault:
    """What is wrong with one of a block's records."""

    record: int
    reason: str
    remedy: str
    column: str | None = None


@dataclass(frozen=True)
class Parsed:
    cells: pa.Table
    find_records: Callable[[], Offsets]
    damaged: Offsets = field(default_factory=lambda: np.empty(0, np.int64))
    """The records that are not among the rows, though they hold something."""
    empty: int = 0
    """How many rows were left out because none of their cells holds anything."""

    @cached_property
    def records(self) -> Offsets:
        """The block's record for each row."""
        return self.find_records()


def tidy_block(data: bytes, dialect: Dialect) -> Block:
    """Whole records of a file, in UTF-8 and without the spaces around their cells."""
    block = Block(as_utf8(data, dialect.encoding), dialect.delimiter)
    return block.collapsed() if dialect.aligned else block.unpadded()


def parse(block: Block, names: Sequence[str], keep_empty: bool = False) -> Parsed:
    """The block's rows. An empty one is bare delimiters, as spreadsheets write it, or a blank line of one column."""
    try:
        parsed = Parsed(_read(block, names), lambda: np.flatnonzero(~block.blank))
    except pa.ArrowInvalid:
        parsed = _parse_damaged(block, names)
    if len(names) == 1:
        return _with_blank_lines(block, parsed) if keep_empty else replace(parsed, empty=int(block.blank.sum()))
    return parsed if keep_empty else _without_empty_rows(parsed)


def _without_empty_rows(parsed: Parsed) -> Parsed:
    empty = np.ones(len(parsed.cells), bool)
    for column in parsed.cells.columns:
        empty &= arrays.mask(column.is_null())
        if not empty.any():
            return parsed
    cells = parsed.cells.filter(~empty)
    return Parsed(cells, lambda: parsed.records[~empty], parsed.damaged, parsed.empty + int(empty.sum()))


def faults(block: Block, records: Offsets, width: int, encoding: str) -> Iterator[Fault]:
    """What is wrong with each of some damaged records."""
    for record in map(int, records):
        count = int(block.cell_counts[record])
        if count == width:
            yield Fault(record, *undecodable("row", encoding))
        else:
            yield Fault(record, f"the row has {counted(count, 'cell')}, not {width}", "mend the row")


def _with_blank_lines(block: Block, parsed: Parsed) -> Parsed:
    records = np.concatenate([parsed.records, np.flatnonzero(block.blank)])
    order = np.argsort(records)
    rows = pa.array(order, mask=order >= len(parsed.cells))
    return Parsed(parsed.cells.take(rows), lambda: records[order], parsed.damaged)


def _parse_damaged(block: Block, names: Sequence[str]) -> Parsed:
    good = (block.cell_counts == len(names)) & ~block.blank
    good[list(_undecodable_records(block))] = False
    others = np.flatnonzero(~good & ~block.blank)
    bare = block.are_bare(others)
    cells = _read(Block(block.only(good), block.delimiter), names)
    return Parsed(cells, lambda: np.flatnonzero(good), others[~bare], int(bare.sum()))


def _undecodable_records(block: Block) -> Iterator[int]:
    """Decodes a little at a time, since each error copies all the bytes that it was given."""
    if block.data.isascii():
        return
    record = 0
    while record < len(block.bounds) - 1:
        start = int(block.bounds[record])
        record = min(int(np.searchsorted(block.bounds, start + _DECODED_AT_ONCE)), len(block.bounds) - 1)
        try:
            block.data[start : block.bounds[record]].decode()
        except UnicodeDecodeError as error:
            record = int(np.searchsorted(block.bounds, start + error.start, side="right"))
            yield record - 1


def _read(block: Block, names: Sequence[str]) -> pa.Table:
    piece = max(_SMALLEST_PIECE, _PIECE_PER_COLUMN * len(names))
    try:
        return _read_in_pieces(block, names, piece)
    except pa.ArrowInvalid:
        # Arrow also refuses a sound record that is longer than a piece.
        if np.diff(block.bounds).max(initial=0) < piece:
            raise
        return _read_in_pieces(block, names, len(block.data) + 1)


def _read_in_pieces(block: Block, names: Sequence[str], size: int) -> pa.Table:
    return pyarrow.csv.read_csv(
        pa.BufferReader(block.data or b"\n"),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=size, column_names=names),
        pyarrow.csv.ParseOptions(delimiter=block.delimiter, newlines_in_values=b'"' in block.data),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            strings_can_be_null=True,
            null_values=[""],
            check_utf8=not block.data.isascii(),
        ),
    )

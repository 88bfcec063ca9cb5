"""From a block of records to a table of text cells, in which every row can be traced to its line."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from shardline.compute import arrays
from shardline.sources.text.records import Block
from shardline.wording import counted


@dataclass(frozen=True)
class Fault:
    record: int
    reason: str
    remedy: str


@dataclass(frozen=True)
class Parsed:
    cells: pa.Table
    faults: list[Fault]
    """The records that are not among the rows, though they hold something."""
    _records: Callable[[], NDArray[np.int64]]

    @cached_property
    def records(self) -> NDArray[np.int64]:
        """The block's record for each row."""
        return self._records()


def parse(block: Block, names: Sequence[str]) -> Parsed:
    try:
        parsed = Parsed(_read(block.data, block.delimiter, names), [], lambda: np.flatnonzero(~block.blank))
    except pa.ArrowInvalid:
        parsed = _parse_damaged(block, names)
    if len(names) == 1:
        return parsed
    # Spreadsheets write an empty row as bare delimiters.
    empty = np.ones(len(parsed.cells), bool)
    for column in parsed.cells.columns:
        empty &= arrays.mask(column.is_null())
        if not empty.any():
            return parsed
    return Parsed(parsed.cells.filter(~empty), parsed.faults, lambda: parsed.records[~empty])


def _parse_damaged(block: Block, names: Sequence[str]) -> Parsed:
    counts = block.cell_counts()
    faults = {
        int(record): Fault(
            int(record),
            f"the row has {counted(int(counts[record]), 'cell')}, not {len(names)}",
            "mend the row",
        )
        for record in np.flatnonzero((counts != len(names)) & ~block.blank)
    }
    view, offset = memoryview(block.data), 0
    while (bad := _first_undecodable(view, offset)) is not None:
        record = int(np.searchsorted(block.bounds, bad, side="right")) - 1
        faults[record] = Fault(record, "the row is not valid UTF-8", "set `source.encoding`")
        offset = int(block.bounds[record + 1])
    good = ~block.blank
    good[list(faults)] = False
    kept = [faults[record] for record in sorted(faults) if block.record(record).strip(block.delimiter)]
    return Parsed(_read(block.only(good), block.delimiter, names), kept, lambda: np.flatnonzero(good))


def _first_undecodable(view: memoryview, offset: int) -> int | None:
    try:
        str(view[offset:], "utf-8")
    except UnicodeDecodeError as error:
        return offset + error.start
    return None


def _read(data: bytes, delimiter: str, names: Sequence[str]) -> pa.Table:
    def read(block_size: int) -> pa.Table:
        return pyarrow.csv.read_csv(
            pa.BufferReader(data or b"\n"),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=block_size, column_names=names),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=b'"' in data),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                strings_can_be_null=True,
                null_values=[""],
                check_utf8=not data.isascii(),
            ),
        )

    try:
        # Arrow turns rows into columns twice as fast when a piece fits the processor's cache.
        return read(max(2**18, 4096 * len(names)))
    except pa.ArrowInvalid as error:
        if "straddl" not in str(error):
            raise
        return read(len(data) + 1)

"""Text files in which each column has a fixed number of characters.

source:
  uri: accounts.fwf
  widths: {id: 6, city: 12, balance: 9}
"""

from __future__ import annotations

import io
from collections.abc import Iterator
from itertools import islice
from typing import IO, Annotated

from pydantic import Field, PositiveInt

from shardline.plugins import Section, pa
from shardline.plugins.formats import BadRow, FileFormat

LINES_PER_TABLE = 50_000


class FixedWidthSettings(Section):
    """For fixed-width text."""

    widths: Annotated[dict[str, PositiveInt], Field(min_length=1)]
    """The characters that each column of a fixed-width file takes, from left to right."""


class FixedWidth(FileFormat):
    name = "fixed_width"
    Settings = FixedWidthSettings
    extensions = ("fwf",)
    cells_are_text = True

    def read(self, stream: IO[bytes], settings: FixedWidthSettings) -> Iterator[pa.Table | BadRow]:
        total_width = sum(settings.widths.values())
        numbered_lines = enumerate(io.TextIOWrapper(stream, "utf-8-sig"), 1)
        while True:
            block = list(islice(numbered_lines, LINES_PER_TABLE))
            if not block:
                return
            good_lines = []
            for number, line in block:
                line = line.rstrip()
                if not line:
                    continue
                if len(line) <= total_width:
                    good_lines.append(line)
                else:
                    reason = f"it has {len(line)} characters, and `source.widths` adds up to {total_width}"
                    yield BadRow(number, reason, content=line)
            yield cut_into_columns(good_lines, settings.widths)


def cut_into_columns(lines: list[str], widths: dict[str, int]) -> pa.Table:
    columns = {}
    start = 0
    for name, width in widths.items():
        columns[name] = pa.array([line[start : start + width].strip() for line in lines], pa.string())
        start += width
    return pa.table(columns)

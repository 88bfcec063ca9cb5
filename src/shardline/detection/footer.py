"""The line below the table of a text file: a total, or the fence that closes a block of code."""

import re
from dataclasses import dataclass
from functools import partial

from shardline.detection import totals
from shardline.detection.delimiter import WHITESPACE, first_rows
from shardline.detection.text_sampler import TextSampler
from shardline.source_files.file import SourceFile
from shardline.tables.layouts import Dialect

_FENCE = "```"
_SIGN_OF_FOOTER = re.compile(f"(?i)total|{_FENCE}|^[\\W_]*$")


@dataclass(frozen=True)
class Footer:
    lines: int = 0
    """As `source.skip_footer` counts them."""
    remark: str | None = None
    """Why a last line that resembles a total was kept."""


def may_be_footer(start_of_line: str) -> bool:
    """Whether a last line that starts like this is worth `detect_footer`. Empty cells may hide its first word."""
    return _SIGN_OF_FOOTER.search(start_of_line) is not None


def detect_footer(file: SourceFile, dialect: Dialect, sampler: TextSampler) -> Footer:
    """If the last line resembles a total, the whole file is read to add it up."""
    last = sampler.last_line(file, dialect)
    if last is None:
        return Footer()
    line, offset = last
    if line.strip() == _FENCE:
        return Footer(lines=1)
    if line.count('"') % 2:  # After an odd quote, the line is only the end of a row.
        return Footer()
    rows = first_rows([line], 0, WHITESPACE if dialect.aligned else dialect.delimiter)
    if not rows or not totals.resembles_total(rows[0]):
        return Footer()
    width = len(rows[0].cells)
    if width != len(dialect.names):  # It cannot be a row of the table.
        return Footer(lines=1) if width > 1 else Footer()
    verdict = totals.judge(rows[0], partial(sampler.cells_before, file, dialect, offset))
    return Footer(lines=1) if verdict.is_total else Footer(remark=verdict.remark)

"""Where a table starts among rows of cells, and what its columns are called. For text files and sheets alike."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from shardline.detection import units
from shardline.detection.header import HeaderClues
from shardline.detection.rows import usual_width
from shardline.detection.titles import count_titles
from shardline.errors import SettingError
from shardline.spec.text import GridSettings
from shardline.tables import limits
from shardline.tables.layouts import Row

TELLING_ROWS = 200
"""How many rows are looked at."""


@dataclass(frozen=True, kw_only=True)
class Heading:
    has_header: bool
    has_units: bool
    """Whether a row of units lies between the header and the data."""
    top: int
    """The line, from 0, on which the table starts."""
    first_row: int
    """The line on which its data starts."""
    names: tuple[str, ...]
    """The header's cells, or the given or made-up names. May hold blanks and repeats."""
    remarks: tuple[str, ...]
    first_row_hint: str
    """For `Grid.first_row_hint`."""


def find_heading(rows: Sequence[Row], given: GridSettings, null_values: Collection[str], where: object) -> Heading:
    """`rows` are the first that hold anything, after the lines that the settings skip."""
    limits.check_columns(where, max(len(row.cells) for row in rows))
    if given.skip_lines is None:
        rows = rows[count_titles(rows, given, null_values) :]
    has_header, remarks = _has_header(rows, given)
    names = _names(rows, has_header, given, where)

    has_units = False
    hint = ""
    if has_header and len(rows) > 1:
        if given.units_row is not None:
            has_units = given.units_row
        elif units.resembles_units(rows, null_values):
            has_units = units.holds_units(rows, null_values)
            remarks.append(_units_remark(rows[1], has_units))
            hint = "" if has_units else "if the row holds units, set `source.units_row: true`"

    repeated = [name for name, count in Counter(names).items() if name and count > 1]
    if repeated:
        remarks.append(f"repeats the name {min(repeated)!r}; later columns of one name end in _2, _3, ...")
    if has_units:
        first_row = rows[1].lines.stop
    elif has_header:
        first_row = rows[0].lines.stop
    else:
        first_row = rows[0].lines.start
    return Heading(
        has_header=has_header,
        has_units=has_units,
        top=rows[0].lines.start,
        first_row=first_row,
        names=tuple(names),
        remarks=tuple(remarks),
        first_row_hint=hint,
    )


def _has_header(rows: Sequence[Row], given: GridSettings) -> tuple[bool, list[str]]:
    """Whether the first row holds the names, and a remark if that is not the plain case."""
    if given.header is not None:
        return given.header, []
    if given.columns:
        return _holds_given_names(rows[0], given), []
    clues = HeaderClues.of(rows)
    if not clues.show_header:
        return False, ["has no header; name its columns in `source.columns`, or set `source.header: true`"]
    if clues.leave_doubt:
        return True, [f"has {rows[0].text!r} as its header; if that is data, set `source.header: false`"]
    return True, []


def _holds_given_names(row: Row, given: GridSettings) -> bool:
    return sorted(row.cells) == sorted(given.columns or ())


def _names(rows: Sequence[Row], has_header: bool, given: GridSettings, where: object) -> Sequence[str]:
    """The given names replace those of a header, unless it has the same in another order."""
    width = len(rows[0].cells) if has_header else usual_width(rows)
    if not given.columns:
        return rows[0].cells if has_header else [f"column_{number}" for number in range(1, width + 1)]
    if len(given.columns) != width:
        problem = f"lists {len(given.columns)} names, but the rows of {where} have {width} cells"
        raise SettingError(("source", "columns"), problem)
    if has_header and _holds_given_names(rows[0], given):
        return rows[0].cells
    return given.columns


def _units_remark(row: Row, is_skipped: bool) -> str:
    if is_skipped:
        return f"has a row of units below its header, skipped: {row.text!r}; `source.units_row: false` keeps it"
    return f"has words above its numbers, kept: {row.text!r}; if they are units, set `source.units_row: true`"

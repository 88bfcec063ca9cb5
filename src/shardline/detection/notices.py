"""What a user should hear about the guesses that were made for a file.

A remark is the part of a notice that follows the file's name.
"""

from collections.abc import Iterable, Sequence

from shardline.wording import counted

_MOST_ROWS = 3
_MOST_NOTICES = 10
_LONGEST_ROW = 80


def of_files(remarks: Iterable[tuple[object, str]]) -> list[str]:
    """A notice for each distinct remark, with the first of the files that it is about."""
    files_by_remark: dict[str, list[object]] = {}
    for file, remark in remarks:
        files_by_remark.setdefault(remark, []).append(file)
    notices = []
    for remark, files in files_by_remark.items():
        others = f" (and {len(files) - 1} more)" if len(files) > 1 else ""
        notices.append(f"{files[0]}{others} {remark}")
    if len(notices) > _MOST_NOTICES:
        return [*notices[:_MOST_NOTICES], f"and {len(notices) - _MOST_NOTICES:,} more such notes"]
    return notices


def skipped_above(lines: int, texts: Sequence[str], unit: str) -> list[str]:
    """The remark, if any, on the lines above a table, of which `texts` are those that hold anything."""
    if not lines:
        return []
    if not texts:
        return [f"has {counted(lines, f'blank {unit}')} above its table, skipped"]
    remedy = "`source.skip_lines: 0` starts the table at the top"
    return [f"has {counted(len(texts), unit)} above its table, skipped: {_shown(texts)}; {remedy}"]


def skipped_below(texts: Sequence[str], unit: str) -> list[str]:
    """The remark, if any, on the rows below a table."""
    if not texts:
        return []
    remedy = f"`source.skip_footer: 0` keeps {'it' if len(texts) == 1 else 'them'}"
    return [f"has {counted(len(texts), unit)} below its table, skipped: {_shown(texts)}; {remedy}"]


def _shown(texts: Sequence[str]) -> str:
    shown = ", ".join(repr(text[:_LONGEST_ROW]) for text in texts[:_MOST_ROWS])
    return f"{shown}, ..." if len(texts) > _MOST_ROWS else shown

"""What a user should hear about the guesses that were made for text files."""

from collections import Counter
from collections.abc import Iterator, Mapping

from shardline.sources.listing import SourceFile
from shardline.sources.text.dialect import Dialect
from shardline.sources.text.heading import Heading
from shardline.spec.source import SourceSettings
from shardline.wording import counted


def of_files(dialects: Mapping[SourceFile, Dialect | None], settings: SourceSettings) -> Iterator[str]:
    found: dict[str, list[SourceFile]] = {}
    for file, dialect in dialects.items():
        for notice in _peculiarities(dialect, settings) if dialect else ["is empty"]:
            found.setdefault(notice, []).append(file)
    for notice, files in found.items():
        yield f"{files[0]}{f' (and {len(files) - 1} more)' if files[1:] else ''} {notice}"


def of_heading(heading: Heading, settings: SourceSettings, unit: str) -> Iterator[str]:
    if heading.skipped and settings.skip_lines is None:
        yield f"has {counted(heading.skipped, unit)} above its table, skipped"
    if not heading.header and settings.header is None and not settings.columns:
        yield "has no header; name its columns in `source.columns`, or set `source.header: true`"
    if heading.units:
        yield "has a row of units below its header, skipped"
    if repeated := sorted(name for name, count in Counter(heading.names).items() if name and count > 1):
        yield f"repeats the name {repeated[0]!r}; later columns of one name end in _2, _3, ..."


def _peculiarities(dialect: Dialect, settings: SourceSettings) -> Iterator[str]:
    yield from of_heading(dialect, settings, "line")
    if dialect.encoding == "cp1252" and settings.encoding is None:
        yield "was read as Windows-1252"
    if dialect.aligned and settings.delimiter is None:
        yield "was read with runs of spaces between its cells"

"""What a user should hear about the guesses that were made for text files."""

from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa

from shardline.compute import arrays
from shardline.sources.cells import Column
from shardline.sources.listing import SourceFile
from shardline.sources.text.dialect import Dialect
from shardline.spec.source import SourceSettings

_AMOUNT = r"-?\p{Sc} ?-?\d[\d.,' ]*|-?\d[\d.,' ]*(%|\p{Sc})"


def of_files(dialects: Mapping[SourceFile, Dialect | None], settings: SourceSettings) -> Iterator[str]:
    found: dict[str, list[SourceFile]] = {}
    for file, dialect in dialects.items():
        for notice in _peculiarities(dialect, settings) if dialect else ["is empty"]:
            found.setdefault(notice, []).append(file)
    for notice, files in found.items():
        yield f"{files[0]}{f' (and {len(files) - 1} more)' if files[1:] else ''} {notice}"


def of_columns(columns: Sequence[Column], sample: pa.Table) -> Iterator[str]:
    for column in columns:
        if column.basis != "sampled":
            continue
        values = arrays.whole(sample[column.name]).drop_null()[:100]
        amounts = arrays.matching(values, _AMOUNT).drop_null()
        if column.kind == "string" and 2 * len(amounts) > len(values):
            cause = f"because of the sign in values like {amounts[0].as_py()!r}"
            yield f"column {column.name!r} is text, {cause}; `source.derive` can make numbers of them"
        elif column.kind == "float" and column.decimal == ",":
            yield f"column {column.name!r} was read with a decimal comma"


def _peculiarities(dialect: Dialect, settings: SourceSettings) -> Iterator[str]:
    if dialect.skipped and settings.skip_lines is None:
        yield f"has {dialect.skipped} line{'s' * (dialect.skipped > 1)} above its table, skipped"
    if not dialect.header and settings.header is None and not settings.columns:
        yield "has no header; name its columns in `source.columns`, or set `source.header: true`"
    if dialect.units:
        yield "has a row of units below its header, skipped"
    if dialect.encoding == "cp1252" and settings.encoding is None:
        yield "was read as Windows-1252"
    if repeated := sorted({name for name in dialect.names if name and dialect.names.count(name) > 1}):
        yield f"repeats the name {repeated[0]!r}; later columns of one name end in _2, _3, ..."

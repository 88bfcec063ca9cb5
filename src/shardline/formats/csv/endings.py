"""The last lines of some bytes of delimited text. A line of only spaces and delimiters does not count."""

from shardline.source_files.decoding import as_utf8
from shardline.tables.layouts import Dialect, filler


def start_of_last_lines(data: bytes, dialect: Dialect, count: int) -> int:
    """The offset of the last `count` lines that hold anything."""
    start = len(data)
    for _ in range(count):
        end = len(data[:start].rstrip(filler(dialect.delimiter).encode()))
        start = data.rfind(b"\n", 0, end) + 1
        start = max(start, data.rfind(b"\r", start, end) + 1)
    return start


def filled_lines(data: bytes, dialect: Dialect) -> list[str]:
    lines = (line.decode(errors="replace") for line in as_utf8(data, dialect.encoding).splitlines())
    return [line for line in lines if line.strip(filler(dialect.delimiter))]

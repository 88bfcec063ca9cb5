"""Where the records are in JSON: one on each line, or in a document under some key."""

import codecs
import re
from collections.abc import Iterator, Sequence
from typing import Any

from shardline.errors import SettingError
from shardline.source_files.decoding import open_text
from shardline.source_files.file import SourceFile
from shardline.store.files import concurrently
from shardline.tables.column_names import listed
from shardline.tables.layouts import Encodings

_HEAD = 2**16
_LONGEST_HEAD = 2**22
_ENOUGH_LINES = 3
_MOST_LINES = 50
_MOST_DEPTH = 4
_RECORD_LINE = re.compile(rb"\{.*\}|\[[^{]*\]", re.DOTALL)
_LONE_CARRIAGE_RETURN = re.compile(rb"\r[^\n]")


def are_json_lines(files: Sequence[SourceFile], encodings: Encodings) -> bool:
    """Whether each line is a record. A file of one line fits either reading, so the others decide."""
    verdicts = set(concurrently(lambda file: _is_json_lines(file, encodings.of(file)), files))
    return verdicts - {None} == {True}


def _is_json_lines(file: SourceFile, encoding: str) -> bool | None:
    head = _head(file, encoding)
    lines = [line for line in head.split(b"\n")[:_MOST_LINES] if line.strip()]
    if not lines:
        return None
    if _LONE_CARRIAGE_RETURN.search(head):
        return False
    is_record = [_RECORD_LINE.fullmatch(line.rstrip()) is not None for line in lines]
    is_named_so = file.extension in ("jsonl", "ndjson")
    opens_document = lines[0].lstrip().startswith((b"[", b"{")) and not is_record[0]
    may_be_damaged_line = is_named_so and lines[0].startswith(b'{"')
    if opens_document and not may_be_damaged_line:
        return False
    if len(lines) > 1:
        return sum(is_record) >= len(lines) / 2
    if not lines[0].startswith(b"{"):
        return False
    return True if is_named_so else None


def _head(file: SourceFile, encoding: str) -> bytes:
    with open_text(file, encoding) as stream:
        head = stream.read(_HEAD)
        while head.count(b"\n") < _ENOUGH_LINES and len(head) < _LONGEST_HEAD:
            more = stream.read(len(head))
            if not more:
                break
            head += more
    return head.removeprefix(codecs.BOM_UTF8)


def detect_path(document: dict[str, Any], files: Sequence[SourceFile]) -> tuple[str | None, list[str]]:
    """The path to the one list of objects in the first file's only object, if it has one, and a notice."""
    paths = list(_lists_of_objects(document, "", _MOST_DEPTH))
    if "schema/fields" in paths and "data" in paths:  # pandas's `table` layout.
        paths = ["data"]
    if len(paths) > 1:
        problem = f"{files[0]} has lists of objects at {listed(paths)}; name the one that holds the rows"
        raise SettingError(("source", "records"), f'{problem}, or "." if the whole object is a row')
    if paths:
        return paths[0], [f"the rows are those under {paths[0]!r}; `source.records` names others"]
    if len(files) == 1:
        return None, [f"{files[0]} is one object, so it is one row"]
    return None, []


def _lists_of_objects(document: dict[str, Any], prefix: str, depth: int) -> Iterator[str]:
    for key, value in document.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            yield prefix + key
        elif isinstance(value, dict) and depth > 0:
            yield from _lists_of_objects(value, f"{prefix}{key}/", depth - 1)

"""Which element of XML is the record."""

from collections import Counter
from collections.abc import Collection

from shardline.errors import InputError

Path = tuple[str, ...]

_ROOTS_WITHOUT_RECORDS = {"html": "is a web page", "Workbook": "is an Excel 2003 workbook in XML; save it as xlsx"}


def detect_path(counts: Counter[Path], structured: Collection[Path], file: object) -> tuple[str, list[str]]:
    """The path to the records, and a notice.

    `counts` tell how often each path occurs, the root first. The `structured` ones have attributes or children.
    """
    root = next(iter(counts))
    if root[0] in _ROOTS_WITHOUT_RECORDS:
        raise InputError(f"{file} {_ROOTS_WITHOUT_RECORDS[root[0]]}")
    path = "/".join(_most_repeated(counts, structured) or _only_child(counts, structured) or root)
    return path, [f"the rows are the elements at {path!r}; `source.records` names others"]


def _most_repeated(counts: Counter[Path], structured: Collection[Path]) -> Path | None:
    """The structured element that repeats most, of those that lie in no other such."""
    below_root = [path for path in counts if path in structured and len(path) > 1]
    repeated = {path for path in below_root if counts[path] > counts[path[:-1]]}
    outermost = [path for path in below_root if path in repeated and not _lies_in(path, repeated)]
    return max(outermost, key=lambda path: counts[path], default=None)


def _only_child(counts: Counter[Path], structured: Collection[Path]) -> Path | None:
    children = [path for path in counts if len(path) == 2]
    if len(children) == 1 and children[0] in structured:
        return children[0]
    return None


def _lies_in(path: Path, others: Collection[Path]) -> bool:
    return any(path[:length] in others for length in range(len(path)))

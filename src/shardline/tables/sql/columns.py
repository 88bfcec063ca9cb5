"""Which columns an expression names. SQL ignores case, but a source may have both `t` and `T`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from shardline.errors import Key, SettingError
from shardline.tables.sql.tree import Node, walk

TABLE = "rows"
"""What the rows are called in the query that an expression becomes."""


def words(root: Node | None) -> set[str]:
    """All words in an expression that may name a column or a field, in lower case."""
    return {word.lower() for node in walk(root) for word in _path(node)}


class ColumnNames:
    """Finds the column that a word means."""

    def __init__(self, names: Iterable[str]) -> None:
        self._spellings: dict[str, list[str]] = defaultdict(list)
        for name in names:
            self._spellings[name.lower()].append(name)

    def is_ambiguous(self, name: str) -> bool:
        """Whether two columns have this name, apart from case."""
        return len(self._spellings.get(name.lower(), ())) > 1

    def read_by(self, root: Node | None, key: Key) -> set[str]:
        """The columns that an expression reads. `key` is its setting, for an error."""
        return {name for _, _, name in self._mentions(root, key)}

    def rename(self, root: Node, aliases: Mapping[str, str], key: Key) -> None:
        """Put aliases in place of the columns that have one."""
        for node, place, name in self._mentions(root, key):
            if name in aliases:
                _set_word(node, place, aliases[name])

    def _mentions(self, root: Node | None, key: Key) -> Iterator[tuple[Node, int, str]]:
        """Each node that names a column, the place of that word in the node's path, and the column."""
        for node in walk(root):
            path = _path(node)
            if not path:
                continue
            starts_with_table = len(path) > 1 and path[0].lower() == TABLE and TABLE not in self._spellings
            place = 1 if starts_with_table else 0
            name = self._column(path[place], key)
            if name is not None:
                yield node, place, name

    def _column(self, word: str, key: Key) -> str | None:
        spellings = self._spellings.get(word.lower())
        if not spellings:
            return None
        if len(spellings) == 1:
            return spellings[0]
        if word in spellings:
            return word
        choices = " or ".join(map(repr, spellings))
        raise SettingError(key, f"{word!r} could be the column {choices}; write it in that column's case")


def _path(node: Node) -> list[str]:
    """The dotted words by which a node may name a column: all of `point.x`, and `name` in `name.lower()`."""
    if "function_name" in node:
        return [node[field] for field in _qualifiers(node)]
    return list(node.get("column_names", ()))


def _qualifiers(call: Node) -> list[str]:
    """The fields of a call that hold the words before the function's name."""
    return [field for field in ("catalog", "schema") if call.get(field)]


def _set_word(node: Node, place: int, word: str) -> None:
    if "column_names" in node:
        node["column_names"][place] = word
        return
    node[_qualifiers(node)[place]] = word
    if "qualified_name" in node:
        node["qualified_name"]["path"][place] = word

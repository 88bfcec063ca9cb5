"""Signs that a text label's values are not the classes that were meant."""

import unicodedata
from collections.abc import Iterable, Mapping

from shardline.spec import sql
from shardline.spec.numbers import is_number
from shardline.wording import counted

_SYNTAX = "duckdb"  # That of `source.derive`.
_MOST_SHOWN = 4
_MOST_CASES = 12
# Fewer numbers than this may well be classes, as 1, 2, 3 and "4+" are.
_FEWEST_NUMBERS = 21
_LEAST_SHARE_OF_NUMBERS = 0.8


def problem(column: str, rows_by_class: Mapping[str, int]) -> str | None:
    """What looks wrong with the classes and how to mend it, or None."""
    return _numbers_as_classes(column, rows_by_class) or _respelled(column, rows_by_class)


def not_numbers(column: str, rows_by_class: Mapping[str, int]) -> str:
    """Why the column is text, and how to read it as numbers."""
    texts = [name for name in rows_by_class if not is_number(name)]
    texts.sort(key=lambda name: (-rows_by_class[name], name))
    derive = _derive(column, f"try_cast({_quoted(column)} as double)")
    if not texts:
        return f"{column!r} holds its numbers as text. To read them as numbers, set {derive}"
    rows = counted(sum(rows_by_class[name] for name in texts), "row")
    shown = first_few(map(repr, texts))
    return f"{column!r} is text, with {shown} in {rows}. To read it as numbers and leave those rows out, set {derive}"


def indicator_lists(column: str) -> str:
    """For lists of 0 and 1, which would be taken for the two classes of those names."""
    name = _quoted(column)
    derive = _derive(column, f"list_filter(range(len({name})), lambda i: {name}[i + 1] = 1)")
    return f"column {column!r} holds a 0 or 1 for each class, and not a list of the row's classes. Set {derive}"


def blank_sets(column: str, rows: int) -> str:
    """For a column of text with separators, whose missing cells may stand for empty sets."""
    derive = _derive(column, f"coalesce({_quoted(column)}, '')")
    return f"left out {counted(rows, 'row')} in which {column!r} is missing. If that means no class, set {derive}"


def _numbers_as_classes(column: str, rows_by_class: Mapping[str, int]) -> str | None:
    numbers = sum(map(is_number, rows_by_class))
    if numbers < max(_FEWEST_NUMBERS, _LEAST_SHARE_OF_NUMBERS * len(rows_by_class)):
        return None
    are_all_numbers = numbers == len(rows_by_class)
    repeat = sum(rows_by_class.values()) > 2 * len(rows_by_class)
    if are_all_numbers and repeat:  # As codes do.
        return None
    return f"{numbers:,} different numbers would each be a class, because {not_numbers(column, rows_by_class)}"


def respelled_in_sets(column: str, rows_by_class: Mapping[str, int]) -> str | None:
    """A warning for a label with several classes in a row. Those are often tags, which people type as they like."""
    groups = _spellings(rows_by_class)
    if not groups:
        return None
    remedy = "Each is learnt apart; to merge them, use `lower`, `nfc_normalize` or `replace` in `source.derive`"
    return f"{_differing(column, groups)}. {remedy}"


def _respelled(column: str, rows_by_class: Mapping[str, int]) -> str | None:
    groups = _spellings(rows_by_class)
    if not groups:
        return None
    derive = _derive(column, _merging(column, groups, rows_by_class))
    return f"{_differing(column, groups)}. To make them one, set {derive}"


def _spellings(rows_by_class: Mapping[str, int]) -> list[list[str]]:
    """The names of each class that has several, the commonest class first."""
    spellings: dict[str, list[str]] = {}
    for name in sorted(rows_by_class):
        spellings.setdefault(_plain(name), []).append(name)
    groups = [names for names in spellings.values() if len(names) > 1]
    return sorted(groups, key=lambda names: -sum(rows_by_class[name] for name in names))


def _differing(column: str, groups: list[list[str]]) -> str:
    shown = first_few(map(_spelled_out, groups), "; ")
    return f"column {column!r} has classes that differ only in spelling ({shown})"


def _merging(column: str, groups: list[list[str]], rows_by_class: Mapping[str, int]) -> str:
    """SQL that gives the names of each group one spelling."""
    if all(map(_differ_in_case_or_padding, groups)):
        return f"lower(trim({_quoted(column)}))"
    cases = []
    for names in groups:
        commonest = max(names, key=rows_by_class.__getitem__)
        cases += [f"when {_literal(name)} then {_literal(commonest)}" for name in names if name != commonest]
    return f"case {_quoted(column)} {' '.join(cases[:_MOST_CASES])} else {_quoted(column)} end"


def _differ_in_case_or_padding(names: list[str]) -> bool:
    return len({name.strip(" ").lower() for name in names}) == 1


def _plain(name: str) -> str:
    """The same for names that differ only in case, spaces, invisible characters, Unicode form or a last `.0`."""
    visible = "".join(letter for letter in name if unicodedata.category(letter) != "Cf")
    text = " ".join(unicodedata.normalize("NFKC", visible).casefold().split())
    # Codes such as 01 and 001, or 1.1 and 1.10, are often distinct on purpose.
    whole, _, fraction = text.partition(".")
    is_whole_number = whole.lstrip("-").isdigit() and not fraction.strip("0")
    return whole if is_whole_number else text


def _spelled_out(names: list[str]) -> str:
    """With escapes where the names would look alike."""
    alike = len({unicodedata.normalize("NFC", name) for name in names}) < len(names)
    return first_few(map(ascii if alike else repr, names), " and ")


def first_few(texts: Iterable[str], separator: str = ", ") -> str:
    """The first few, and how many more there are."""
    listed = list(texts)
    more = f" and {len(listed) - _MOST_SHOWN:,} more" if len(listed) > _MOST_SHOWN else ""
    return separator.join(listed[:_MOST_SHOWN]) + more


def _derive(column: str, expression: str) -> str:
    """The end of a sentence that tells which setting to set to what."""
    return f"`source.derive.{column}` to `{expression}`"


def _quoted(column: str) -> str:
    return sql.quoted(column, _SYNTAX)


def _literal(text: str) -> str:
    return sql.text_literal(text, _SYNTAX)

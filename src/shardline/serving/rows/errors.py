"""The error for a row that cannot be scored."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from shardline.errors import InputError
from shardline.tables.row_text import as_json
from shardline.wording import shortened

_LONGEST_VALUE_SHOWN = 80


class RowError(InputError):
    """One row of a request is wrong. `row` counts from 0, and `column` is None if no single column is at fault."""

    def __init__(self, row: int, column: str | None, problem: str) -> None:
        super().__init__(row, column, problem)
        self.row = row
        self.column = column
        self.problem = problem

    def __str__(self) -> str:
        if self.column is None:
            return f"row {self.row}: {self.problem}"
        return f"row {self.row}, column {self.column!r}: {self.problem}"


def unexpected(row: int, column: str | None, value: Any, expected: str) -> RowError:
    return RowError(row, column, f"found {shown(value)}, expected {expected}")


def shown(value: Any) -> str:
    """The start of a value as JSON, in characters that any response can carry."""
    try:
        text = as_json(value).encode(errors="backslashreplace").decode()
    except RecursionError:
        return "a deeply nested value"
    return shortened(text, _LONGEST_VALUE_SHOWN)


@contextmanager
def renumbering(rows: Sequence[int]) -> Iterator[None]:
    """For work on some of the rows, whose errors count within those. `rows` has their numbers among all."""
    try:
        yield
    except RowError as error:
        raise RowError(rows[error.row], error.column, error.problem) from None

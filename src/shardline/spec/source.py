"""The `source` section."""

import codecs
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from shardline.spec.base import Section, Size, Text, Texts
from shardline.spec.secrets import SecretReference

ColumnType = Literal["string", "int", "float", "bool", "date", "timestamp", "timestamptz"]


class SourceSettings(Section):
    """Where the rows are, and how to read them."""

    uri: Annotated[str, Field(min_length=1)]
    """A file, glob or folder, relative to the pipeline file, or any fsspec URI. `{name}` is a parameter."""
    password: SecretReference | None = None
    """Where to find a database's password."""
    format: str | None = None
    """The files' format, where their content does not tell."""
    columns: Texts | None = None
    """Column names for a file with no header."""
    types: dict[Text, ColumnType] = {}
    """Types by column. The other columns' types are inferred."""
    null_values: Texts = ()
    """Cells that mean "missing", beside the usual ones."""
    literal: Texts = ()
    """Text columns in which `NA`, `null` and their like are values rather than missing."""
    derive: dict[Text, Text] = {}
    """New or replaced columns, as row-wise SQL expressions, computed in order."""
    where: Text | None = None
    """A SQL condition that a row must meet. `:name` is a parameter."""
    max_bad_rows: Annotated[int, Field(ge=0)] = 0
    """How many rows may be rejected before the run fails."""
    delimiter: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    """The character between cells. Detected if not set."""
    header: bool | None = None
    """Whether the table's first row holds the column names. Detected if not set."""
    skip_lines: Annotated[int, Field(ge=0)] | None = None
    """Lines above the table. Detected if not set."""
    encoding: str | None = None
    """The text encoding. Detected among UTF-8, UTF-16 and Windows-1252 if not set."""
    partition_size: Size = 32 * 2**20
    """How much of a large file one task reads."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"uri": value} if isinstance(value, str) else value

    @field_validator("columns")
    @classmethod
    def _distinct(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        for name in names or ():
            if names and names.count(name) > 1:
                raise ValueError(f"{name!r} is listed twice")
        return names

    @field_validator("delimiter")
    @classmethod
    def _plain_delimiter(cls, delimiter: str | None) -> str | None:
        if delimiter and (not delimiter.isascii() or delimiter in '"\r\n'):
            raise ValueError("must be an ASCII character other than a quote or a line break")
        return delimiter

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"unknown encoding {name!r}") from None

"""The keys of `source` for text, sheets and documents, which their formats and detection share."""

import codecs
from collections import Counter
from typing import Annotated

from pydantic import Field, field_validator

from shardline.spec.base import Section, Texts


def text_encoding(name: str) -> str:
    """Python's own name for an encoding. Raises a ValueError for one that is unknown, or is not of text."""
    try:
        "".encode(name)
    except (LookupError, UnicodeError):
        raise ValueError(f"unknown encoding {name!r}") from None
    return codecs.lookup(name).name


class EncodingSettings(Section):
    """For a file that holds text."""

    encoding: str | None = None
    """The text encoding. Detected among UTF-8, UTF-16, UTF-32 and Windows-1252 if not set."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        return text_encoding(name) if name else name


class NamingSettings(Section):
    """For a file whose columns may have no names."""

    columns: Texts | None = None
    """Column names for a file with no header."""

    @field_validator("columns")
    @classmethod
    def _distinct(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        for name, count in Counter(names or ()).items():
            if count > 1:
                raise ValueError(f"{name!r} is listed twice")
        return names


class GridSettings(NamingSettings):
    """For a table in a grid of cells, which may have titles above it and notes below."""

    header: bool | None = None
    """Whether the table's first row holds the column names. Detected if not set."""
    skip_lines: Annotated[int, Field(ge=0)] | None = None
    """Lines above the table. Detected if not set."""
    skip_footer: Annotated[int, Field(ge=0, le=100)] | None = None
    """Lines below the table, not counting blank ones. If not set, a row of sums and a sheet's notes are detected."""
    units_row: bool | None = None
    """Whether the row below the header holds units, and is skipped. Detected if not set."""
    keep_empty_rows: bool = False
    """Whether a row of text or of a sheet with nothing in any cell is kept, with every value missing."""


class DelimitedSettings(GridSettings, EncodingSettings):
    """For delimited text."""

    delimiter: str | None = None
    """The character between cells, `tab`, or `whitespace` for any run of spaces and tabs. Detected if not set."""

    @field_validator("delimiter")
    @classmethod
    def _plain_delimiter(cls, delimiter: str | None) -> str | None:
        if delimiter in ("tab", r"\t"):
            return "\t"
        if delimiter is None or delimiter == "whitespace":
            return delimiter
        if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
            raise ValueError("must be `tab`, `whitespace`, or one ASCII character other than a quote or a line break")
        return delimiter

"""The `source` section."""

import codecs
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SerializerFunctionWrapHandler, field_validator, model_serializer, model_validator

from shardline.spec.base import Problem, Text, Texts
from shardline.spec.partition import PartitionSettings
from shardline.spec.secrets import Located, SecretReference
from shardline.spec.units import Size

ColumnType = Literal["string", "int", "float", "bool", "date", "timestamp", "timestamptz"]
DATABASE_KEYS = ("query", "table", "password", "jars", "partition", "fingerprint")
TABLE_FORMATS = ("delta", "iceberg")
CATALOG_SCHEMES = {"uc": "delta", "iceberg": "iceberg"}
"""The format of the tables that a URI of each scheme names."""


def text_encoding(name: str) -> str:
    """Python's own name for an encoding. Raises a ValueError for one that is unknown, or is not of text."""
    try:
        "".encode(name)
    except (LookupError, UnicodeError):
        raise ValueError(f"unknown encoding {name!r}") from None
    return codecs.lookup(name).name


class SourceSettings(Located):
    """Where the rows are, and how to read them."""

    uri: Annotated[str, Field(min_length=1)]
    """A file, glob or folder, relative to the pipeline file, any fsspec URI, a database URL, or a Delta Lake or
    Iceberg table. `{name}` is a parameter."""
    version: Text | None = None
    """Of a Delta Lake or Iceberg table: a version's number, a snapshot's id, a tag, a branch or a time.
    `{name}` is a parameter. By default the current one."""
    query: Annotated[str, Field(min_length=1)] | None = None
    """A SELECT in the database's own SQL. `:name` is a parameter, which is bound."""
    table: Annotated[str, Field(min_length=1)] | None = None
    """A table or view to read whole, like `orders` or `sales.orders`."""
    password: SecretReference | None = None
    """Where to find a database's password."""
    jars: Texts = ()
    """For a `jdbc:` URL, the driver's jar files: paths, globs or fsspec URIs. Those in `CLASSPATH` count too."""
    partition: PartitionSettings | None = None
    fingerprint: Annotated[str, Field(min_length=1)] = "checksum"
    """How the cache notices that a database's rows have changed: `checksum`, `none` to read them on every run,
    or a SELECT whose result changes whenever they do."""
    format: str | None = None
    """The files' format, where their content does not tell, or a table's: `delta` or `iceberg`."""
    columns: Texts | None = None
    """Column names for a file with no header."""
    select: Annotated[Texts, Field(min_length=1)] | None = None
    """The only columns to read from files. Those that `derive` and `where` use must be among them."""
    sheet: Text | None = None
    """A workbook's sheet. By default the first visible one that holds a table."""
    records: Annotated[Text, Field(min_length=1)] | None = None
    """The path to the rows in JSON or XML, like `data/items`. `.` is a whole JSON object. Detected if not set."""
    variables: Annotated[Texts, Field(min_length=1)] | None = None
    """The arrays to read from NetCDF, HDF5 or npz. Their coordinates come with them."""
    sample_dimension: Texts | None = None
    """The NetCDF dimension, or several, along which rows lie. A variable's other dimensions form a tensor.
    With `[]` a file is one row. By default a row is a grid cell."""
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
    delimiter: str | None = None
    """The character between cells, `tab`, or `whitespace` for any run of spaces and tabs. Detected if not set."""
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
    encoding: str | None = None
    """The text encoding. Detected among UTF-8, UTF-16, UTF-32 and Windows-1252 if not set."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark in text files. Detected if not set."""
    day_first: bool | None = None
    """Whether 01/02/2026 is the first of February. Detected if any value in the column settles it."""
    partition_size: Size = 32 * 2**20
    """How much of a large file one task reads."""

    @property
    def names_lakehouse_table(self) -> bool:
        """Whether the settings alone show a Delta Lake or Iceberg table. A bare path may be one without showing it."""
        in_catalog = self.uri.partition("://")[0] in CATALOG_SCHEMES
        return in_catalog or self.format in TABLE_FORMATS or self.version is not None

    @model_serializer(mode="wrap")
    def _without_unset_version(self, dump: SerializerFunctionWrapHandler) -> Any:
        """Cache keys are made from a dump, and those of sources that have no version must not change."""
        dumped = dump(self)
        if self.version is None:
            dumped.pop("version", None)
        return dumped

    @model_validator(mode="after")
    def _one_relation(self) -> Self:
        if self.query is not None and self.table is not None:
            raise Problem(("table",), "cannot go with `query`; keep one of them")
        return self

    @field_validator("fingerprint")
    @classmethod
    def _known_fingerprint(cls, text: str) -> str:
        if text not in ("checksum", "none") and len(text.split()) < 2:
            raise ValueError(f"must be `checksum`, `none` or a SELECT, not {text!r}")
        return text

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
        delimiter = "\t" if delimiter in ("tab", r"\t") else delimiter
        if delimiter is None or delimiter == "whitespace":
            return delimiter
        if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
            raise ValueError("must be `tab`, `whitespace`, or one ASCII character other than a quote or a line break")
        return delimiter

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        return name and text_encoding(name)

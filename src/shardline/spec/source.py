"""The `source` section."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, PrivateAttr

from shardline.registry import Plugin, Registry
from shardline.spec.base import Section, Text, Texts
from shardline.spec.database import DatabaseSettings
from shardline.spec.extensible import Extensible
from shardline.spec.installed import Examples
from shardline.spec.lakehouse import TableSettings
from shardline.spec.secrets import PASSWORD_VARIABLE, Located, SecretReference
from shardline.spec.units import Size

ColumnType = Literal["string", "int", "float", "bool", "date", "timestamp", "timestamptz"]
TABLE_FORMATS = ("delta", "iceberg")
CATALOG_SCHEMES = {"uc": "delta", "iceberg": "iceberg"}
"""The format of the tables that a URI of each scheme names."""


class SourcePlugin(Plugin):
    """What the pipeline file needs to know of a file format or a database."""

    Settings: ClassVar[type[Section]] = Section
    """The keys that it adds to `source`."""


_FILE_FORMATS = Registry("shardline.file_formats", "format", SourcePlugin)
_DATABASES = Registry("shardline.databases", "database", SourcePlugin)


def _format_names() -> list[str]:
    return [*_FILE_FORMATS, *TABLE_FORMATS]


class SourceSettings(Located, Extensible):
    """Where the rows are, and how to read them."""

    uri: Annotated[str, Field(min_length=1)]
    """A file, glob or folder, relative to the pipeline file, any fsspec URI, a database URL, or a Delta Lake or
    Iceberg table. `{name}` is a parameter. In Python, also a pandas, Polars or Arrow frame."""
    format: Annotated[str, Examples(_format_names)] | None = None
    """The files' format, where their content does not tell, or a table's: `delta` or `iceberg`."""
    select: Annotated[Texts, Field(min_length=1)] | None = None
    """The only columns to read from files. Those that `derive` and `where` use must be among them."""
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
    decimal: Literal[".", ","] | None = None
    """The decimal mark in text files. Detected if not set."""
    day_first: bool | None = None
    """Whether 01/02/2026 is the first of February. Detected if any value in the column settles it."""
    partition_size: Size = 32 * 2**20
    """How much of a large file one task reads."""

    _of_join: bool = PrivateAttr(default=False)

    def for_join(self) -> Self:
        """A copy that is never given the password which an orchestrator hands over for `source`."""
        copy = self.model_copy()
        copy._of_join = True
        return copy

    def variable_for(self, password: SecretReference) -> str:
        """The variable in which an orchestrator hands this source a password."""
        return password.variable if self._of_join else PASSWORD_VARIABLE

    @classmethod
    def all_parts(cls) -> Sequence[type[Section]]:
        plugins = [*_FILE_FORMATS.values(), *_DATABASES.values()]
        parts: list[type[Section]] = [DatabaseSettings, TableSettings, *(plugin.Settings for plugin in plugins)]
        return list(dict.fromkeys(parts))

    @property
    def names_lakehouse_table(self) -> bool:
        """Whether the settings alone show a Delta Lake or Iceberg table. A bare path may be one without showing it."""
        in_catalog = self.uri.partition("://")[0] in CATALOG_SCHEMES
        return in_catalog or self.format in TABLE_FORMATS or self.part(TableSettings).version is not None

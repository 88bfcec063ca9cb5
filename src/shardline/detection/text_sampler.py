"""What detection needs to see of delimited text beyond its first lines. The format, which parses it, provides that."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import pyarrow as pa

from shardline.source_files.file import SourceFile
from shardline.tables.layouts import Dialect


class TextSampler(ABC):
    """Offsets count in what `decoding.open_text` gives."""

    @abstractmethod
    def first_cells(self, file: SourceFile, dialect: Dialect, footer_lines: int, size: int) -> tuple[pa.Table, int]:
        """The text cells of about the first `size` bytes of rows, and how many bytes those were."""

    @abstractmethod
    def cells_before(self, file: SourceFile, dialect: Dialect, end: int) -> Iterator[pa.Table]:
        """The text cells of all rows up to an offset."""

    @abstractmethod
    def ends_soon(self, file: SourceFile, dialect: Dialect) -> bool:
        """Whether the file is short enough to look for its footer before it is read."""

    @abstractmethod
    def last_line(self, file: SourceFile, dialect: Dialect) -> tuple[str, int] | None:
        """The last line that holds anything and its offset, unless there is none or it is very long."""

    @abstractmethod
    def last_start(self, file: SourceFile, dialect: Dialect, footer_lines: int) -> int | None:
        """The latest offset at which a partition can start and hold the whole footer. None if it cannot be split."""

"""What a file format is, and the registry of those that are installed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import IO, TYPE_CHECKING, Any, ClassVar

from shardline.formats.rows import BadRow, Rows
from shardline.lazy import pa
from shardline.registry import PluginError, Registry
from shardline.spec.source import SourcePlugin, SourceSettings

if TYPE_CHECKING:
    from shardline.source_files.file import SourceFile
    from shardline.store.files import Writer
    from shardline.tables.source import Source


class FileFormat(SourcePlugin):
    """A file format. The least that one has is a `name`, `extensions` and `read`.

    Shardline finds and decompresses the files, applies the keys that all sources have, and caches the result.
    """

    extensions: ClassVar[tuple[str, ...]] = ()
    """Those of its files, in lower case and without the dot."""
    written_extensions: ClassVar[tuple[str, ...]] = ()
    """Those for which `convert` and `predict` call `write`, if they are not all of `extensions`."""
    priority: ClassVar[int] = 0
    """Of the formats that recognise a file, that with the highest reads it."""
    reader_group: ClassVar[str | None] = None
    """Formats with the same value share one `open`, so one source may mix their files."""
    cells_are_text: ClassVar[bool] = False
    """Whether `read` gives every cell as text, to be typed as a CSV file's are. Otherwise its types are kept."""
    seeks: ClassVar[bool] = False
    """Whether `read` needs a stream that can seek. A compressed file is then first unpacked to disk."""
    content_errors: ClassVar[tuple[type[Exception], ...]] = ()
    """What `read` raises for a damaged file, beside ValueError, LookupError, EOFError and their like."""

    def recognises(self, file: SourceFile) -> bool:
        """Whether the file is of this format. An override may look at `file.head`, its first bytes."""
        return file.extension in self.extensions

    def read(self, stream: IO[bytes], settings: Any) -> Iterator[pa.Table | BadRow]:
        """Yield one file's rows in order, as tables that fit in memory and have the same columns.

        `settings` is an instance of `Settings`. Yield a `BadRow` for each row that is left out, before any table with
        later rows. A file may be read more than once, and not always to its end.
        """
        raise PluginError(f"the format {self.name!r} has no `read` method")

    def open(self, files: Sequence[SourceFile], settings: SourceSettings) -> Source[Any]:
        """The files as a source. A format overrides this in place of `read` to divide a file among several tasks."""
        from shardline.formats import streamed

        reader = streamed.FileReader(
            self.name, self.read, settings.part(self.Settings), self.seeks, self.content_errors
        )
        if self.cells_are_text:
            return streamed.TextStreams(files, settings, reader)
        return streamed.TypedStreams(files, settings, reader)

    def write(self, sink: Writer, rows: Rows) -> None:
        """Write `rows.tables()` as one file, with `sink.write`. A format that is only read leaves this out."""
        raise NotImplementedError


FILE_FORMATS = Registry("shardline.file_formats", "format", FileFormat)


def by_priority() -> list[type[FileFormat]]:
    """The installed formats, from the highest priority down, and then by name."""
    return sorted(FILE_FORMATS.values(), key=lambda format: -format.priority)


def writers() -> dict[str, type[FileFormat]]:
    """The format that writes each extension."""
    formats: dict[str, type[FileFormat]] = {}
    for format in by_priority():
        if format.write is not FileFormat.write:
            for extension in format.written_extensions or format.extensions:
                formats.setdefault(extension, format)
    return dict(sorted(formats.items()))


def named_by(settings: SourceSettings) -> type[FileFormat] | None:
    """The format that `source.format` names, or else the URI's extension. Only the files themselves tell for sure."""
    from shardline.source_files.file import extension_of

    if settings.format is not None:
        return FILE_FORMATS.get(settings.format)
    extension = extension_of(settings.uri)
    return next((format for format in by_priority() if extension in format.extensions), None)

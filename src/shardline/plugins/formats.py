"""For a file format, whose entry point is in the group `shardline.file_formats`."""

from shardline.formats.base import FileFormat
from shardline.formats.rows import BadRow, Rows
from shardline.source_files.file import SourceFile
from shardline.store.files import Writer

__all__ = ["BadRow", "FileFormat", "Rows", "SourceFile", "Writer"]

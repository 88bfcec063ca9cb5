"""Lets pyiceberg read through Shardline's stores, so that a table takes the same credentials as any other source.

pyiceberg's own clients have settings of their own, and ask Amazon for a bucket's region wherever the bucket is.
"""

import io

from pyiceberg.io import FileIO, InputFile, InputStream, OutputFile

from shardline.lakehouse.locations import as_uri
from shardline.store import files


class StoreIO(FileIO):
    """For metadata, whose files are small and read whole."""

    def new_input(self, location: str) -> InputFile:
        return _StoredFile(location)

    def new_output(self, location: str) -> OutputFile:
        raise io.UnsupportedOperation(f"a source is only read, so {location} cannot be written")

    def delete(self, location: str | InputFile | OutputFile) -> None:
        raise io.UnsupportedOperation(f"a source is only read, so {location} cannot be removed")


class _StoredFile(InputFile):
    def __len__(self) -> int:
        fs, path = files.locate(as_uri(self.location))
        return int(fs.size(path))

    def exists(self) -> bool:
        return files.exists(as_uri(self.location))

    def open(self, seekable: bool = True) -> InputStream:
        return io.BytesIO(files.read(as_uri(self.location)))

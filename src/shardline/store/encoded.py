"""Objects that are stored with a `Content-Encoding`.

The clients of GCS and Azure decode each response, which fails for a part of an object. Here such an object is read
as it is stored, like any compressed file.
"""

import errno
from typing import IO, Any, cast

from fsspec import AbstractFileSystem
from fsspec.asyn import sync
from fsspec.spec import AbstractBufferedFile

from shardline.spec import urls
from shardline.store import clients


def is_decoded_by_client(details: dict[str, Any]) -> bool:
    """Whether an object has an encoding, to judge by what the client of GCS or Azure tells of it."""
    on_azure = details.get("content_settings") or {}
    encoding = details.get("contentEncoding") or on_azure.get("content_encoding")
    return encoding not in (None, "", "identity")


def open_as_stored(fs: AbstractFileSystem, path: str, size: int, block_size: int) -> IO[bytes]:
    return cast(IO[bytes], StoredBytes(fs, path, "rb", block_size=block_size, size=size))


class StoredBytes(AbstractBufferedFile):
    """`_fetch_range` is the method that fsspec has its files implement."""

    def _fetch_range(self, start: int, end: int) -> bytes:
        end = min(end, self.size)
        if start >= end:
            return b""
        if clients.speaks(self.fs, *urls.GCS):
            data = clients.gcs_without_decoding().cat_file(self.path, start=start, end=end)
        else:
            data = sync(self.fs.loop, self._download_from_azure, start, end)
        if len(data) != end - start:
            raise OSError(
                errno.EIO, f"the store sent {len(data):,} bytes of {self.path} for a range of {end - start:,}"
            )
        return data

    async def _download_from_azure(self, start: int, end: int) -> bytes:
        container, name, _ = self.fs.split_path(self.path)
        async with self.fs.service_client.get_blob_client(container, name) as blob:
            download = await blob.download_blob(offset=start, length=end - start, decompress=False)
            return await download.readall()

"""Delta Lake's deletion vectors, each read by the task that needs it.

deltalake can only give those of all files at once, as a mask with an item for every row.
"""

import base64
import struct
import uuid
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray
from pyroaring import BitMap64

from shardline.errors import InputError
from shardline.lakehouse.locations import as_uri
from shardline.store import files

_MAGIC = struct.pack("<I", 1681511377)
_LETTERS = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
# Z85 differs from Python's base 85 only in its alphabet.
_Z85_TO_BASE85 = str.maketrans(_LETTERS + ".-:+=^!/*?&<>()[]{}@%$#", _LETTERS.swapcase() + "!#$%&()*+-;<=>?@^_`{|}~")
_UUID_LENGTH = 20
_IN_THE_LOG = "i"
_AT_ABSOLUTE_PATH = "p"
_FRAME_FIELD = struct.Struct(">I")


@dataclass(frozen=True)
class DeletionVector:
    uri: str | None
    """None if it is in the log itself."""
    inline: str
    offset: int
    size: int
    count: int

    @classmethod
    def of(cls, table: str, descriptor: Mapping[str, Any]) -> "DeletionVector":
        """From the descriptor in an action of the log of the table at that URI."""
        text = descriptor["pathOrInlineDv"]
        if descriptor["storageType"] == _IN_THE_LOG:
            uri = None
        elif descriptor["storageType"] == _AT_ABSOLUTE_PATH:
            uri = as_uri(unquote(text))
        else:
            uri = _within_table(table, text)
        return cls(
            uri=uri,
            inline=text if uri is None else "",
            offset=descriptor["offset"] or 0,
            size=descriptor["sizeInBytes"],
            count=descriptor["cardinality"],
        )

    def positions(self) -> NDArray[np.int64]:
        data = self._stored(self.uri) if self.uri else _from_z85(self.inline)[: self.size]
        if not data.startswith(_MAGIC):
            raise self._damaged("it is in an unknown format")
        bitmap = BitMap64.deserialize(data.removeprefix(_MAGIC))
        if len(bitmap) != self.count:
            raise self._damaged(f"it has {len(bitmap):,} rows, and the log says {self.count:,}")
        return np.array(bitmap.to_array(), np.int64)

    def _stored(self, uri: str) -> bytes:
        """In a file, the data stands between its size and its checksum."""
        framed = files.read(uri, self.offset, self.offset + self.size + 2 * _FRAME_FIELD.size)
        data = framed[_FRAME_FIELD.size : -_FRAME_FIELD.size]
        if framed != _FRAME_FIELD.pack(self.size) + data + _FRAME_FIELD.pack(zlib.crc32(data)):
            raise self._damaged("its size or checksum is wrong")
        return data

    def _damaged(self, reason: str) -> InputError:
        place = self.uri or "the table's log"
        return InputError(f"a deletion vector in {place} is damaged: {reason}; restore it, or read another version")


def _within_table(table: str, text: str) -> str:
    """The URI of a vector whose descriptor gives a folder, which may be empty, and then a UUID in Z85."""
    subfolder = text[:-_UUID_LENGTH]
    folder = files.join(table, subfolder) if subfolder else table
    file_id = uuid.UUID(bytes=_from_z85(text[-_UUID_LENGTH:]))
    return files.join(folder, f"deletion_vector_{file_id}.bin")


def _from_z85(text: str) -> bytes:
    return base64.b85decode(text.translate(_Z85_TO_BASE85))

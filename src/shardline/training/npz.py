"""Named arrays as the bytes of an npz file, which is how checkpoints and most families store what was learnt."""

import io
import zipfile
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
_Dataclass = TypeVar("_Dataclass")

WEIGHTS = "network/weights.npz"
"""Where a train artifact holds a model's named weights."""

UNPACK_ERRORS = (zipfile.BadZipFile, ValueError, EOFError)
"""What `unpack` raises for bytes that are cut short or damaged."""


def pack(arrays: Arrays) -> bytes:
    """As `np.savez` would write them. That takes no array named `file`, and before NumPy 2.2 allows pickles."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, values, allow_pickle=False)
    return buffer.getvalue()


def unpack(data: bytes) -> Arrays:
    with np.load(io.BytesIO(data), allow_pickle=False) as archive:
        return dict(archive)


def to_arrays(instance: Any, prefix: str) -> Arrays:
    """The fields of a dataclass that holds only arrays, each under the name `PREFIX.FIELD`."""
    return {f"{prefix}.{field.name}": getattr(instance, field.name) for field in fields(instance)}


def from_arrays(kind: type[_Dataclass], arrays: Arrays, prefix: str) -> _Dataclass:
    """The reverse of `to_arrays`."""
    start = f"{prefix}."
    return kind(**{name.removeprefix(start): values for name, values in arrays.items() if name.startswith(start)})

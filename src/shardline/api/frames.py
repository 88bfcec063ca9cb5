"""Data frames in the place of sources. Each is saved as Parquet, and from then on is a file like any other."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from shardline import installation
from shardline.api import notebook
from shardline.api.arguments import Location
from shardline.errors import InputError
from shardline.spec import limits
from shardline.store import failures, files
from shardline.store import frames as stored

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")

UNSAVED = "frame.parquet"
"""Stands for a frame while the settings around it are checked."""

# The last part of each key that may hold a source, as in `joins.plane.source` or `predict.uri`.
_KEYS_OF_SOURCES = ("source", "uri", "predict")


class ArrowStream(Protocol):
    """What the frames of pandas, Polars and Arrow have in common."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class LazyFrame(Protocol):
    def collect_schema(self) -> Any: ...


Frame = ArrowStream | LazyFrame
Source = Location | Frame


def is_frame(value: object) -> bool:
    """Also true of a single column, which is refused with its own message when it is read."""
    return hasattr(type(value), "__arrow_c_stream__") or hasattr(type(value), "collect_schema")


def to_table(frame: Frame) -> "pa.Table":
    """The frame's rows. A reader gives them only once."""
    installation.require_full("a data frame")
    from shardline.tables.frames import conversion

    table, warnings = conversion.to_table(frame)
    for warning in warnings:
        notebook.warn(warning)
    return table


def unsaved(settings: T) -> T:
    """The settings with a made-up path for each frame, so that they can be checked before anything is written."""
    return _replaced(settings, lambda _: UNSAVED) if are_in(settings) else settings


def are_in(settings: object) -> bool:
    try:
        limits.check_values("the settings", settings)
    except InputError:
        return False  # They may have no end. Loading refuses them, and says where.
    frames: list[Frame] = []
    _replaced(settings, frames.append)
    return bool(frames)


@failures.explained()
def saved(settings: Sequence[Any], root: str) -> list[Any]:
    """Each of some settings with its frames saved in a root, and their URIs in their place."""
    uris: dict[int, str] = {}

    def save(frame: Frame) -> str:
        from shardline.tables.frames import conversion

        if id(frame) not in uris:  # A table may be joined to itself.
            uris[id(frame)] = stored.save(root, conversion.to_parquet(to_table(frame)))
        return uris[id(frame)]

    return [_replaced(part, save) if are_in(part) else part for part in settings]


@dataclass(frozen=True)
class TemporaryFiles:
    """Where frames are saved for work that has no root."""

    folder: str

    def saved(self, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        """The settings with a file's path in the place of each frame."""
        with_paths: Mapping[str, Any] = saved([settings], self.folder)[0]
        return with_paths

    def reworded(self, message: str) -> str:
        """A message that speaks of the frame itself, since the user never sees its file."""
        for path in stored.named_in(message):
            message = message.replace(files.join(self.folder, path), "the frame")
        return message

    def all_reworded(self, messages: Iterable[str]) -> list[str]:
        return [self.reworded(message) for message in messages]


@contextmanager
def temporary_files() -> Iterator[TemporaryFiles]:
    """The files last as long as the block, and an InputError that names one is reworded."""
    with tempfile.TemporaryDirectory(prefix="shardline-frames-") as folder:
        temporary = TemporaryFiles(folder)
        try:
            yield temporary
        except InputError as error:
            message = temporary.reworded(str(error))
            if message == str(error):
                raise
            raise InputError(message) from None


def _replaced(value: Any, replacement: Callable[[Frame], object], key: str = "") -> Any:
    """A copy of nested mappings, with something else for each frame. `key` is the dotted key of `value`."""
    if isinstance(value, Mapping):
        prefix = f"{key}." if key else ""
        return {name: _replaced(item, replacement, f"{prefix}{name}") for name, item in value.items()}
    if not is_frame(value):
        return value
    if key.rpartition(".")[2] not in _KEYS_OF_SOURCES:
        problem = f"found a {type(value).__name__}, which can only stand for a source"
        raise InputError(f"{key or 'the pipeline'}: {problem}, as in {{'source': frame, 'label': 'COLUMN', ...}}")
    return replacement(value)

"""What `shardline serve` is told. The command's flags have the same names, and hold the defaults."""

from collections.abc import Mapping
from dataclasses import dataclass

from shardline.spec.params import Params
from shardline.spec.predict import SourceChanges


@dataclass(frozen=True)
class ModelSettings:
    """What to serve. Times are in seconds."""

    uri: str
    table_changes: Mapping[str, SourceChanges | None]
    params: Params
    poll: float
    refresh: float


@dataclass(frozen=True)
class Canary:
    """How requests are shared between the model's version and a stable one."""

    share: float
    """Of the requests, for the model's version."""
    seconds: float | None
    """For how long after it was published. With None, until the next version is."""
    stable: int | None
    """The version that gets the rest. With None, the last one whose own trial is over."""


@dataclass(frozen=True)
class Limits:
    body_bytes: int
    rows: int
    seconds: float
    requests: int


@dataclass(frozen=True)
class LogSettings:
    uri: str
    seconds_between_files: float
    buffer_bytes: int


@dataclass(frozen=True)
class ServeSettings:
    model: ModelSettings
    canary: Canary | None
    limits: Limits
    log: LogSettings | None
    host: str
    port: int
    workers: int

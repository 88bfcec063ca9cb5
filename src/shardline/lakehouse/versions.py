"""Reading `source.version`, and the times of commits."""

import re
from datetime import UTC, datetime

from shardline.errors import SettingError
from shardline.spec.params import parse_shifted_time

VERSION_KEY = ("source", "version")


def as_number(version: str) -> int | None:
    return int(version) if re.fullmatch(r"-?[0-9]+", version) else None


def as_time(version: str) -> datetime | None:
    try:
        return parse_shifted_time(version, VERSION_KEY)
    except SettingError:
        return None


def from_milliseconds(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


def iso(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")

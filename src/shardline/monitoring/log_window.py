"""Reading only some of the time that a request log covers."""

from datetime import UTC, datetime

from shardline.errors import SettingError
from shardline.spec.monitor import MonitorSettings
from shardline.spec.params import Params, fill, parse_shifted_time
from shardline.spec.units import length_of_time
from shardline.store import request_log


def conditions(settings: MonitorSettings, params: Params) -> list[str]:
    """SQL for `since` and `until`. That on the day lets the reader leave the other days' folders unread."""
    sql = []
    since = _time(settings.since, params, "since")
    until = _time(settings.until, params, "until")
    if since and until and until <= since:
        raise SettingError(("monitor", "until"), f"is {until:%Y-%m-%d %H:%M} UTC, which is not after `since`")
    if since:
        sql.append(f"{request_log.DAY} >= DATE '{since.date()}'")
        sql.append(f"{request_log.TIME} >= TIMESTAMPTZ '{since.isoformat()}'")
    if until:
        sql.append(f"{request_log.DAY} <= DATE '{until.date()}'")
        sql.append(f"{request_log.TIME} < TIMESTAMPTZ '{until.isoformat()}'")
    return sql


def _time(text: str | None, params: Params, name: str) -> datetime | None:
    if text is None:
        return None
    key = ("monitor", name)
    filled = fill(text, params, key)
    length = length_of_time(filled)
    if length is not None:
        return datetime.now(UTC).replace(microsecond=0) - length
    return parse_shifted_time(filled, key).astimezone(UTC)

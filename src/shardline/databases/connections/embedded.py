"""What the databases that are files have in common."""

import os

from shardline.errors import SettingError

_KEY = ("source", "uri")


def database_path(url: str) -> str | None:
    """The file that a URL names, or None for an empty database in memory.

    As in SQLAlchemy, three slashes start a relative path, and four an absolute one.
    """
    scheme, _, location = url.partition("://")
    if location in ("", "/", "/:memory:"):
        return None
    if not location.startswith("/"):
        raise SettingError(_KEY, f"write {scheme}:///{location}, with three slashes, or the path alone")
    path = os.path.abspath(location.removeprefix("/"))
    if not os.path.isfile(path):
        raise SettingError(_KEY, f"there is no database at {path}")
    return path

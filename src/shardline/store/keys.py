"""The keys under which work is stored and found again: a step's artifact, and a partition's result."""

from typing import Any

from shardline import registry
from shardline.store.artifact import digest

KEY_PATTERN = "[0-9a-f]{24}"


def make_key(*identity: Any) -> str:
    """The key of a piece of work, from plain data that holds everything on which its result depends.

    The versions of the installed plug-ins go into every key, so that upgrading one redoes the work.
    """
    plugin_versions = registry.outside_packages()
    if plugin_versions:
        return digest([*identity, plugin_versions])
    return digest(identity)

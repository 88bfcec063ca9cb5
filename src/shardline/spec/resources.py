"""The `resources` section. Nothing in it changes a result, so it is in no cache key."""

from shardline.spec.base import Section


class ResourceSettings(Section):
    """What the steps' containers get."""

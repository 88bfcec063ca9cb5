"""The built-in export formats. Each imports its library only when it runs."""

from shardline.export.base import format_named  # TEMPORARY


class _Formats:  # TEMPORARY
    __getitem__ = staticmethod(format_named)


FORMATS = _Formats()  # TEMPORARY

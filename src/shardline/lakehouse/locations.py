"""The locations that tables record."""

import re


def as_uri(location: str) -> str:
    """A location in a table's metadata as fsspec takes it. Hadoop writes local ones as `file:/path`."""
    without_file = re.sub(r"^file:(//)?", "", location)
    return re.sub(r"^s3[an]://", "s3://", without_file)

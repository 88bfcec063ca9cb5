"""OpenLineage's names for files and folders."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from shardline.spec import urls

_CANONICAL_SCHEMES = {"s3a": "s3", "gcs": "gs", "abfs": "abfss", "az": "abfss"}
_AZURE_ACCOUNT = "AZURE_STORAGE_ACCOUNT_NAME"
_ICEBERG_METADATA = re.compile(r"/metadata/[^/]+\.metadata\.json$")
_WILDCARD_OR_DATE = re.compile(r"[*?\[]|(?<![^\W_])(19|20)\d\d(-?)[01]\d\2[0-3]\d(?![^\W_T])")
_DATE_AS_FOLDERS = re.compile(r"/(\w+=)?(19|20)\d\d/(\w+=)?[01]?\d(/(\w+=)?[0-3]?\d)?(?=/|$)")


class Name(NamedTuple):
    """What identifies a dataset."""

    namespace: str
    name: str


def of_location(uri: str, variables: Mapping[str, str]) -> Name:
    """The name of one file or folder. `variables` is the step's environment."""
    scheme = urls.scheme(uri)
    if scheme in ("", "file", "local"):
        return Name("file", uri.removeprefix(f"{scheme}://").rstrip("/") or "/")

    authority, _, path = uri.partition("://")[2].partition("/")
    scheme = _CANONICAL_SCHEMES.get(scheme, scheme)
    if scheme != "abfss":  # There the container stands in the place of a user.
        authority = authority.rpartition("@")[2]
    elif "@" not in authority and _AZURE_ACCOUNT in variables:
        authority += f"@{variables[_AZURE_ACCOUNT]}.dfs.core.windows.net"

    path = path.strip("/")
    is_object_key = scheme in (*urls.S3, *urls.GCS, *urls.AZURE) and bool(path)
    return Name(f"{scheme}://{authority}", path if is_object_key else f"/{path}")


def of_files(uri: str, variables: Mapping[str, str]) -> Name:
    """The name of what a source's URI selects, which is the same whichever day's files those are.

    A part of the path with a wildcard or a date becomes `*`, and at the end it is left out.
    """
    location = urls.links(urls.without_secrets(uri))[-1]  # Of an archive's members, the archive.
    if urls.scheme(location) in urls.WEB:
        location = location.partition("?")[0]
    namespace, path = of_location(_ICEBERG_METADATA.sub("", location), variables)

    parts = _DATE_AS_FOLDERS.sub("/*", path).split("/")
    parts = ["*" if _WILDCARD_OR_DATE.search(part) else part for part in parts]
    while parts and parts[-1] == "*":
        parts.pop()
    return Name(namespace, "/".join(parts) or "/")

"""The parts of a URL: its scheme, the links of a chain, and what is public and secret in it."""

import re
import uuid
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

S3 = ("s3", "s3a")
GCS = ("gs", "gcs")
AZURE = ("az", "abfs", "abfss")
WEB = ("http", "https")

SECRET_NAME = r"[\w.-]*(?:pass(?:word|wd|code|phrase)|pwd|secret|token|(?:secret|access|api)[_-]?key|odbc_connect)"
"""A pattern for the names under which a URL, an option or a variable holds a secret."""

_SCHEME = re.compile(r"jdbc(?=:)|[A-Za-z][\w+.-]+(?=://|::.*://)")
_START_OF_CHAIN = re.compile(r"\w+(://|::)")
_BETWEEN_LINKS = re.compile(r"::(?![0-9a-fA-F:.]*\])")  # The `::` of an IPv6 address is followed by a bracket.

_secrets_by_token: WeakValueDictionary[str, "TypedSecrets"] = WeakValueDictionary()


class Property(NamedTuple):
    """A NAME=VALUE in a URL, as it was written."""

    separator: str
    """The character before it."""
    name: str
    value: str


@dataclass(frozen=True)
class TypedSecrets:
    """What was taken out of a URL. A pickle holds none of it, so unpickled in another process it is empty."""

    password: str | None = field(default=None, repr=False)
    properties: tuple[Property, ...] = field(default=(), repr=False)
    """The other secrets: tokens, keys, and a signature with what it signs."""
    user: str | None = field(default=None, repr=False)
    """Only for the web, where a user's name is often a token."""
    token: str = field(default_factory=lambda: uuid.uuid4().hex, compare=False, repr=False)

    def __post_init__(self) -> None:
        _secrets_by_token[self.token] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.token,)

    @property
    def query(self) -> str:
        """The properties as a query string."""
        return "&".join(f"{name}={value}" for _, name, value in self.properties)

    def restored(self, url: str) -> str:
        """The URL with the properties back in it. The password goes to a driver apart."""
        for separator, name, value in self.properties:
            if separator in "?&":
                separator = "&" if "?" in url else "?"
            url = f"{url.rstrip(';')}{separator}{name}={value}"
        return url


def _unpickle(token: str) -> TypedSecrets:
    return _secrets_by_token.get(token) or TypedSecrets()


class Url(NamedTuple):
    """A URL as it may be shown, and the secrets that belong to it."""

    shown: str
    secrets: TypedSecrets | None = None

    @property
    def server(self) -> str:
        """The scheme, user, host and port."""
        without_query = self.shown.partition("?")[0]
        return "/".join(without_query.split("/")[:3])


def scheme(uri: str) -> str:
    """`s3` for s3://, `jdbc` for any JDBC URL, the first link's for a chain, and nothing for a path."""
    match = _SCHEME.match(uri)
    return match[0].lower() if match else ""


def links(uri: str) -> list[str]:
    """The parts of a chain like `zip://a.csv::s3://bucket/x.zip`, or else the URI alone."""
    if not _START_OF_CHAIN.match(uri) or scheme(uri) in WEB:
        return [uri]
    return _BETWEEN_LINKS.split(uri)
